/* A sender's connection to one stage. It never sends a message twice, and it reports each one that
 * the stage has not confirmed. */
#ifndef PIRC_STAGE_LINK_H
#define PIRC_STAGE_LINK_H

#include "stage_transport.h"

#pragma GCC visibility push(hidden)

/* Starts as zeros but for the first three. It connects when it first has something to send. */
typedef struct pirc_link {
  pirc_transport* transport;
  const pirc_host* host;
  pirc_address address;

  void* socket;
  void* monitor; /* becomes readable when the connection breaks */
  uint64_t connection_count;
  uint64_t max_request_bytes;
  bool has_delivered; /* to this `instance`, with no break reported since */
  uint64_t instance;
} pirc_link;

typedef struct pirc_parcel {
  pirc_wire_request request;
  size_t variable_count;
  const char* const* names;
  const pirc_tensor* tensors;
} pirc_parcel;

/* Words a failure in the transport's `problem`. The link can be used again after any. */
pirc_status pirc_link_send(pirc_link* link, const pirc_parcel* parcel);
void pirc_link_close(pirc_link* link);

#pragma GCC visibility pop

#endif
