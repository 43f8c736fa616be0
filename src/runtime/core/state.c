#include "state.h"

#include <string.h>

#include "caches.h"
#include "describe.h"
#include "entry.h"
#include "memory.h"
#include "message.h"
#include "slots.h"
#include "staging.h"
#include "tensors.h"
#include "weights.h"

/* A value of the same size keeps the slot's memory, so that a GPU's graphs still serve. */
static pirc_status store(pirc_context* context, size_t index, const pirc_tensor* given) {
  pirc_open_slot* slot = &context->state.slots[index];
  const pirc_tensor* value = &context->state.values[index];
  const uint64_t bytes = pirc_tensor_bytes(given);
  void* memory = value->data;
  if (slot->status == PIRC_SLOT_FULL && pirc_tensor_bytes(value) == bytes) {
    slot->status = PIRC_SLOT_LOST;
  } else {
    const pirc_status status = pirc_add_held(context, bytes, &memory);
    if (status != PIRC_OK) return status;
  }
  pirc_fill_slot(context, index, memory, given->shape);
  const pirc_status status = pirc_copy_in(context, memory, given);
  if (status != PIRC_OK) pirc_empty_slot(context, index, PIRC_SLOT_LOST);
  return status;
}

pirc_status pirc_check_not_lost(pirc_context* context, size_t index) {
  if (context->state.slots[index].status != PIRC_SLOT_LOST) return PIRC_OK;
  return PIRC_FAIL(context, PIRC_STATE_LOST,
                   "state \"%s\" was lost when an earlier call failed; set it, or reset the state",
                   context->model->slots[index].info.name);
}

static pirc_status store_zeros(pirc_context* context, size_t index, pirc_tensor zeros) {
  pirc_block host = {0};
  pirc_status status = pirc_reserve(context, &host, pirc_tensor_bytes(&zeros),
                                    PIRC_WORKSPACE_ALIGNMENT, "the first value of some state");
  if (status != PIRC_OK) return status;
  zeros.data = host.memory != NULL ? memset(host.memory, 0, host.bytes) : NULL;
  status = store(context, index, &zeros);
  if (status == PIRC_OK && host.memory != NULL) status = pirc_settle(context);
  pirc_free(context, &host);
  return status;
}

/* Of a slot that starts as zeros. A size that it takes from the inputs is 0 without `symbols`. */
static pirc_tensor first_zeros(const pirc_context* context, size_t index, const int64_t* symbols) {
  const pirc_slot* declared = &context->model->slots[index];
  pirc_tensor zeros = context->state.values[index];
  for (int32_t axis = 0; axis < zeros.rank; ++axis) {
    const int64_t size = declared->initial_shape[axis];
    zeros.shape[axis] = size >= 0 ? size : symbols != NULL ? symbols[declared->symbols[axis]] : 0;
  }
  return zeros;
}

/* Whether the shape is 0 where the slot takes its first size from the inputs. Such a tensor stands
 * for state that no run has seen yet. */
static bool awaits_inputs(const pirc_slot* declared, const int64_t* shape) {
  for (int64_t axis = 0; axis < declared->info.rank; ++axis) {
    if (declared->initial_shape[axis] < 0 && shape[axis] == 0) return true;
  }
  return false;
}

static bool starts_as_zeros(const pirc_context* context, size_t index) {
  return context->state.slots[index].status == PIRC_SLOT_INITIAL &&
         context->model->slots[index].symbols != NULL;
}

static pirc_status require_value(pirc_context* context, size_t index) {
  const pirc_slot* declared = &context->model->slots[index];
  if (context->state.slots[index].status != PIRC_SLOT_INITIAL) {
    return pirc_check_not_lost(context, index);
  }
  if (pirc_check_has_weights(context) != PIRC_OK) return PIRC_INVALID_WEIGHTS;
  pirc_tensor initial = context->state.values[index];
  initial.data = (char*)context->frame.weights + declared->initial_offset;
  memcpy(initial.shape, declared->initial_shape, initial.rank * sizeof(int64_t));
  initial.device = pirc_model_device(context->model);
  return store(context, index, &initial);
}

pirc_status pirc_prepare_state(pirc_context* context) {
  pirc_status status = PIRC_OK;
  for (size_t i = 0; i < context->state.count && status == PIRC_OK; ++i) {
    context->state.slots[i].is_new = starts_as_zeros(context, i);
    status = context->state.slots[i].is_new
                 ? store_zeros(context, i, first_zeros(context, i, context->symbols))
                 : require_value(context, i);
  }
  return status;
}

pirc_status pirc_check_replayable(pirc_context* context) {
  for (size_t i = 0; i < context->state.count; ++i) {
    const pirc_open_slot* slot = &context->state.slots[i];
    const pirc_tensor* value = &context->state.values[i];
    const size_t shape_bytes = value->rank * sizeof(int64_t);
    if (!slot->has_next ||
        (slot->next == value->data && memcmp(slot->next_shape, value->shape, shape_bytes) == 0)) {
      continue;
    }
    bool is_capturing = false;
    const pirc_status status = context->backend->is_capturing(context->device, &is_capturing);
    if (status != PIRC_OK || !is_capturing) return status;
    return PIRC_FAIL(context, PIRC_UNSUPPORTED,
                     "this run cannot be captured: state \"%s\" is not updated in place, or grows, "
                     "so each replay of the graph would start from the same value",
                     context->model->slots[i].info.name);
  }
  return PIRC_OK;
}

static pirc_status begin_slot_call(pirc_context* context, size_t index, const pirc_tensor* tensor) {
  const pirc_status status = pirc_begin_call(context);
  if (status != PIRC_OK) return status;
  if (index >= context->state.count) {
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT,
                     "there is no state %zu: model \"%s\" has %zu slots", index,
                     context->model->name, context->state.count);
  }
  if (tensor == NULL) return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT, "the tensor is NULL");
  /* A failure that a GPU has yet to report may have spoilt the state. */
  return pirc_settle(context);
}

/* Gives the slot a value that can be read, which is empty if it must wait for the inputs. */
static pirc_status require_readable(pirc_context* context, size_t index) {
  if (!starts_as_zeros(context, index)) return require_value(context, index);
  const pirc_tensor zeros = first_zeros(context, index, NULL);
  if (!awaits_inputs(&context->model->slots[index], zeros.shape)) {
    return store_zeros(context, index, zeros);
  }
  context->state.values[index] = zeros;
  return PIRC_OK;
}

pirc_status pirc_get_state(pirc_context* context, size_t index, pirc_tensor* value) {
  pirc_status status = begin_slot_call(context, index, value);
  if (status == PIRC_OK) status = require_readable(context, index);
  if (status != PIRC_OK) return status;
  const pirc_tensor* held = &context->state.values[index];
  const char* name = context->model->slots[index].info.name;
  value->dtype = held->dtype;
  value->rank = held->rank;
  memcpy(value->shape, held->shape, held->rank * sizeof(int64_t));
  const uint64_t bytes = pirc_tensor_bytes(held);
  status = pirc_check_fields(context, "state", name, value, value->data != NULL && bytes != 0);
  if (status != PIRC_OK || value->data == NULL) return status;
  if (value->bytes < bytes) {
    return pirc_too_small(context, PIRC_OUTPUT_TOO_SMALL, "state", name, value);
  }
  status = context->model->slots[index].growing_axis >= 0
               ? pirc_copy_cache_out(context, value, index)
               : pirc_copy_out(context, value, held->data);
  return status == PIRC_OK ? pirc_settle(context) : status;
}

static bool fits(const pirc_tensor* value, const pirc_tensor_info* info) {
  uint64_t bytes;
  if (value->dtype != info->dtype || value->rank != info->rank || !pirc_measure(value, &bytes)) {
    return false;
  }
  for (int32_t axis = 0; axis < value->rank; ++axis) {
    const int64_t size = value->shape[axis];
    if (info->shape[axis] >= 0 ? size != info->shape[axis] : size > INT32_MAX) return false;
  }
  return true;
}

pirc_status pirc_set_state(pirc_context* context, size_t index, const pirc_tensor* value) {
  pirc_status status = begin_slot_call(context, index, value);
  if (status != PIRC_OK) return status;
  const pirc_tensor_info* info = &context->model->slots[index].info;
  if (!fits(value, info)) {
    pirc_say(context, "state \"%s\" is %s", info->name, pirc_dtype_name((pirc_dtype)info->dtype));
    pirc_say_declared_shape(context, info);
    pirc_say(context, ", but the value is %s", pirc_dtype_name(value->dtype));
    if (value->rank >= 0 && value->rank <= PIRC_MAX_RANK) {
      pirc_say_shape(context, value->shape, value->rank);
    }
    return PIRC_INVALID_INPUT;
  }
  status = pirc_check_readable(context, "state", info->name, value);
  if (status != PIRC_OK) return status;
  if (awaits_inputs(&context->model->slots[index], value->shape)) {
    pirc_empty_slot(context, index, PIRC_SLOT_INITIAL);
    return PIRC_OK;
  }
  status = store(context, index, value);
  return status == PIRC_OK ? pirc_settle(context) : status;
}

pirc_status pirc_reset_state(pirc_context* context) {
  pirc_status status = pirc_begin_call(context);
  if (status != PIRC_OK) return status;
  status = pirc_settle(context);
  pirc_empty_state(context, PIRC_SLOT_INITIAL);
  return status;
}
