/* Which buffer holds each value that a model keeps from run to run.
 *
 * A slot holds one of the context's buffers. A run either computes the next value beside it, and
 * the slot changes only if the run succeeds; or claims it, to update it in place, and a failure
 * then loses the value; or appends to it in its spare capacity, which counts only if the run
 * succeeds. */
#ifndef PIRC_SLOTS_H
#define PIRC_SLOTS_H

#include "context.h"

#pragma GCC visibility push(hidden)

pirc_status pirc_open_state(pirc_context* context);
/* Makes `memory`, which is held already and has no spare capacity, the slot's value. */
void pirc_fill_slot(pirc_context* context, size_t index, void* memory, const int64_t* shape);
void pirc_empty_slot(pirc_context* context, size_t index, pirc_slot_status status);
/* Drops every slot's value. */
void pirc_empty_state(pirc_context* context, pirc_slot_status status);
/* After a run: keeps what it has written if it has succeeded, and else drops that. */
void pirc_end_state(pirc_context* context, pirc_status status);

#pragma GCC visibility pop

#endif
