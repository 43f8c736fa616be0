/* Tells a context of a distributed model which rank it is, and how to reach the others.
 *
 * Under mpirun or Paddle's launcher none of this is needed, though a GPU model still needs its
 * `device_index`. Creating such a context waits for all other ranks to create theirs. */
#ifndef PIRC_WORLD_H
#define PIRC_WORLD_H

#include <pirc/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PIRC_MAX_TEAM 64

typedef struct pirc_ring {
  int64_t id;
  int64_t size;
  const int64_t* ranks; /* in the order of their positions in the ring */
} pirc_ring;

/* Where the contexts of one process meet, each on its own GPU and being created by its own thread.
 * Start from all zeros. It serves once, and must last until they have all been created. */
typedef struct pirc_team {
  uint64_t opaque[128];
} pirc_team;

/* Start from PIRC_WORLD_INIT. Zero is the default of every field, and more may be added at the end.
 * It is read only while the context is being created. */
typedef struct pirc_world {
  uint32_t struct_size;
  /* If `size` is 0, the two come from the communicator, or from the `devices` of the model's
   * c_comm_init_all, or from the launcher. */
  int32_t rank;
  int32_t size;
  int32_t reserved;

  /* At most one of these three ways to the other ranks. */
  /* The application's MPI_Comm, or for a GPU model its ncclComm_t. The context makes its own from
   * it, and neither keeps nor aborts it. */
  void* communicator;
  /* For a GPU model: the other ranks are in this process. */
  pirc_team* team;
  /* For a GPU model: "HOST:PORT", where rank 0 listens until the others have NCCL's id. */
  const char* address;

  /* These replace the model's rings of the same ids. */
  int64_t ring_count;
  const pirc_ring* rings;
} pirc_world;

#ifdef __cplusplus
#define PIRC_WORLD_INIT                     \
  ([] {                                     \
    pirc_world defaults{};                  \
    defaults.struct_size = sizeof defaults; \
    return defaults;                        \
  }())
#else
#define PIRC_WORLD_INIT {.struct_size = sizeof(pirc_world)}
#endif

#ifdef __cplusplus
}
#endif

#endif
