#include "memory.h"

#include <string.h>

#include "message.h"

void pirc_free(pirc_context* context, pirc_block* block) {
  const pirc_block held = *block;
  *block = (pirc_block){0};
  const pirc_allocator allocator = context->options.allocator;
  if (held.memory != NULL) allocator.release(allocator.user, held.memory, held.bytes);
}

pirc_status pirc_reserve(pirc_context* context, pirc_block* block, uint64_t bytes, size_t alignment,
                         const char* purpose) {
  if (bytes <= block->bytes) return PIRC_OK;
  pirc_free(context, block);
  const pirc_allocator allocator = context->options.allocator;
  block->memory = allocator.allocate(allocator.user, bytes, alignment);
  if (block->memory == NULL) {
    return PIRC_FAIL(context, PIRC_OUT_OF_MEMORY, "cannot allocate %" PRIu64 " bytes for %s", bytes,
                     purpose);
  }
  block->bytes = bytes;
  return PIRC_OK;
}

void pirc_free_for_kernels(pirc_context* context, pirc_block* block) {
  if (context->device == NULL) {
    pirc_free(context, block);
  } else if (block->memory != NULL) {
    if (context->inheritance == PIRC_INTACT) {
      context->backend->release(context->device, block->memory);
    }
    *block = (pirc_block){0};
  }
}

pirc_status pirc_reserve_for_kernels(pirc_context* context, pirc_block* block, uint64_t bytes,
                                     size_t alignment, const char* purpose) {
  if (context->device == NULL) return pirc_reserve(context, block, bytes, alignment, purpose);
  if (bytes <= block->bytes) return PIRC_OK;
  pirc_free_for_kernels(context, block);
  const pirc_status status =
      context->backend->allocate(context->device, bytes, purpose, &block->memory);
  if (status == PIRC_OK) block->bytes = bytes;
  return status;
}

static pirc_buffer* buffers_of(const pirc_context* context) { return context->buffers.memory; }

/* Puts the last buffer in its place. */
static void drop_buffer(pirc_context* context, pirc_buffer* buffer) {
  context->buffer_bytes -= buffer->block.bytes;
  pirc_free_for_kernels(context, &buffer->block);
  *buffer = buffers_of(context)[--context->buffer_count];
}

static void drop_spares(pirc_context* context) {
  for (size_t i = context->buffer_count; i-- > 0;) {
    if (buffers_of(context)[i].state == PIRC_SPARE) drop_buffer(context, &buffers_of(context)[i]);
  }
}

void pirc_release_spares(pirc_context* context) {
  drop_spares(context);
  if (context->buffer_count == 0) pirc_free(context, &context->buffers);
}

static uint64_t scratch_bytes(const pirc_context* context) {
  return context->buffer_bytes + context->charged_bytes;
}

static pirc_status fit_within_limit(pirc_context* context, uint64_t more_bytes) {
  const uint64_t limit = context->options.workspace_limit;
  if (limit == 0) return PIRC_OK;
  if (scratch_bytes(context) + more_bytes > limit) drop_spares(context);
  const uint64_t bytes = scratch_bytes(context) + more_bytes;
  if (bytes <= limit) return PIRC_OK;
  return PIRC_FAIL(context, PIRC_OUT_OF_MEMORY,
                   "these inputs need %" PRIu64 " bytes of workspace, but the limit is %" PRIu64,
                   bytes, limit);
}

pirc_status pirc_charge(pirc_context* context, uint64_t bytes) {
  const pirc_status status = fit_within_limit(context, bytes);
  if (status == PIRC_OK) context->charged_bytes += bytes;
  return status;
}

static pirc_status make_room_for_buffer(pirc_context* context) {
  const size_t used = context->buffer_count * sizeof(pirc_buffer);
  if (used < context->buffers.bytes) return PIRC_OK;
  pirc_block larger = {0};
  const pirc_status status = pirc_reserve(context, &larger, 2 * used + 16 * sizeof(pirc_buffer),
                                          _Alignof(pirc_buffer), "the list of buffers");
  if (status != PIRC_OK) return status;
  if (used != 0) memcpy(larger.memory, context->buffers.memory, used);
  pirc_free(context, &context->buffers);
  context->buffers = larger;
  return PIRC_OK;
}

static pirc_status add_buffer(pirc_context* context, uint64_t bytes, size_t alignment, int state,
                              void** memory) {
  pirc_block block = {0};
  pirc_status status = fit_within_limit(context, bytes);
  if (status == PIRC_OK) status = make_room_for_buffer(context);
  if (status == PIRC_OK) {
    status = pirc_reserve_for_kernels(context, &block, bytes, alignment, "a buffer");
  }
  if (status != PIRC_OK) return status;
  buffers_of(context)[context->buffer_count++] = (pirc_buffer){.block = block, .state = state};
  context->buffer_bytes += bytes;
  *memory = block.memory;
  return PIRC_OK;
}

static pirc_status acquire(pirc_frame* frame, int64_t bytes, int64_t alignment, void** memory) {
  *memory = NULL;
  if (bytes == 0) return PIRC_OK;
  return add_buffer((pirc_context*)frame, bytes, alignment, PIRC_ACQUIRED, memory);
}

/* Sizes are powers of two, and a spare serves only its own size. So a run that is repeated finds
 * all that it needs, and the spares that a growing value leaves behind sum to less than its last.
 */
static pirc_status borrow(pirc_frame* frame, int64_t bytes, void** memory) {
  pirc_context* context = (pirc_context*)frame;
  *memory = NULL;
  if (bytes == 0) return PIRC_OK;
  const uint64_t last_byte = (bytes - 1) | (PIRC_WORKSPACE_ALIGNMENT - 1);
  const uint64_t rounded = (UINT64_MAX >> __builtin_clzll(last_byte)) + 1;
  for (size_t i = context->buffer_count; i-- > 0;) {
    pirc_buffer* buffer = &buffers_of(context)[i];
    if (buffer->state != PIRC_SPARE || buffer->block.bytes != rounded) continue;
    buffer->state = PIRC_BORROWED;
    *memory = buffer->block.memory;
    return PIRC_OK;
  }
  return add_buffer(context, rounded, PIRC_WORKSPACE_ALIGNMENT, PIRC_BORROWED, memory);
}

static void end_use(pirc_context* context, pirc_buffer* buffer) {
  if (buffer->is_held) return;
  if (buffer->state == PIRC_ACQUIRED) {
    drop_buffer(context, buffer);
  } else {
    buffer->state = PIRC_SPARE;
  }
}

static pirc_buffer* find_buffer(const pirc_context* context, const void* memory) {
  for (size_t i = context->buffer_count; i-- > 0;) {
    if (buffers_of(context)[i].block.memory == memory) return &buffers_of(context)[i];
  }
  return NULL;
}

static void release(pirc_frame* frame, void* memory) {
  pirc_buffer* buffer = find_buffer((pirc_context*)frame, memory);
  if (buffer != NULL) end_use((pirc_context*)frame, buffer);
}

pirc_status pirc_add_held(pirc_context* context, uint64_t bytes, void** memory) {
  const pirc_status status =
      acquire(&context->frame, (int64_t)bytes, PIRC_WORKSPACE_ALIGNMENT, memory);
  pirc_set_held(context, *memory, true);
  return status;
}

void pirc_set_held(pirc_context* context, const void* memory, bool is_held) {
  pirc_buffer* buffer = find_buffer(context, memory);
  if (buffer != NULL) buffer->is_held = is_held;
}

void pirc_drop_held(pirc_context* context, const void* memory) {
  pirc_buffer* buffer = find_buffer(context, memory);
  if (buffer == NULL) return;
  buffer->is_held = false;
  end_use(context, buffer);
}

pirc_status pirc_open_scratch(pirc_context* context, uint64_t workspace_bytes) {
  pirc_status status = pirc_charge(context, workspace_bytes);
  if (status != PIRC_OK) return status;
  pirc_block* workspace = &context->lent_workspace;
  if (workspace->memory == NULL) {
    workspace = &context->own_workspace;
    /* State that grows would otherwise make each run replace it. */
    if (context->state.count != 0 && context->options.workspace_limit == 0 &&
        workspace->bytes != 0 && workspace->bytes < workspace_bytes) {
      workspace_bytes += workspace_bytes / 4;
    }
    status = pirc_reserve_for_kernels(context, workspace, workspace_bytes, PIRC_WORKSPACE_ALIGNMENT,
                                      "the workspace");
  } else if (workspace->bytes < workspace_bytes) {
    status =
        PIRC_FAIL(context, PIRC_OUT_OF_MEMORY,
                  "these inputs need %" PRIu64 " bytes of workspace, but the one supplied has %zu",
                  workspace_bytes, workspace->bytes);
  }
  context->frame.workspace = workspace->memory;
  context->frame.acquire = acquire;
  context->frame.borrow = borrow;
  context->frame.release = context->frame.give_back = release;
  return status;
}

void pirc_close_scratch(pirc_context* context) {
  for (size_t i = context->buffer_count; i-- > 0;) end_use(context, &buffers_of(context)[i]);
  context->charged_bytes = 0;
}
