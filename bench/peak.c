/* Prints the float32 multiply-add rate, in FLOP/s, of all the CPUs that this process may use.
 * Build with: cc -O2 -march=native -ffp-contract=fast -pthread */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

/* Two FMA units of latency 4 or 5 need ten independent chains; twelve still fit 16 registers. */
enum { CHAINS = 12, STEPS = 1000 * 1000, BURSTS = 8 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

struct worker {
  pthread_t thread;
  int cpu;
  double rate;
};

static pthread_barrier_t start;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double burst_rate(void) {
  volatile float opaque = 0.5F; /* so that the compiler can neither fold nor drop the loop */
  const vector half = (vector){0} + opaque;
  vector sums[CHAINS];
  for (int chain = 0; chain < CHAINS; ++chain) sums[chain] = half + (float)chain;

  const double began = now();
  for (int step = 0; step < STEPS; ++step) {
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; ++chain) sums[chain] = sums[chain] * half + half;
  }
  for (int chain = 0; chain < CHAINS; ++chain) {
    for (int lane = 0; lane < LANES; ++lane) opaque = sums[chain][lane];
  }
  return 2.0 * LANES * CHAINS * STEPS / (now() - began);
}

/* Keeps the best burst: one that was interrupted would make every engine look better. */
static void* measure(void* argument) {
  struct worker* worker = argument;
  cpu_set_t own;
  CPU_ZERO(&own);
  CPU_SET(worker->cpu, &own);
  sched_setaffinity(0, sizeof own, &own);
  for (int burst = 0; burst < BURSTS; ++burst) {
    pthread_barrier_wait(&start);
    const double rate = burst_rate();
    if (rate > worker->rate) worker->rate = rate;
  }
  return NULL;
}

int main(void) {
  static struct worker workers[CPU_SETSIZE];
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  pthread_barrier_init(&start, NULL, (unsigned)CPU_COUNT(&allowed));

  int count = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    struct worker* worker = &workers[count++];
    worker->cpu = cpu;
    if (pthread_create(&worker->thread, NULL, measure, worker) != 0) return 1;
  }
  double total = 0;
  for (int index = 0; index < count; ++index) {
    pthread_join(workers[index].thread, NULL);
    total += workers[index].rate;
  }
  printf("%.0f\n", total);
  return 0;
}
