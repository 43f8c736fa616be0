/* One call: from the caller's tensors to the model's code. */
#include <string.h>

#include "../os/cpu.h"
#include "caches.h"
#include "calls.h"
#include "describe.h"
#include "entry.h"
#include "generator.h"
#include "inputs.h"
#include "launch.h"
#include "memory.h"
#include "message.h"
#include "rules.h"
#include "slots.h"
#include "staging.h"
#include "state.h"
#include "tensors.h"
#include "weights.h"

static pirc_status check_count(pirc_context* context, const char* noun, const pirc_tensor* tensors,
                               size_t given, int64_t declared) {
  if (given != (size_t)declared) {
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT,
                     "the model has %" PRId64 " %s%s, but the call has %zu", declared, noun,
                     declared == 1 ? "" : "s", given);
  }
  if (tensors == NULL && given != 0) {
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT, "the array of %ss is NULL", noun);
  }
  return PIRC_OK;
}

static pirc_status too_large(pirc_context* context) {
  return PIRC_FAIL(context, PIRC_INVALID_INPUT,
                   "the inputs are too large: a size would not fit in 64 bits");
}

static bool awaits_size(const pirc_tensor* output) {
  for (int32_t axis = 0; axis < output->rank; ++axis) {
    if (output->shape[axis] == -1) return true;
  }
  return false;
}

static pirc_status plan(pirc_context* context, const pirc_tensor* inputs, pirc_tensor* outputs,
                        uint64_t* workspace_bytes) {
  const pirc_model* model = context->model;
  int64_t planned_bytes = 0;
  const int64_t outcome = pirc_plan(context, &planned_bytes);
  if (outcome == PIRC_PLAN_OVERFLOW) return too_large(context);
  if (outcome != PIRC_PLAN_OK) {
    pirc_explain_rule(context, outcome);
    return PIRC_INVALID_INPUT;
  }
  uint64_t bytes;
  for (int64_t i = 0; i < model->input_count; ++i) {
    if (!pirc_measure(&inputs[i], &bytes)) return too_large(context);
  }
  for (int64_t i = 0; i < model->output_count; ++i) {
    outputs[i].dtype = (pirc_dtype)model->outputs[i].dtype;
    outputs[i].rank = (int32_t)model->outputs[i].rank;
    memcpy(outputs[i].shape, &context->output_shapes[i * PIRC_MAX_RANK],
           outputs[i].rank * sizeof(int64_t));
    if (!awaits_size(&outputs[i]) && !pirc_measure(&outputs[i], &bytes)) return too_large(context);
  }
  if (workspace_bytes != NULL) *workspace_bytes = planned_bytes;
  return PIRC_OK;
}

pirc_status pirc_infer_shapes(pirc_context* context, const pirc_tensor* inputs, size_t input_count,
                              pirc_tensor* outputs, size_t output_count,
                              uint64_t* workspace_bytes) {
  pirc_status status = pirc_begin_call(context);
  if (status != PIRC_OK) return status;
  const pirc_model* model = context->model;
  status = check_count(context, "input", inputs, input_count, model->input_count);
  if (status != PIRC_OK) return status;
  status = check_count(context, "output", outputs, output_count, model->output_count);
  if (status == PIRC_OK) status = pirc_bind_inputs(context, inputs);
  if (status == PIRC_OK) status = plan(context, inputs, outputs, workspace_bytes);
  return status;
}

static pirc_block extent_of(const pirc_tensor* tensor) {
  return (pirc_block){tensor->data,
                      awaits_size(tensor) ? tensor->bytes : pirc_tensor_bytes(tensor)};
}

static bool overlap(pirc_block a, pirc_block b) {
  const uintptr_t distance = (uintptr_t)b.memory - (uintptr_t)a.memory;
  return a.bytes != 0 && b.bytes != 0 && (distance < a.bytes || -distance < b.bytes);
}

static pirc_status check_apart_from_workspace(pirc_context* context, const char* noun,
                                              const char* name, const pirc_tensor* tensor) {
  if (overlap(extent_of(tensor), context->lent_workspace)) {
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT, "%s \"%s\" overlaps the workspace", noun,
                     name);
  }
  return PIRC_OK;
}

static pirc_status check_input(pirc_context* context, const pirc_tensor* input, const char* name) {
  const pirc_status status = pirc_check_readable(context, "input", name, input);
  return status == PIRC_OK ? check_apart_from_workspace(context, "input", name, input) : status;
}

static bool goes_in_context(const pirc_tensor* output) {
  return output->data == NULL || (output->flags & PIRC_TENSOR_IN_CONTEXT) != 0;
}

static pirc_block* held_block(const pirc_context* context, const pirc_tensor* output,
                              int64_t index) {
  return output->device == PIRC_DEVICE_HOST ? &context->held_outputs[index]
                                            : &context->held_device_outputs[index];
}

/* The memory that the run would overwrite, or release, for one output. */
static pirc_block destination(const pirc_context* context, const pirc_tensor* outputs,
                              int64_t index) {
  return goes_in_context(&outputs[index]) ? *held_block(context, &outputs[index], index)
                                          : extent_of(&outputs[index]);
}

static pirc_status check_output(pirc_context* context, const pirc_tensor* inputs,
                                const pirc_tensor* outputs, int64_t index) {
  const pirc_model* model = context->model;
  const pirc_tensor* output = &outputs[index];
  const char* name = model->outputs[index].name;
  const bool in_context = goes_in_context(output);
  const pirc_status status = pirc_check_fields(context, "output", name, output,
                                               !in_context && extent_of(output).bytes != 0);
  if (status != PIRC_OK) return status;
  if (!in_context && output->bytes < pirc_tensor_bytes(output)) {
    return pirc_too_small(context, PIRC_OUTPUT_TOO_SMALL, "output", name, output);
  }
  const pirc_block written = destination(context, outputs, index);
  for (int64_t i = 0; i < model->input_count; ++i) {
    if (!overlap(written, extent_of(&inputs[i]))) continue;
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT, "output \"%s\" overlaps input \"%s\"%s", name,
                     model->inputs[i].name,
                     in_context ? ", which is its result from the last run; copy that first" : "");
  }
  for (int64_t i = 0; i < index; ++i) {
    if (!overlap(written, destination(context, outputs, i))) continue;
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT, "output \"%s\" overlaps output \"%s\"", name,
                     model->outputs[i].name);
  }
  return in_context ? PIRC_OK : check_apart_from_workspace(context, "output", name, output);
}

static pirc_status place_output(pirc_context* context, pirc_tensor* output, int64_t index) {
  pirc_status status = PIRC_OK;
  if (goes_in_context(output)) {
    pirc_block* held = held_block(context, output, index);
    const uint64_t bytes = pirc_tensor_bytes(output);
    /* Even an empty output gets a valid pointer. */
    status = (output->device == PIRC_DEVICE_HOST ? pirc_reserve : pirc_reserve_for_kernels)(
        context, held, bytes != 0 ? bytes : 1, PIRC_WORKSPACE_ALIGNMENT, "an output");
    output->data = held->memory;
    output->bytes = status == PIRC_OK ? bytes : 0;
    output->flags |= PIRC_TENSOR_IN_CONTEXT;
  }
  return status == PIRC_OK ? pirc_stage_output(context, output, index) : status;
}

static pirc_status place_late_output(pirc_frame* frame, int64_t index, const int64_t* shape,
                                     void** memory) {
  pirc_context* context = (pirc_context*)frame;
  pirc_tensor* output = &context->outputs[index];
  memcpy(output->shape, shape, output->rank * sizeof(int64_t));
  uint64_t bytes;
  if (!pirc_measure(output, &bytes)) return too_large(context);
  if (!goes_in_context(output) && output->bytes < bytes) {
    /* The run goes on, so that the caller learns every output's shape at once. */
    if (context->undersized_output < 0) context->undersized_output = index;
    return frame->borrow(frame, (int64_t)bytes, memory);
  }
  if (goes_in_context(output) && pirc_charge(context, bytes) != PIRC_OK) {
    return PIRC_FAIL(context, PIRC_OUT_OF_MEMORY, "; output \"%s\" takes %" PRIu64 " for this data",
                     context->model->outputs[index].name, bytes);
  }
  const pirc_status status = place_output(context, output, index);
  *memory = context->output_data[index];
  return status;
}

static pirc_status bind_buffers(pirc_context* context, const pirc_tensor* inputs,
                                pirc_tensor* outputs, uint64_t workspace_bytes) {
  const pirc_model* model = context->model;
  pirc_status status = PIRC_OK;
  for (int64_t i = 0; i < model->input_count && status == PIRC_OK; ++i) {
    status = check_input(context, &inputs[i], model->inputs[i].name);
  }
  for (int64_t i = 0; i < model->output_count && status == PIRC_OK; ++i) {
    status = check_output(context, inputs, outputs, i);
  }
  if (status == PIRC_OK) status = pirc_open_scratch(context, workspace_bytes);
  for (int64_t i = 0; i < model->output_count && status == PIRC_OK; ++i) {
    context->output_data[i] = NULL;
    if (!awaits_size(&outputs[i])) status = place_output(context, &outputs[i], i);
  }
  for (int64_t i = 0; i < model->input_count && status == PIRC_OK; ++i) {
    status = pirc_stage_input(context, &inputs[i], i);
  }
  return status;
}

static pirc_status reject(pirc_frame* frame, int64_t rule) {
  pirc_context* context = (pirc_context*)frame;
  if (rule == PIRC_PLAN_OVERFLOW) return too_large(context);
  pirc_explain_data_rule(context, rule);
  return PIRC_INVALID_INPUT;
}

static pirc_status execute(pirc_context* context, pirc_tensor* outputs) {
  context->outputs = outputs;
  context->undersized_output = -1;
  context->frame.symbols = context->symbols;
  context->frame.inputs = context->input_data;
  context->frame.outputs = context->output_data;
  context->frame.launch = pirc_launch_kernel;
  context->frame.place_output = place_late_output;
  context->frame.reject = reject;
  context->frame.grow = pirc_grow_cache;
  context->frame.fetch = pirc_fetch;
  context->frame.call = pirc_launch_call;
  context->frame.check_cancelled = pirc_check_cancelled;
  context->callers_mode = pirc_cpu_enter_kernel_mode();
  const pirc_status status = context->variant->run(&context->frame);
  pirc_cpu_restore_mode(context->callers_mode);
  pirc_end_calls(context, status);
  if (status != PIRC_OK && context->message_length == 0) {
    /* The one failure that the model's code does not describe. */
    pirc_say(context, "%s",
             status == PIRC_INVALID_INPUT
                 ? "a branch or loop gave a value of another size than later ops need, as when it "
                   "leaves a variable unset"
                 : pirc_status_text(status));
  }
  const int64_t undersized = context->undersized_output;
  if (status != PIRC_OK || undersized < 0) return status;
  return pirc_too_small(context, PIRC_OUTPUT_TOO_SMALL, "output",
                        context->model->outputs[undersized].name, &outputs[undersized]);
}

static pirc_status run_bound(pirc_context* context, const pirc_tensor* inputs, pirc_tensor* outputs,
                             uint64_t workspace_bytes) {
  const bool lacks_pool = context->device == NULL && context->pool == NULL;
  pirc_status status = lacks_pool ? pirc_start_pool(context) : PIRC_OK;
  if (status == PIRC_OK) status = pirc_prepare_generator(context);
  if (status == PIRC_OK) status = pirc_prepare_state(context);
  if (status == PIRC_OK) status = bind_buffers(context, inputs, outputs, workspace_bytes);
  if (status == PIRC_OK) status = execute(context, outputs);
  pirc_close_scratch(context);
  if (context->device == NULL) return status;
  if (status == PIRC_OK) {
    status = pirc_check_replayable(context);
    if (status == PIRC_UNSUPPORTED) {
      /* To wait would break the application's capture. */
      context->backend->submit(context->device);
      return status;
    }
  }
  if (status == PIRC_OK) status = pirc_deliver_outputs(context, inputs);
  /* After a failure, nothing may still be using the caller's memory. */
  if (status != PIRC_OK) pirc_await_device(context);
  return status;
}

static pirc_status run(pirc_context* context, const pirc_tensor* inputs, size_t input_count,
                       pirc_tensor* outputs, size_t output_count, int64_t pending) {
  pirc_status status = pirc_begin_call(context);
  if (status != PIRC_OK) return status;
  context->activity = PIRC_RUNNING;
  uint64_t workspace_bytes = 0;
  status = pirc_infer_shapes(context, inputs, input_count, outputs, output_count, &workspace_bytes);
  if (status == PIRC_OK) status = pirc_check_has_weights(context);
  if (status == PIRC_OK) status = run_bound(context, inputs, outputs, workspace_bytes);
  pirc_conclude_calls(context, status);
  if (status == PIRC_OK) status = pirc_await_calls(context, pending);
  pirc_end_state(context, status);
  context->activity = PIRC_IDLE;
  return status;
}

pirc_status pirc_run(pirc_context* context, const pirc_tensor* inputs, size_t input_count,
                     pirc_tensor* outputs, size_t output_count) {
  return run(context, inputs, input_count, outputs, output_count, 0);
}

pirc_status pirc_run_async(pirc_context* context, const pirc_tensor* inputs, size_t input_count,
                           pirc_tensor* outputs, size_t output_count) {
  return run(context, inputs, input_count, outputs, output_count, PIRC_MAX_PENDING_RUNS);
}

pirc_status pirc_wait_for_stages(pirc_context* context, int64_t pending) {
  pirc_status status = pirc_begin_call(context);
  if (status != PIRC_OK) return status;
  if (pending < 0) {
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT, "the number of pending runs is negative");
  }
  context->activity = PIRC_RUNNING;
  status = pirc_await_calls(context, pending);
  context->activity = PIRC_IDLE;
  return status;
}

int64_t pirc_poll_stages(pirc_context* context, int64_t timeout_ms) {
  return pirc_begin_call(context) == PIRC_OK ? pirc_poll_calls(context, timeout_ms) : 0;
}

pirc_status pirc_wait(pirc_context* context) {
  const pirc_status status = pirc_wait_for_stages(context, 0);
  return status == PIRC_OK ? pirc_settle(context) : status;
}

pirc_status pirc_set_stream(pirc_context* context, void* stream) {
  const pirc_status status = pirc_wait(context);
  if (status != PIRC_OK) return status;
  if (context->device == NULL) {
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT,
                     "model \"%s\" has no stream: it was compiled for the CPU",
                     context->model->name);
  }
  context->backend->set_stream(context->device, stream);
  return PIRC_OK;
}

void pirc_cancel(pirc_context* context) {
  int running = PIRC_RUNNING;
  if (context == NULL) return;
  atomic_compare_exchange_strong(&context->activity, &running, PIRC_CANCELLING);
}
