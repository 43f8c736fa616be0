/* Checks and adopts external weights. */
#include "weights.h"

#include <string.h>

#include "context.h"
#include "system.h"

_Static_assert(sizeof(pirc_packed_weights) % PIRC_WEIGHTS_ALIGNMENT == 0,
               "the header must keep the weights aligned");

/* One to one in each argument, so damage within one word always shows. */
static uint64_t absorb(uint64_t state, uint64_t word) {
  const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const uint64_t mixed = (state ^ word) * golden_ratio;
  return mixed ^ mixed >> 32;
}

uint64_t pirc_weights_checksum(const void* file, uint64_t bytes) {
  enum { LANES = 4 }; /* independent, to hide the multiplier's latency */
  uint64_t states[LANES] = {1, 2, 3, 4};
  uint64_t words[LANES];
  for (uint64_t at = offsetof(pirc_packed_weights, bytes); at < bytes; at += sizeof words) {
    if (bytes - at >= sizeof words) {
      memcpy(words, (const char*)file + at, sizeof words);
    } else {
      memset(words, 0, sizeof words);
      memcpy(words, (const char*)file + at, bytes - at);
    }
#pragma GCC unroll 4
    for (int lane = 0; lane < LANES; ++lane) states[lane] = absorb(states[lane], words[lane]);
  }
  uint64_t checksum = bytes;
  for (int lane = 0; lane < LANES; ++lane) checksum = absorb(checksum, states[lane]);
  return checksum;
}

static pirc_status check_weights(pirc_context* context, const char* source,
                                 const pirc_packed_weights* given, uint64_t bytes) {
  const pirc_model* model = context->model;
  const uint64_t expected = sizeof *given + model->weights->bytes;
  if (bytes < sizeof *given || given->magic != PIRC_WEIGHTS_MAGIC) {
    return PIRC_FAIL(context, PIRC_INVALID_WEIGHTS,
                     "%s: these are not weights that `pirc compile --weights external` packed",
                     source);
  }
  if (given->format != PIRC_WEIGHTS_FORMAT) {
    return PIRC_FAIL(context, PIRC_INVALID_WEIGHTS,
                     "%s: the weights have format %" PRIu64 ", but this runtime reads format %d",
                     source, given->format, PIRC_WEIGHTS_FORMAT);
  }
  if (memcmp(given->code_hash, model->weights->code_hash, sizeof given->code_hash) != 0) {
    return PIRC_FAIL(context, PIRC_INVALID_WEIGHTS,
                     "%s: the weights were packed for other code than that of model \"%s\"; pack "
                     "them from the same program, with the same flags and pirc %s",
                     source, model->name, model->compiler_version);
  }
  if (bytes != expected) {
    return PIRC_FAIL(context, PIRC_INVALID_WEIGHTS,
                     "%s: the weights are %s: they have %" PRIu64 " bytes, not %" PRIu64, source,
                     bytes < expected ? "truncated" : "too long", bytes, expected);
  }
  if (given->checksum != pirc_weights_checksum(given, bytes)) {
    return PIRC_FAIL(context, PIRC_INVALID_WEIGHTS,
                     "%s: the weights are damaged: their checksum is wrong", source);
  }
  return PIRC_OK;
}

pirc_status pirc_use_weights(pirc_context* context, const pirc_packed_weights* weights) {
  if (context->device == NULL) {
    context->frame.weights = weights + 1;
    return PIRC_OK;
  }
  pirc_block copy = {0};
  pirc_status status =
      pirc_reserve_for_kernels(context, &copy, weights->bytes != 0 ? weights->bytes : 1,
                               PIRC_WEIGHTS_ALIGNMENT, "the weights");
  if (status == PIRC_OK && weights->bytes != 0) {
    status = context->backend->copy(context->device, copy.memory, weights + 1, weights->bytes,
                                    PIRC_TO_DEVICE);
  }
  if (status == PIRC_OK) status = pirc_await_device(context);
  pirc_free_for_kernels(context, status == PIRC_OK ? &context->device_weights : &copy);
  if (status != PIRC_OK) return status;
  context->device_weights = copy;
  context->frame.weights = copy.memory;
  return PIRC_OK;
}

static pirc_status adopt(pirc_context* context, const char* source,
                         const pirc_packed_weights* given, uint64_t bytes) {
  pirc_status status = check_weights(context, source, given, bytes);
  if (status == PIRC_OK) status = pirc_use_weights(context, given);
  if (status != PIRC_OK) return status;
  pirc_unmap_file(context->weights_file);
  context->weights_file = (pirc_block){0};
  return PIRC_OK;
}

static pirc_status begin_weights_call(pirc_context* context, const void* argument) {
  const pirc_status status = pirc_begin_call(context);
  if (status != PIRC_OK) return status;
  if (!pirc_model_needs_weights(context->model)) {
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT,
                     "model \"%s\" holds its own weights; compile it with --weights external",
                     context->model->name);
  }
  if (argument == NULL) return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT, "the weights are NULL");
  return PIRC_OK;
}

pirc_status pirc_set_weights(pirc_context* context, const void* memory, uint64_t bytes) {
  const pirc_status status = begin_weights_call(context, memory);
  if (status != PIRC_OK) return status;
  if ((uintptr_t)memory % PIRC_WEIGHTS_ALIGNMENT != 0) {
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT, "the weights must be aligned to %d bytes",
                     PIRC_WEIGHTS_ALIGNMENT);
  }
  return adopt(context, "in memory", memory, bytes);
}

pirc_status pirc_load_weights(pirc_context* context, const char* path) {
  pirc_status status = begin_weights_call(context, path);
  if (status != PIRC_OK) return status;
  pirc_block file;
  const int error = pirc_map_file(path, &file);
  if (error != 0) {
    return PIRC_FAIL(context, PIRC_SYSTEM_ERROR, "cannot read %s: %s", path, strerror(error));
  }
  status = adopt(context, path, file.memory, file.bytes);
  if (status == PIRC_OK) {
    context->weights_file = file;
  } else {
    pirc_unmap_file(file);
  }
  return status;
}
