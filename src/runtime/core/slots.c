#include "slots.h"

#include <string.h>

#include "memory.h"

static void claim_state(pirc_frame* frame, int64_t index) {
  pirc_context* context = (pirc_context*)frame;
  pirc_set_held(context, context->state.values[index].data, false);
  context->state.slots[index].status = PIRC_SLOT_LOST;
}

static void write_state(pirc_frame* frame, int64_t index, void* memory, const int64_t* shape) {
  pirc_context* context = (pirc_context*)frame;
  pirc_open_slot* slot = &context->state.slots[index];
  pirc_set_held(context, memory, true);
  slot->has_next = true;
  slot->next = memory;
  memcpy(slot->next_shape, shape, context->state.values[index].rank * sizeof *shape);
}

pirc_status pirc_open_state(pirc_context* context) {
  const size_t count = pirc_state_count(context->model);
  if (count == 0) return PIRC_OK;
  pirc_state* state = &context->state;
  const size_t bytes = count * (sizeof(pirc_tensor) + sizeof(pirc_open_slot) + sizeof(int64_t));
  const pirc_status status =
      pirc_reserve(context, &state->tables, bytes, _Alignof(pirc_tensor), "the context");
  if (status != PIRC_OK) return status;
  state->count = count;
  state->values = memset(state->tables.memory, 0, bytes);
  state->slots = (pirc_open_slot*)(state->values + count);
  state->capacities = (int64_t*)(state->slots + count);
  for (size_t i = 0; i < count; ++i) {
    state->values[i].dtype = (pirc_dtype)context->model->slots[i].info.dtype;
    state->values[i].rank = (int32_t)context->model->slots[i].info.rank;
  }
  context->frame.state = state->values;
  context->frame.capacities = state->capacities;
  context->frame.claim_state = claim_state;
  context->frame.write_state = write_state;
  return PIRC_OK;
}

void pirc_empty_slot(pirc_context* context, size_t index, pirc_slot_status status) {
  pirc_open_slot* slot = &context->state.slots[index];
  if (slot->status == PIRC_SLOT_FULL) pirc_drop_held(context, context->state.values[index].data);
  slot->status = status;
}

void pirc_fill_slot(pirc_context* context, size_t index, void* memory, const int64_t* shape) {
  pirc_tensor* value = &context->state.values[index];
  pirc_empty_slot(context, index, PIRC_SLOT_FULL);
  value->data = memory;
  memcpy(value->shape, shape, value->rank * sizeof *shape);
  const int64_t axis = context->model->slots[index].growing_axis;
  if (axis >= 0) context->state.capacities[index] = shape[axis];
}

void pirc_empty_state(pirc_context* context, pirc_slot_status status) {
  for (size_t i = 0; i < context->state.count; ++i) pirc_empty_slot(context, i, status);
}

static void end_write(pirc_context* context, size_t index, pirc_status status) {
  const pirc_open_slot* slot = &context->state.slots[index];
  pirc_tensor* value = &context->state.values[index];
  if (context->model->slots[index].growing_axis >= 0) {
    if (status == PIRC_OK) memcpy(value->shape, slot->next_shape, sizeof value->shape);
  } else if (status == PIRC_OK) {
    pirc_fill_slot(context, index, slot->next, slot->next_shape);
  } else {
    pirc_drop_held(context, slot->next);
  }
}

void pirc_end_state(pirc_context* context, pirc_status status) {
  for (size_t i = 0; i < context->state.count; ++i) {
    pirc_open_slot* slot = &context->state.slots[i];
    if (slot->has_next) end_write(context, i, status);
    if (slot->is_new && status != PIRC_OK) pirc_empty_slot(context, i, PIRC_SLOT_INITIAL);
    slot->has_next = slot->is_new = false;
  }
}
