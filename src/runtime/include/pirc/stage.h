/* Makes a model the receiving stage of a pipeline: each message that another stage's send_and_recv
 * sends becomes one run. Link with -lpirc_runtime; libzmq.so.5 is loaded when a stage is created.
 *
 * This ABI only grows, as that of <pirc/runtime.h> does. */
#ifndef PIRC_STAGE_H
#define PIRC_STAGE_H

#include <pirc/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pirc_stage pirc_stage;

/* One message and its run. All of it lasts until the callback returns. */
typedef struct pirc_stage_result {
  int64_t trainer_id; /* the attribute of the op that sent it */
  uint64_t sequence;  /* how many messages the sending context had tried before it */
  const pirc_tensor* inputs;
  size_t input_count;
  const pirc_tensor* outputs;
  size_t output_count;
} pirc_stage_result;

/* When a stage confirms a message. */
enum {
  PIRC_CONFIRM_DEFAULT = 0,  /* as PIRC_CONFIRM_FINISHED */
  PIRC_CONFIRM_FINISHED = 1, /* after `on_result`, and after later stages have confirmed theirs */
  PIRC_CONFIRM_RECEIVED = 2  /* once it fits the model; its sender never learns of a failure */
};

/* Set `struct_size` to the size of this, and `message_name`. Zero is the default of the rest. */
typedef struct pirc_stage_options {
  uint32_t struct_size;
  int32_t confirm;
  const char* message_name; /* messages of any other name are refused */
  /* "HOST:PORT", or "PORT" on loopback; port 0 is any free one. The default is "127.0.0.1:6164". */
  const char* listen;
  /* 64 hex digits, which the senders must have as their `stage_key`. It encrypts the messages, and
   * keeps out all others. Any address but loopback needs one. */
  const char* key;
  uint64_t max_message_bytes; /* 64 MiB by default */
  int64_t max_queue_length;   /* the messages that may wait, for each sender; 4 by default */
  /* Called after each run. Returns NULL, or else why it could not use the result. */
  const char* (*on_result)(void* user, const pirc_stage_result* result);
  /* Called for each message that is refused, or that fails here or in a later stage. */
  void (*on_failure)(void* user, const char* reason);
  void* user;
} pirc_stage_options;

/* Starts to listen. The stage uses `context`, which must outlast it, only within pirc_stage_serve.
 * On failure `*stage` is either NULL or good only for pirc_stage_error and pirc_stage_destroy; both
 * take NULL too. After `fork`, the child may only destroy the stage. */
pirc_status pirc_stage_create(pirc_context* context, const pirc_stage_options* options,
                              pirc_stage** stage);
void pirc_stage_destroy(pirc_stage* stage);

/* Why pirc_stage_create or pirc_stage_serve failed. */
const char* pirc_stage_error(const pirc_stage* stage);
/* "HOST:PORT", with the port that it got. */
const char* pirc_stage_endpoint(const pirc_stage* stage);

/* Runs messages, one at a time and on this thread, until pirc_stage_stop. No message ends it. */
pirc_status pirc_stage_serve(pirc_stage* stage);
/* Makes pirc_stage_serve return after the messages in hand; if it is not running, the next call
 * returns at once. It may be called from a callback, another thread or a signal handler. */
void pirc_stage_stop(pirc_stage* stage);

#ifdef __cplusplus
}
#endif

#endif
