/* A context's state, and the functions that share it. */
#ifndef PIRC_CONTEXT_H
#define PIRC_CONTEXT_H

#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "device.h"
#include "model.h"
#include "observer.h"
#include "part.h"
#include "pool.h"
#include "process.h"
#include "system.h"
#include "weights.h"

#pragma GCC visibility push(hidden)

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
} pirc_buffer;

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

  pirc_calls calls;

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
  uint64_t callers_mode; /* see cpu.h */
  uint64_t workspace_bytes;
  pirc_tensor* outputs;
  int64_t cramped_output; /* the first that outgrew the caller's buffer, or -1 */

  pirc_observer observer;
  void* observer_user;

  size_t message_length;
  char message[2048];
};

/* message.c */

void pirc_clear_message(pirc_context* context);
/* Each adds to the message. */
__attribute__((format(printf, 2, 3))) void pirc_say(pirc_context* context, const char* format, ...);
void pirc_say_shape(pirc_context* context, const int64_t* shape, int64_t rank);
void pirc_say_declared_shape(pirc_context* context, const pirc_tensor_info* info);
void pirc_explain_step(pirc_context* context, int64_t step, pirc_status status);
#define PIRC_FAIL(context, status, ...) (pirc_say(context, __VA_ARGS__), (status))

/* calls.c */

pirc_status pirc_open_calls(pirc_context* context);
void pirc_close_calls(pirc_context* context);
pirc_status pirc_call_out(pirc_context* context, const pirc_launch* launch);
/* Tells the parts how a run has ended. */
void pirc_end_calls(pirc_context* context, pirc_status status);
/* For what the runs but the latest `pending` have left unfinished. */
pirc_status pirc_await_calls(pirc_context* context, int64_t pending);
void pirc_release_calls_memory(pirc_context* context);
bool pirc_calls_survive_fork(const pirc_context* context);

/* context.c */

/* Starts a call on a context that may be NULL, or may never have been completed. */
pirc_status pirc_begin_call(pirc_context* context);
/* Brings `inheritance` up to date, and gives it. */
pirc_inheritance pirc_notice_fork(pirc_context* context);
pirc_status pirc_start_pool(pirc_context* context);

/* describe.c */

/* False if the type or shape is invalid, or the size leaves int64. */
bool pirc_measure(const pirc_tensor* tensor, uint64_t* bytes);

/* memory.c */

/* Makes `block` hold at least `bytes`, dropping its contents if it must grow. */
pirc_status pirc_reserve(pirc_context* context, pirc_block* block, uint64_t bytes, size_t alignment,
                         const char* purpose);
void pirc_free(pirc_context* context, pirc_block* block);
/* The same for memory that kernels use, which is the GPU's if they run there. */
pirc_status pirc_reserve_for_kernels(pirc_context* context, pirc_block* block, uint64_t bytes,
                                     size_t alignment, const char* purpose);
void pirc_free_for_kernels(pirc_context* context, pirc_block* block);
/* Sets the frame's workspace, and its functions for the memory outside that. */
pirc_status pirc_open_scratch(pirc_context* context, uint64_t workspace_bytes);
void pirc_close_scratch(pirc_context* context);

/* weights.c */

/* Gives the kernels the weights that follow this header. On failure they keep those they had. */
pirc_status pirc_use_weights(pirc_context* context, const pirc_packed_weights* weights);
void pirc_release_weights(pirc_context* context);

/* staging.c */

/* That the model can use a tensor where it is said to be, and that its data, if any, is there. */
pirc_status pirc_check_device(pirc_context* context, const char* noun, const char* name,
                              const pirc_tensor* tensor, bool has_data);
/* Each tells the kernels where a tensor is: in its place, or else in a copy on the GPU. */
pirc_status pirc_stage_input(pirc_context* context, const pirc_tensor* input, int64_t index);
pirc_status pirc_stage_output(pirc_context* context, const pirc_tensor* output, int64_t index);
/* The rest are for a GPU model. */
pirc_status pirc_deliver_outputs(pirc_context* context, const pirc_tensor* inputs);
pirc_status pirc_await_device(pirc_context* context);
pirc_status pirc_fetch(pirc_frame* frame, void* to, const void* from, int64_t bytes);

/* inputs.c */

/* Checks the inputs' types and sizes, and sets the symbols that they bind. */
pirc_status pirc_bind_inputs(pirc_context* context, const pirc_tensor* inputs);

typedef struct pirc_place {
  int64_t input; /* -1 if there is none */
  int64_t axis;
} pirc_place;
/* The first dimension of an input that binds `symbol`. */
pirc_place pirc_place_of(const pirc_model* model, int64_t symbol);
/* Says `dimension 2 (H) of input "x" is 100`. */
void pirc_say_dimension(pirc_context* context, pirc_place place, int64_t size);

/* rules.c */

/* The model's `plan`, for the context's symbols. */
int64_t pirc_plan(pirc_context* context, int64_t* workspace_bytes);
/* Says which sizes break the rule, and which would do. */
void pirc_explain_rule(pirc_context* context, int64_t rule);
/* For a rule that broke during a run, and so has no nearest sizes. */
void pirc_explain_data_rule(pirc_context* context, int64_t rule);

#pragma GCC visibility pop

#endif
