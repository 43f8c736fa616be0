/* A small model is a hundred launches of a few microseconds each, so what counts is the number of
 * cache lines that change cores in a launch, at about 0.1 microseconds each.
 *
 * A launch's tasks are cut into one contiguous share for each thread, and a share into units. A
 * thread takes units from the front of its own share, so it mostly reads what it wrote in the
 * launch before, and then from the back of the others', so nobody waits for a thread that is
 * asleep.
 *
 * The caller announces a launch by writing one line, the job. It does not reset the shares: a share
 * that bears an older launch's number counts as untouched. It learns that the launch is over from
 * the shares' own lines. */
#include "pool.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "cpu.h"
#include "process.h"

enum {
  /* Handing over a share costs about this much, with the cache misses that follow. */
  MIN_SHARE_NANOSECONDS = 1500,
  MIN_UNIT_NANOSECONDS = 1000,
  /* Long enough to bridge the gaps within a run, and those between runs in a loop. */
  WORKER_SPIN_NANOSECONDS = 300000,
  /* Past this, the thread being waited for may need the caller's own CPU. */
  CALLER_SPIN_NANOSECONDS = 50000,
  PAUSES_PER_CLOCK_READING = 32,
  /* What one core roughly sustains in a small kernel. */
  FLOPS_PER_NANOSECOND = 32,
  BYTES_PER_NANOSECOND = 16
};

/* A ticket and a share's state are one word each, with the launch's number in the upper 48 bits.
 * Below it, a ticket holds the number of shares and of units in each. A state
 * holds the units taken from the front and from the back, and the workers still busy with some. */
enum {
  FIELD_BITS = 5,
  MAX_UNITS = (1 << FIELD_BITS) - 1,
  BUSY = 1,
  BACK = 1 << FIELD_BITS,
  FRONT = 1 << 2 * FIELD_BITS,
  LAUNCH = 1 << 16
};
_Static_assert(PIRC_MAX_THREADS << FIELD_BITS < LAUNCH, "a ticket must hold the number of shares");

static uint64_t launch_of(uint64_t word) { return word & -(uint64_t)LAUNCH; }
static unsigned field_of(uint64_t state, unsigned field) { return state / field & MAX_UNITS; }
static unsigned units_of(uint64_t ticket) { return ticket & MAX_UNITS; }
static unsigned shares_of(uint64_t ticket) { return ticket % LAUNCH >> FIELD_BITS; }

typedef struct share {
  _Alignas(PIRC_CACHE_BLOCK) _Atomic uint64_t state;
  pirc_pool* pool;
  pthread_t worker; /* the first share's is the caller */
} share;

struct pirc_pool {
  /* The job. A thread may rely on it only while it holds units, which keeps the launch open. */
  _Alignas(PIRC_CACHE_BLOCK) _Atomic uint64_t ticket;
  pirc_kernel kernel;
  _Atomic(const int64_t*) arguments;
  int64_t tasks_per_unit;
  unsigned spare_tasks;
  _Atomic pirc_status failure;

  /* Odd while a worker may be asleep. It counts up, so that no wake-up is missed. */
  _Alignas(PIRC_CACHE_BLOCK) atomic_uint alarm;
  atomic_bool stops;
  int threads;
  int workers;
  pirc_thread_pool outside;
  char* scratch;
  size_t scratch_stride;
  pirc_allocator allocator;
  pirc_process* process;
  pirc_thread_group group;

  share shares[];
};

static int64_t first_task(const pirc_pool* pool, uint64_t ticket, unsigned unit) {
  return pool->tasks_per_unit * unit +
         pool->spare_tasks * unit / (shares_of(ticket) * units_of(ticket));
}

/* Takes half of what is left of a share, again and again. `busy` is BUSY if the caller must be told
 * to wait for this thread, else 0. */
static void drain(pirc_pool* pool, uint64_t ticket, unsigned index, unsigned end, unsigned busy,
                  void* scratch) {
  _Atomic uint64_t* state = &pool->shares[index].state;
  const unsigned units = units_of(ticket);
  uint64_t seen = atomic_load_explicit(state, memory_order_relaxed);
  while (launch_of(seen) <= launch_of(ticket)) {
    const uint64_t current = launch_of(seen) == launch_of(ticket) ? seen : launch_of(ticket);
    const unsigned front = field_of(current, FRONT);
    const unsigned left = units - front - field_of(current, BACK);
    if (left == 0) return;
    const unsigned count = (left + 1) / 2;
    if (!atomic_compare_exchange_weak(state, &seen, current + (uint64_t)count * end + busy)) {
      continue;
    }
    const unsigned first = index * units + front + (end == FRONT ? 0 : left - count);
    const pirc_status status = pool->kernel(pool->arguments, first_task(pool, ticket, first),
                                            first_task(pool, ticket, first + count), scratch);
    if (status != PIRC_OK) pool->failure = status;
    if (busy != 0) atomic_fetch_sub(state, busy);
    if (count == left) return;
    seen = atomic_load_explicit(state, memory_order_relaxed);
  }
}

static void* scratch_of(const pirc_pool* pool, unsigned thread) {
  return pool->scratch != NULL ? pool->scratch + thread * pool->scratch_stride : NULL;
}

static void take_part(pirc_pool* pool, uint64_t ticket, unsigned own, unsigned busy) {
  void* scratch = scratch_of(pool, own);
  drain(pool, ticket, own, FRONT, busy, scratch);
  for (unsigned other = own + 1; other < shares_of(ticket); ++other) {
    drain(pool, ticket, other, BACK, busy, scratch);
  }
  for (unsigned other = 0; other < own; ++other) {
    drain(pool, ticket, other, BACK, busy, scratch);
  }
}

typedef struct spinner {
  unsigned pauses;
  int64_t start;
} spinner;

/* Pauses once. Now and then, finds that the wait has lasted `nanoseconds`. */
static bool spun_for(spinner* spin, int64_t nanoseconds) {
  pirc_cpu_pause();
  if (++spin->pauses % PAUSES_PER_CLOCK_READING != 0) return false;
  const int64_t now = pirc_nanoseconds();
  if (spin->start == 0) spin->start = now;
  return now - spin->start >= nanoseconds;
}

static uint64_t next_ticket(pirc_pool* pool, uint64_t last) {
  spinner spin = {0};
  for (;;) {
    const uint64_t ticket = atomic_load_explicit(&pool->ticket, memory_order_acquire);
    if (ticket != last || pool->stops) return ticket;
    if (spun_for(&spin, WORKER_SPIN_NANOSECONDS)) {
      const unsigned alarm = atomic_fetch_or(&pool->alarm, 1) | 1;
      if (pool->ticket == last && !pool->stops) pirc_sleep_while(&pool->alarm, alarm);
    }
  }
}

static void* work(void* own_share) {
  const share* own = own_share;
  pirc_pool* pool = own->pool;
  const unsigned index = own - pool->shares;
  pirc_cpu_enter_kernel_mode();
  for (uint64_t ticket = 0;;) {
    ticket = next_ticket(pool, ticket);
    if (pool->stops) return NULL;
    if (index >= shares_of(ticket)) continue;
    __builtin_prefetch(atomic_load_explicit(&pool->arguments, memory_order_relaxed));
    take_part(pool, ticket, index, BUSY);
  }
}

static void work_outside(void* job, size_t index) {
  pirc_pool* pool = job;
  const uint64_t mode = pirc_cpu_enter_kernel_mode();
  take_part(pool, pool->ticket, index, 0);
  pirc_cpu_restore_mode(mode);
}

static uint64_t announce(pirc_pool* pool, unsigned shares, unsigned units) {
  const uint64_t last = atomic_load_explicit(&pool->ticket, memory_order_relaxed);
  const uint64_t ticket = launch_of(last) + LAUNCH + (shares << FIELD_BITS) + units;
  pool->ticket = ticket;
  if (pool->alarm % 2 != 0) {
    ++pool->alarm;
    pirc_wake_all(&pool->alarm);
  }
  return ticket;
}

static void wait_for_workers(pirc_pool* pool, unsigned shares) {
  spinner spin = {0};
  for (unsigned index = 0; index < shares; ++index) {
    while (field_of(pool->shares[index].state, BUSY) != 0) {
      if (spun_for(&spin, CALLER_SPIN_NANOSECONDS)) pirc_yield();
    }
  }
}

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

pirc_status pirc_pool_run(pirc_pool* pool, const pirc_launch* launch) {
  const int64_t tasks = launch->tasks;
  if (tasks <= 0) return PIRC_OK;
  const int64_t nanoseconds =
      launch->flops / FLOPS_PER_NANOSECOND + launch->bytes / BYTES_PER_NANOSECOND;
  const int64_t shares =
      smaller(smaller(pool->threads, tasks), nanoseconds / MIN_SHARE_NANOSECONDS);
  if (shares <= 1) return launch->kernel(launch->arguments, 0, tasks, pool->scratch);
  const int64_t units =
      smaller(smaller(tasks, nanoseconds / MIN_UNIT_NANOSECONDS) / shares, MAX_UNITS);
  const int64_t tasks_per_unit = tasks / (shares * units);

  /* These stores come together, so that the spinning workers lose the line only once. */
  pool->tasks_per_unit = tasks_per_unit;
  pool->spare_tasks = tasks - tasks_per_unit * shares * units;
  pool->kernel = launch->kernel;
  atomic_store_explicit(&pool->arguments, launch->arguments, memory_order_relaxed);
  atomic_store_explicit(&pool->failure, PIRC_OK, memory_order_relaxed);
  const uint64_t ticket = announce(pool, shares, units);

  if (pool->outside.parallel_for != NULL) {
    pool->outside.parallel_for(pool->outside.user, shares, work_outside, pool);
  } else {
    take_part(pool, ticket, 0, 0);
    wait_for_workers(pool, shares);
  }
  return pool->failure;
}

static size_t bytes_of_pool(int threads) { return sizeof(pirc_pool) + threads * sizeof(share); }

/* A launch may be in progress. Its caller then does what the workers leave. */
static void stop_workers(pirc_thread_group* group) {
  pirc_pool* pool = (pirc_pool*)((char*)group - offsetof(pirc_pool, group));
  pool->stops = true;
  pool->alarm += 2;
  pirc_wake_all(&pool->alarm);
  for (int index = 1; index <= pool->workers; ++index) pirc_join_thread(pool->shares[index].worker);
}

static int start_workers(pirc_pool* pool) {
  int error = 0;
  while (error == 0 && pool->workers < pool->threads - 1) {
    share* next = &pool->shares[pool->workers + 1];
    next->pool = pool;
    error = pirc_start_thread(&next->worker, work, next);
    if (error == 0) ++pool->workers;
  }
  pirc_add_thread_group(pool->process, &pool->group);
  return error;
}

int pirc_pool_create(const pirc_options* options, pirc_block scratch, pirc_pool** pool) {
  const int threads = options->threads;
  const bool has_workers = threads > 1 && options->thread_pool.parallel_for == NULL;
  /* Workers are stopped as the process exits, when the application's allocator may be gone. So what
   * they wait on comes from the system, as their stacks do. */
  const pirc_allocator allocator = has_workers ? pirc_system_allocator() : options->allocator;
  pirc_pool* made = allocator.allocate(allocator.user, bytes_of_pool(threads), PIRC_CACHE_BLOCK);
  if (made == NULL) return ENOMEM;
  memset(made, 0, bytes_of_pool(threads));
  made->threads = threads;
  made->outside = options->thread_pool;
  made->scratch = scratch.memory;
  made->scratch_stride = scratch.bytes / threads;
  made->allocator = allocator;
  made->process = pirc_this_process().process;
  made->group.stop = stop_workers;
  const int error = has_workers ? start_workers(made) : 0;
  if (error != 0) pirc_pool_destroy(made);
  *pool = error == 0 ? made : NULL;
  return error;
}

void pirc_pool_destroy(pirc_pool* pool) {
  if (pool == NULL) return;
  if (pirc_remove_thread_group(pool->process, &pool->group)) stop_workers(&pool->group);
  pool->allocator.release(pool->allocator.user, pool, bytes_of_pool(pool->threads));
}
