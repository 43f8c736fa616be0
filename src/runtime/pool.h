/* Divides each launch among threads. */
#ifndef PIRC_POOL_H
#define PIRC_POOL_H

#include "model.h"

#pragma GCC visibility push(hidden)

typedef struct pirc_pool pirc_pool;

size_t pirc_pool_bytes(int threads);
/* `pool` is `pirc_pool_bytes(threads)` of memory, aligned to PIRC_CACHE_BLOCK. Starts no thread if
 * `outside` is set. Returns 0 or an errno value; either way, `pirc_pool_stop` must follow. */
int pirc_pool_start(pirc_pool* pool, int threads, pirc_thread_pool outside);
void pirc_pool_stop(pirc_pool* pool);

/* Returns when every task is done, with the status of a call that failed, if any did. */
pirc_status pirc_pool_run(pirc_pool* pool, const pirc_launch* launch);

#pragma GCC visibility pop

#endif
