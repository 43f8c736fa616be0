/* The workspace, and all else that a context gets from its allocator. */
#include <string.h>

#include "context.h"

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

static pirc_status check_limit(pirc_context* context, uint64_t bytes) {
  const uint64_t limit = context->options.workspace_limit;
  if (limit == 0 || bytes <= limit) return PIRC_OK;
  return PIRC_FAIL(context, PIRC_OUT_OF_MEMORY,
                   "these inputs need %" PRIu64 " bytes of workspace, but the limit is %" PRIu64,
                   bytes, limit);
}

static pirc_status make_room_to_acquire(pirc_context* context) {
  const size_t used = context->acquired_count * sizeof(pirc_block);
  if (used < context->acquired.bytes) return PIRC_OK;
  pirc_block larger = {0};
  const pirc_status status = pirc_reserve(context, &larger, 2 * used + 16 * sizeof(pirc_block),
                                          _Alignof(pirc_block), "the list of buffers");
  if (status != PIRC_OK) return status;
  if (used != 0) memcpy(larger.memory, context->acquired.memory, used);
  pirc_free(context, &context->acquired);
  context->acquired = larger;
  return PIRC_OK;
}

static pirc_status acquire(pirc_frame* frame, int64_t bytes, int64_t alignment, void** memory) {
  pirc_context* context = (pirc_context*)frame;
  *memory = NULL;
  if (bytes == 0) return PIRC_OK;
  pirc_block block = {0};
  pirc_status status = check_limit(context, context->scratch_bytes + bytes);
  if (status == PIRC_OK) status = make_room_to_acquire(context);
  if (status == PIRC_OK) status = pirc_reserve(context, &block, bytes, alignment, "a buffer");
  if (status != PIRC_OK) return status;
  ((pirc_block*)context->acquired.memory)[context->acquired_count++] = block;
  context->scratch_bytes += bytes;
  *memory = block.memory;
  return PIRC_OK;
}

static void release(pirc_frame* frame, void* memory) {
  pirc_context* context = (pirc_context*)frame;
  pirc_block* blocks = context->acquired.memory;
  for (size_t i = context->acquired_count; i-- > 0;) {
    if (blocks[i].memory != memory) continue;
    context->scratch_bytes -= blocks[i].bytes;
    pirc_free(context, &blocks[i]);
    blocks[i] = blocks[--context->acquired_count];
    return;
  }
}

pirc_status pirc_open_scratch(pirc_context* context, uint64_t workspace_bytes) {
  pirc_status status = check_limit(context, workspace_bytes);
  if (status != PIRC_OK) return status;
  pirc_block* workspace = &context->lent_workspace;
  if (workspace->memory == NULL) {
    workspace = &context->own_workspace;
    status = pirc_reserve(context, workspace, workspace_bytes, PIRC_WORKSPACE_ALIGNMENT,
                          "the workspace");
  } else if (workspace->bytes < workspace_bytes) {
    status =
        PIRC_FAIL(context, PIRC_OUT_OF_MEMORY,
                  "these inputs need %" PRIu64 " bytes of workspace, but the one supplied has %zu",
                  workspace_bytes, workspace->bytes);
  }
  context->scratch_bytes = workspace_bytes;
  context->frame.workspace = workspace->memory;
  context->frame.acquire = acquire;
  context->frame.release = release;
  return status;
}

void pirc_close_scratch(pirc_context* context) {
  pirc_block* blocks = context->acquired.memory;
  while (context->acquired_count > 0) pirc_free(context, &blocks[--context->acquired_count]);
}

pirc_status pirc_set_workspace(pirc_context* context, void* memory, uint64_t bytes) {
  const pirc_status status = pirc_begin_call(context);
  if (status != PIRC_OK) return status;
  if ((uintptr_t)memory % PIRC_WORKSPACE_ALIGNMENT != 0) {
    return PIRC_FAIL(context, PIRC_INVALID_ARGUMENT, "a workspace must be aligned to %d bytes",
                     PIRC_WORKSPACE_ALIGNMENT);
  }
  if (memory != NULL) pirc_free(context, &context->own_workspace);
  context->lent_workspace = (pirc_block){memory, memory != NULL ? bytes : 0};
  return PIRC_OK;
}

void pirc_release_memory(pirc_context* context) {
  if (context == NULL || context->creation != PIRC_OK) return;
  pirc_free(context, &context->own_workspace);
  pirc_free(context, &context->acquired);
  for (int64_t i = 0; i < context->model->output_count; ++i) {
    pirc_free(context, &context->held_outputs[i]);
  }
}
