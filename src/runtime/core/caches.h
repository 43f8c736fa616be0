/* Tensors that grow along one axis, into spare capacity at the end of each row. */
#ifndef PIRC_CACHES_H
#define PIRC_CACHES_H

#include "context.h"

#pragma GCC visibility push(hidden)

/* The frame's `grow`. */
pirc_status pirc_grow_cache(pirc_frame* frame, int64_t slot, void** memory, int64_t rows,
                            int64_t step_bytes, int64_t used, int64_t capacity, int64_t larger);
/* Copies a slot's value, without the spare capacity, into a tensor that has its shape. */
pirc_status pirc_copy_cache_out(pirc_context* context, const pirc_tensor* to, size_t slot);

#pragma GCC visibility pop

#endif
