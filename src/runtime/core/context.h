/* A context's state, which the files of the core share. Each declares its functions in a header of
 * its own, and ../parts.cmake lists the files so that each uses only those before it. */
#ifndef PIRC_CONTEXT_H
#define PIRC_CONTEXT_H

#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "../abi/model.h"
#include "../abi/weights.h"
#include "../os/os.h"
#include "device.h"
#include "observer.h"
#include "part.h"
#include "pool.h"
#include "process.h"

enum { PIRC_IDLE, PIRC_RUNNING, PIRC_CANCELLING };

/* What `fork` has left of a context, in the child. */
typedef enum {
  PIRC_INTACT,
  PIRC_DISCONNECTED, /* its GPU or connections are the parent's, but its memory is sound */
  PIRC_INTERRUPTED   /* another thread was running it */
} pirc_inheritance;

/* Scratch memory outside the workspace. Only a borrowed buffer is kept, as a spare, after use. */
typedef struct pirc_buffer {
  pirc_block block;
  enum { PIRC_ACQUIRED, PIRC_BORROWED, PIRC_SPARE } state;
  bool is_held; /* by a slot, so that it outlasts the run */
} pirc_buffer;

typedef enum {
  PIRC_SLOT_INITIAL, /* its value is still only among the weights, or is zeros */
  PIRC_SLOT_FULL,
  PIRC_SLOT_LOST
} pirc_slot_status;

typedef struct pirc_open_slot {
  pirc_slot_status status;
  bool is_new; /* the run in progress has made its zeros, for the sizes of its own inputs */
  /* What the run in progress has written. */
  bool has_next;
  void* next;
  int64_t next_shape[PIRC_MAX_RANK];
} pirc_open_slot;

typedef struct pirc_state {
  pirc_block tables; /* holds the three arrays */
  size_t count;
  pirc_tensor* values;
  pirc_open_slot* slots;
  int64_t* capacities;
  bool is_unconfirmed; /* it comes from a run that the GPU has not been seen to finish */
} pirc_state;

typedef struct pirc_generator {
  pirc_block memory;
  uint64_t seed;
  bool is_chosen; /* by the caller, and not by the system */
  bool is_started;
} pirc_generator;

typedef struct pirc_open_part {
  const pirc_part* part;
  pirc_block state;
  pirc_part_traits traits;
} pirc_open_part;

/* Of a model that calls out. */
typedef struct pirc_calls {
  pirc_host host;
  pirc_block tables; /* holds the two arrays */
  pirc_tensor* tensors;
  pirc_open_part* parts;
  size_t part_count;
  pirc_block staged; /* the host's copies of a GPU's tensors */
} pirc_calls;

struct pirc_context {
  pirc_frame frame; /* first, so that a frame leads to its context */
  const pirc_model* model;
  const pirc_variant* variant;
  pirc_options options;
  pirc_status creation; /* unless PIRC_OK, every call returns it */
  atomic_int activity;
  pirc_origin origin;
  pirc_inheritance inheritance;
  pirc_pool* pool;           /* NULL in a child, until its first run */
  pirc_block thread_scratch; /* the kernels' */
  struct pirc_held_weights* held_weights;

  /* Of a GPU model. */
  const pirc_backend* backend;
  pirc_device* device;
  pirc_block device_weights;
  pirc_block device_scratch;

  pirc_calls calls;
  pirc_state state;
  pirc_generator generator;

  /* Arrays as long as the model needs, all in `tables`. */
  pirc_block tables;
  int64_t* symbols;
  int64_t* output_shapes;
  void** input_data;
  void** output_data;
  pirc_block* held_outputs;
  /* These three are on the GPU. */
  pirc_block* held_device_outputs;
  pirc_block* staged_outputs;
  pirc_block* staged_inputs;

  pirc_block own_workspace;
  pirc_block lent_workspace;
  pirc_block buffers; /* an array of `pirc_buffer` */
  size_t buffer_count;
  uint64_t buffer_bytes;

  /* Of the run in progress. */
  uint64_t callers_mode;  /* see os/cpu.h */
  uint64_t charged_bytes; /* the workspace, and all else but `buffers` that the limit caps */
  pirc_tensor* outputs;
  int64_t undersized_output; /* the first that outgrew the caller's buffer, or -1 */

  pirc_observer observer;
  void* observer_user;

  size_t message_length;
  char message[2048];
};

#endif
