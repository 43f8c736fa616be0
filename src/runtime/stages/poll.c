/* pirc_poll_stages, which is in the core because the part that answers may be another library's. */
#include "../context.h"

int64_t pirc_poll_stages(pirc_context* context, int64_t timeout_ms) {
  if (pirc_begin_call(context) != PIRC_OK) return 0;
  for (size_t i = 0; i < context->calls.part_count; ++i) {
    const pirc_open_part* it = &context->calls.parts[i];
    if (it->traits.poll != NULL) return it->traits.poll(it->state.memory, timeout_ms);
  }
  return 0;
}
