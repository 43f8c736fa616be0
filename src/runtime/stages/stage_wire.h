/* The messages of stage.proto, to and from bytes. Written out here, since a protobuf library would
 * be one more that every stage needs, and would copy the tensors. Nothing is allocated: what is
 * decoded points into the bytes, which may be anything. */
#ifndef PIRC_STAGE_WIRE_H
#define PIRC_STAGE_WIRE_H

#include <pirc/runtime.h>
#include <stdbool.h>
#include <string.h>

#pragma GCC visibility push(hidden)

#define PIRC_WIRE_VERSION 1
#define PIRC_WIRE_MAX_VARIABLES 4096

enum { PIRC_WIRE_CONFIRMED = 1, PIRC_WIRE_STARTED, PIRC_WIRE_REFUSED, PIRC_WIRE_FAILED };

typedef struct pirc_bytes {
  const char* data;
  size_t size;
} pirc_bytes;

static inline pirc_bytes pirc_bytes_of(const char* text) {
  const pirc_bytes bytes = {text, strlen(text)};
  return bytes;
}

static inline bool pirc_bytes_equal(pirc_bytes a, pirc_bytes b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

typedef struct pirc_wire_request {
  bool is_probe;
  pirc_bytes message_name;
  int64_t trainer_id;
  uint64_t sequence;
} pirc_wire_request;

typedef struct pirc_wire_reply {
  uint64_t outcome;
  pirc_bytes reason;
  uint64_t sequence;
  uint64_t max_request_bytes;
  uint64_t instance;
} pirc_wire_reply;

/* Each gives the size of the message, and writes it unless `to` is NULL. */
size_t pirc_wire_encode_request(char* to, const pirc_wire_request* request, size_t variable_count,
                                const char* const* names, const pirc_tensor* tensors);
size_t pirc_wire_encode_reply(char* to, const pirc_wire_reply* reply);

/* Each checks all of the message, and gives NULL or else what is wrong with it. */
const char* pirc_wire_decode_request(pirc_bytes message, pirc_wire_request* request);
const char* pirc_wire_decode_reply(pirc_bytes message, pirc_wire_reply* reply);

/* Takes the next variable, if there is one, from the rest of a request that has been decoded. */
bool pirc_wire_next_variable(pirc_bytes* rest, pirc_bytes* name, pirc_tensor* tensor);

/* Copies as much of a peer's text as fits, with '?' for each control character. Returns `to`. */
const char* pirc_wire_printable(char* to, size_t room, pirc_bytes text);

#pragma GCC visibility pop

#endif
