/* Prints the multiply-add rate, in operations a second, of all the CPUs that this process may use.
 * It is that of float32, or with -DINT8 or -DBF16, that of the CPU's best instructions for those.
 * Build with: cc -O2 -march=native -ffp-contract=fast -pthread */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512BW__)
enum { LANES = 16 };
#define X86(name, ...) _mm512_##name(__VA_ARGS__)
#define AS_INTEGERS(x) ((__m512i)(x))
#elif defined(__AVX2__)
enum { LANES = 8 };
#define X86(name, ...) _mm256_##name(__VA_ARGS__)
#define AS_INTEGERS(x) ((__m256i)(x))
#elif defined(__AVX__) && !defined(INT8)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#define X86(name, ...) _mm_##name(__VA_ARGS__)
#define AS_INTEGERS(x) ((__m128i)(x))
#endif

/* Two units of latency 4 to 6 need up to twelve independent chains, which still fit 16 registers.
 * Arm's cores have up to four. */
#if defined(__aarch64__)
enum { CHAINS = 24 };
#define VECTOR_REGISTER "w"
#else
enum { CHAINS = 12 };
#define VECTOR_REGISTER "v"
#endif
enum { STEPS = 1000 * 1000, BURSTS = 8 };

#if defined(INT8)
typedef int element;
#else
typedef float element;
#endif
typedef element vector __attribute__((vector_size(LANES * sizeof(element))));

/* ADD_PRODUCTS adds DEPTH products to each lane of `sums`. */
#if defined(INT8) && defined(__ARM_FEATURE_MATMUL_INT8)
enum { DEPTH = 8 };
#define ADD_PRODUCTS(sums, x) vmmlaq_s32(sums, (int8x16_t)(x), (int8x16_t)(x))
#elif defined(INT8) && defined(__ARM_FEATURE_DOTPROD)
enum { DEPTH = 4 };
#define ADD_PRODUCTS(sums, x) vdotq_s32(sums, (int8x16_t)(x), (int8x16_t)(x))
#elif defined(INT8) && defined(__aarch64__)
enum { DEPTH = 2 };
#define ADD_PRODUCTS(sums, x) vpadalq_s16(sums, vmull_high_s8((int8x16_t)(x), (int8x16_t)(x)))
#elif defined(INT8) && (defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512BW__)))
enum { DEPTH = 4 };
#define ADD_PRODUCTS(sums, x) X86(dpbusd_epi32, AS_INTEGERS(sums), AS_INTEGERS(x), AS_INTEGERS(x))
#elif defined(INT8) && defined(__SSSE3__)
/* This is exact for weights whose pairs cannot saturate 16 bits, and faster than widening first. */
enum { DEPTH = 4 };
#define PAIRS(x) X86(maddubs_epi16, AS_INTEGERS(x), AS_INTEGERS(x))
#define ADD_PRODUCTS(sums, x) ((sums) + (vector)X86(madd_epi16, PAIRS(x), X86(set1_epi16, 1)))
#elif defined(INT8)
enum { DEPTH = 2 };
#define ADD_PRODUCTS(sums, x) ((sums) + (vector)X86(madd_epi16, AS_INTEGERS(x), AS_INTEGERS(x)))
#elif defined(BF16) && defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
enum { DEPTH = 4 };
#define ADD_PRODUCTS(sums, x) \
  vbfmmlaq_f32(sums, vreinterpretq_bf16_f32(x), vreinterpretq_bf16_f32(x))
#elif defined(BF16) && defined(__AVX512BF16__)
enum { DEPTH = 2 };
#define ADD_PRODUCTS(sums, x) _mm512_dpbf16_ps(sums, (__m512bh)(x), (__m512bh)(x))
#else
enum { DEPTH = 1 };
#define ADD_PRODUCTS(sums, x) ((sums) + (x) * (x))
#endif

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
  volatile element opaque = 1; /* so that the compiler can neither fold nor drop the loop */
  vector factors = (vector){0} + opaque;
  vector sums[CHAINS];
#pragma GCC unroll 24
  for (int chain = 0; chain < CHAINS; ++chain) sums[chain] = factors + (element)chain;

  const double began = now();
  for (int step = 0; step < STEPS; ++step) {
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; ++chain) {
      __asm__ volatile("" : "+" VECTOR_REGISTER(factors)); /* nor share a product among chains */
      sums[chain] = (vector)ADD_PRODUCTS(sums[chain], factors);
    }
  }
#pragma GCC unroll 24
  for (int chain = 0; chain < CHAINS; ++chain) {
    const vector kept = sums[chain];
    __asm__ volatile("" : : VECTOR_REGISTER(kept));
  }
  return 2.0 * DEPTH * LANES * CHAINS * STEPS / (now() - began);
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
