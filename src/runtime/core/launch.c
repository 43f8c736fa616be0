#include "launch.h"

#include <errno.h>
#include <string.h>

#include "../abi/device_scratch.h"
#include "../os/cpu.h"
#include "calls.h"
#include "memory.h"
#include "message.h"
#include "staging.h"

static size_t kernel_scratch_bytes(const pirc_model* model) {
  return model->format >= 3 ? model->scratch_bytes : 0;
}

pirc_status pirc_start_pool(pirc_context* context) {
  const int threads = context->options.threads;
  const size_t needed = kernel_scratch_bytes(context->model);
  const size_t each = (needed + PIRC_CACHE_BLOCK - 1) & -(size_t)PIRC_CACHE_BLOCK;
  const pirc_status status = pirc_reserve(context, &context->thread_scratch, threads * each,
                                          PIRC_CACHE_BLOCK, "the threads' scratch memory");
  if (status != PIRC_OK) return status;
  const int error = pirc_pool_create(&context->options, context->thread_scratch, &context->pool);
  if (error == 0) return PIRC_OK;
  if (error == ENOMEM) {
    return PIRC_FAIL(context, PIRC_OUT_OF_MEMORY, "cannot allocate the thread pool");
  }
  return PIRC_FAIL(context, PIRC_SYSTEM_ERROR, "cannot start %d threads: %s", threads,
                   strerror(error));
}

pirc_status pirc_open_device_scratch(pirc_context* context) {
  const size_t bytes = kernel_scratch_bytes(context->model);
  if (bytes == 0) return PIRC_OK;
  pirc_status status =
      pirc_reserve_for_kernels(context, &context->device_scratch, bytes, PIRC_DEVICE_ALIGNMENT,
                               "the kernels' partial results");
  if (status != PIRC_OK) return status;
  context->frame.scratch = context->device_scratch.memory;
  const uint32_t counters[PIRC_ARRIVAL_COUNTERS] = {0};
  status = pirc_copy(context, context->frame.scratch, counters, sizeof counters, PIRC_TO_DEVICE);
  return status == PIRC_OK ? pirc_settle(context) : status;
}

/* A launch whose tasks the pool sees as fewer, even pieces. */
typedef struct grouped_tasks {
  pirc_kernel kernel;
  const int64_t* arguments;
  int64_t pieces;
  int64_t tasks_per_piece;
  int64_t spare_tasks;
} grouped_tasks;

static int64_t start_of_piece(const grouped_tasks* grouped, int64_t piece) {
  return piece * grouped->tasks_per_piece + piece * grouped->spare_tasks / grouped->pieces;
}

static pirc_status run_pieces(const int64_t* arguments, int64_t begin, int64_t end, void* scratch) {
  const grouped_tasks* grouped = (const grouped_tasks*)arguments;
  return grouped->kernel(grouped->arguments, start_of_piece(grouped, begin),
                         start_of_piece(grouped, end), scratch);
}

/* Threads take whole grains, unless that would keep the busiest an eighth longer than an even
 * share. Then each gets one piece, which cuts the fewest grains. */
static pirc_status run_in_grains(pirc_context* context, const pirc_launch* launch) {
  const int64_t threads = context->options.threads, tasks = launch->tasks;
  if (threads == 1 || context->model->format < 3 || launch->grain <= 1 || tasks <= 0) {
    return pirc_pool_run(context->pool, launch);
  }
  const int64_t grains = tasks / launch->grain;
  const int64_t idle = (threads - grains % threads) % threads;
  const int64_t pieces = 8 * idle <= grains ? grains : tasks < threads ? tasks : threads;
  const grouped_tasks grouped = {launch->kernel, launch->arguments, pieces, tasks / pieces,
                                 tasks % pieces};
  pirc_launch whole = *launch;
  whole.kernel = run_pieces;
  whole.arguments = (const int64_t*)&grouped;
  whole.tasks = pieces;
  return pirc_pool_run(context->pool, &whole);
}

/* `nanoseconds` may be NULL. */
static pirc_status launch_on_cpu(pirc_context* context, const pirc_launch* launch,
                                 int64_t* nanoseconds) {
  const int64_t start = nanoseconds != NULL ? pirc_nanoseconds() : 0;
  const pirc_status status = run_in_grains(context, launch);
  if (nanoseconds != NULL) *nanoseconds = pirc_nanoseconds() - start;
  if (status != PIRC_OK) pirc_explain_step(context, launch->step, status);
  return status;
}

static pirc_status launch_on_device(pirc_context* context, const pirc_launch* launch,
                                    int64_t* nanoseconds) {
  if (launch->tasks <= 0) return PIRC_OK;
  return nanoseconds != NULL ? context->backend->time(context->device, launch, nanoseconds)
                             : context->backend->launch(context->device, launch);
}

/* On a GPU, the time includes the work that the function has put on the stream. */
static pirc_status launch_call_out(pirc_context* context, const pirc_launch* launch,
                                   int64_t* nanoseconds) {
  if (nanoseconds == NULL) return pirc_call_out(context, launch);
  const int64_t start = pirc_nanoseconds();
  pirc_status status = pirc_call_out(context, launch);
  if (status == PIRC_OK && context->device != NULL) status = pirc_await_device(context);
  *nanoseconds = pirc_nanoseconds() - start;
  return status;
}

pirc_status pirc_check_cancelled(pirc_frame* frame) {
  pirc_context* context = (pirc_context*)frame;
  if (context->activity != PIRC_CANCELLING) return PIRC_OK;
  return PIRC_FAIL(context, PIRC_CANCELLED, "the run was cancelled");
}

static pirc_status take_step(pirc_context* context, const pirc_launch* launch,
                             pirc_status (*how)(pirc_context*, const pirc_launch*, int64_t*)) {
  if (pirc_check_cancelled(&context->frame) != PIRC_OK) return PIRC_CANCELLED;
  int64_t nanoseconds = 0;
  int64_t* timing = context->observer != NULL ? &nanoseconds : NULL;
  const pirc_status status = how(context, launch, timing);
  if (timing != NULL) context->observer(context->observer_user, launch, nanoseconds);
  return status;
}

pirc_status pirc_launch_kernel(pirc_frame* frame, const pirc_launch* launch) {
  pirc_context* context = (pirc_context*)frame;
  return take_step(context, launch, context->device != NULL ? launch_on_device : launch_on_cpu);
}

pirc_status pirc_launch_call(pirc_frame* frame, const pirc_launch* launch) {
  return take_step((pirc_context*)frame, launch, launch_call_out);
}

void pirc_observe(pirc_context* context, pirc_observer observer, void* user) {
  context->observer = observer;
  context->observer_user = user;
}
