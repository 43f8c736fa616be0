#include "caches.h"

#include "memory.h"
#include "message.h"
#include "staging.h"

typedef struct pitched {
  char* start;
  int64_t pitch; /* bytes from one row to the next */
} pitched;

static pirc_status copy_rows(pirc_context* context, pitched to, pitched from, int64_t rows,
                             int64_t bytes, pirc_direction direction) {
  pirc_status status = PIRC_OK;
  for (int64_t row = 0; bytes != 0 && row < rows && status == PIRC_OK; ++row) {
    status = pirc_copy(context, to.start + row * to.pitch, from.start + row * from.pitch, bytes,
                       direction);
  }
  return status;
}

pirc_status pirc_grow_cache(pirc_frame* frame, int64_t slot, void** memory, int64_t rows,
                            int64_t step_bytes, int64_t used, int64_t capacity, int64_t larger) {
  pirc_context* context = (pirc_context*)frame;
  int64_t pitch, bytes;
  if (__builtin_mul_overflow(step_bytes, larger, &pitch) ||
      __builtin_mul_overflow(pitch, rows, &bytes)) {
    return PIRC_FAIL(context, PIRC_OUT_OF_MEMORY, "a cache would outgrow 64 bits");
  }
  /* What a slot outgrows is freed, where a loop's serves the next run. */
  void* moved = NULL;
  pirc_status status =
      slot >= 0 ? pirc_add_held(context, bytes, &moved) : frame->borrow(frame, bytes, &moved);
  if (status != PIRC_OK) return status;
  status = copy_rows(context, (pitched){moved, pitch}, (pitched){*memory, capacity * step_bytes},
                     rows, used * step_bytes, PIRC_WITHIN_DEVICE);
  pirc_drop_held(context, status == PIRC_OK ? *memory : moved);
  if (status != PIRC_OK) return status;
  *memory = moved;
  if (slot >= 0) context->state.capacities[slot] = larger;
  return PIRC_OK;
}

pirc_status pirc_copy_cache_out(pirc_context* context, const pirc_tensor* to, size_t slot) {
  const int64_t bytes = (int64_t)pirc_tensor_bytes(to);
  if (bytes == 0) return PIRC_OK;
  const int64_t axis = context->model->slots[slot].growing_axis;
  int64_t rows = 1;
  for (int64_t outer = 0; outer < axis; ++outer) rows *= to->shape[outer];
  const int64_t row_bytes = bytes / rows;
  const int64_t pitch = row_bytes / to->shape[axis] * context->state.capacities[slot];
  return copy_rows(context, (pitched){to->data, row_bytes},
                   (pitched){context->state.values[slot].data, pitch}, rows, row_bytes,
                   to->device == PIRC_DEVICE_HOST ? PIRC_TO_HOST : PIRC_WITHIN_DEVICE);
}
