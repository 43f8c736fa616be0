/* The contents of the slots: their first values, and the calls that read and set them. */
#ifndef PIRC_STATE_H
#define PIRC_STATE_H

#include "context.h"

#pragma GCC visibility push(hidden)

pirc_status pirc_check_not_lost(pirc_context* context, size_t index);
/* Before a run, and after its plan: gives every slot a value, unless one is lost. */
pirc_status pirc_prepare_state(pirc_context* context);
/* Fails if the application is making a CUDA graph of a run that moves some state. */
pirc_status pirc_check_replayable(pirc_context* context);

#pragma GCC visibility pop

#endif
