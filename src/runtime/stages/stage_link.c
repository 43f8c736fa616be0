#include "stage_link.h"

#include <errno.h>
#include <stdio.h>

#define STAGE "the stage at %s "
#define FAIL(link, status, format, ...)                                                      \
  pirc_transport_fail((link)->transport, status, format, pirc_endpoint_of(&(link)->address), \
                      ##__VA_ARGS__)

/* How far a message has come, which decides what a failure means. */
typedef enum { CONNECTING, SENT, STARTED } progress;

typedef struct attempt {
  int64_t deadline;
  progress reached;
} attempt;

void pirc_link_close(pirc_link* link) {
  const pirc_zmq* zmq = &link->transport->zmq;
  if (link->socket != NULL) {
    /* First, since ZeroMQ's thread would block on an event that has no reader. */
    zmq->zmq_socket_monitor(link->socket, NULL, 0);
    zmq->zmq_close(link->socket);
  }
  if (link->monitor != NULL) zmq->zmq_close(link->monitor);
  link->socket = link->monitor = NULL;
}

/* With the socket goes all that it holds, so nothing is sent late and no late reply is read. */
static pirc_status give_up(pirc_link* link, pirc_status status) {
  pirc_link_close(link);
  link->has_delivered = false;
  return status;
}

static pirc_status open_sockets(pirc_link* link) {
  pirc_transport* transport = link->transport;
  const pirc_zmq* zmq = &transport->zmq;
  char events[64];
  snprintf(events, sizeof events, "inproc://%p-%" PRIu64, (void*)link, link->connection_count++);
  void* socket = link->socket = zmq->zmq_socket(transport->context, PIRC_ZMQ_DEALER);
  link->monitor = zmq->zmq_socket(transport->context, PIRC_ZMQ_PAIR);
  const bool is_open = socket != NULL && link->monitor != NULL &&
                       pirc_transport_set(transport, socket, PIRC_ZMQ_LINGER, 0) &&
                       pirc_transport_set(transport, socket, PIRC_ZMQ_HANDSHAKE_IVL, 0) &&
                       pirc_transport_prepare(transport, socket, PIRC_TO_CONNECT, &link->address,
                                              PIRC_MAX_REPLY_BYTES) &&
                       zmq->zmq_socket_monitor(socket, events, PIRC_ZMQ_EVENT_DISCONNECTED) == 0 &&
                       zmq->zmq_connect(link->monitor, events) == 0 &&
                       zmq->zmq_connect(socket, link->address.url) == 0;
  return is_open ? PIRC_OK : pirc_transport_cannot(transport, "connect to", &link->address);
}

static size_t encode(char* to, const pirc_parcel* parcel) {
  return pirc_wire_encode_request(to, &parcel->request, parcel->variable_count, parcel->names,
                                  parcel->tensors);
}

/* The socket holds nothing else, so this never waits. */
static pirc_status post(pirc_link* link, const pirc_parcel* parcel) {
  const pirc_zmq* zmq = &link->transport->zmq;
  pirc_zmq_frame frame;
  if (zmq->zmq_msg_init_size(&frame, encode(NULL, parcel)) != 0) {
    return FAIL(link, PIRC_OUT_OF_MEMORY, "cannot allocate a message for %s");
  }
  encode(zmq->zmq_msg_data(&frame), parcel);
  while (zmq->zmq_msg_send(&frame, link->socket, PIRC_ZMQ_DONTWAIT) < 0) {
    if (errno == EINTR) continue;
    const pirc_status status = pirc_transport_cannot(link->transport, "send to", &link->address);
    zmq->zmq_msg_close(&frame);
    return status;
  }
  return PIRC_OK;
}

static bool is_readable(const pirc_link* link, void* socket) {
  pirc_zmq_poll_item item = {.socket = socket, .events = PIRC_ZMQ_POLLIN};
  return link->transport->zmq.zmq_poll(&item, 1, 0) > 0;
}

static pirc_status broke(pirc_link* link, progress reached) {
  if (reached == CONNECTING) {
    return FAIL(link, PIRC_PEER_ERROR,
                "%s closed the connection at once: it is not a stage, is ending, or %s",
                link->transport->has_key ? "does not have this key" : "needs a key");
  }
  return FAIL(link, PIRC_PEER_ERROR, STAGE "went away %s",
              reached == SENT ? "before it confirmed the message" : "while it ran the message");
}

static pirc_status timed_out(pirc_link* link, const attempt* tried) {
  const double seconds = (double)link->host->options->timeout_ms / 1000;
  if (tried->reached == CONNECTING) {
    return FAIL(link, PIRC_TIMED_OUT,
                "no stage answered at %s within %g s, so the message was not sent", seconds);
  }
  return FAIL(link, PIRC_TIMED_OUT, STAGE "did not %s the message within %g s",
              tried->reached == SENT ? "confirm" : "finish", seconds);
}

static pirc_status await_reply(pirc_link* link, const attempt* tried) {
  const pirc_host* host = link->host;
  for (;;) {
    /* In this order, since a stage that replies and ends has still replied. */
    const bool is_broken = is_readable(link, link->monitor);
    if (is_readable(link, link->socket)) return PIRC_OK;
    if (is_broken) return broke(link, tried->reached);
    if (host->is_cancelled(host->voice.context)) {
      return FAIL(link, PIRC_CANCELLED, "the run was cancelled as it waited for %s");
    }
    const int64_t left = tried->deadline - pirc_nanoseconds();
    if (left <= 0) return timed_out(link, tried);
    const int64_t milliseconds = left / 1000000 + 1;
    pirc_zmq_poll_item items[] = {{.socket = link->socket, .events = PIRC_ZMQ_POLLIN},
                                  {.socket = link->monitor, .events = PIRC_ZMQ_POLLIN}};
    const long slice =
        milliseconds < PIRC_POLL_MILLISECONDS ? milliseconds : PIRC_POLL_MILLISECONDS;
    if (link->transport->zmq.zmq_poll(items, 2, slice) < 0 && errno != EINTR) {
      return pirc_transport_cannot(link->transport, "wait for", &link->address);
    }
  }
}

/* Gives PIRC_OK for any reply that can be read, and words one that is a refusal or a failure. */
static pirc_status take_reply(pirc_link* link, const attempt* tried, pirc_wire_reply* reply) {
  pirc_status status = await_reply(link, tried);
  if (status != PIRC_OK) return status;
  const pirc_zmq* zmq = &link->transport->zmq;
  pirc_zmq_frame frame;
  zmq->zmq_msg_init(&frame);
  while (zmq->zmq_msg_recv(&frame, link->socket, PIRC_ZMQ_DONTWAIT) < 0 && errno == EINTR) continue;
  const char* problem =
      pirc_wire_decode_reply(pirc_transport_contents(link->transport, &frame), reply);
  if (problem != NULL) {
    status = FAIL(link, PIRC_PEER_ERROR, "the reply from %s is malformed: %s", problem);
  } else if (reply->outcome >= PIRC_WIRE_REFUSED) {
    char reason[PIRC_REASON_ROOM];
    FAIL(link, PIRC_PEER_ERROR, STAGE "%s the message: %s",
         reply->outcome == PIRC_WIRE_REFUSED ? "refused" : "failed to run",
         pirc_wire_printable(reason, sizeof reason, reply->reason));
  }
  zmq->zmq_msg_close(&frame);
  reply->reason = (pirc_bytes){0};
  return status;
}

/* A stage drops the connection on an oversized message, and cannot say why. So a probe asks for
 * the limit first. */
static pirc_status reach_stage(pirc_link* link, const attempt* tried) {
  pirc_link_close(link);
  pirc_wire_reply reply;
  pirc_status status = open_sockets(link);
  if (status == PIRC_OK) status = post(link, &(pirc_parcel){.request.is_probe = true});
  if (status == PIRC_OK) status = take_reply(link, tried, &reply);
  if (status != PIRC_OK) return status;
  if (reply.outcome >= PIRC_WIRE_REFUSED) return PIRC_PEER_ERROR;
  if (link->has_delivered && reply.instance != link->instance) {
    return FAIL(link, PIRC_PEER_ERROR,
                STAGE
                "was restarted, and may not have finished the last message that it "
                "confirmed; this one was not sent");
  }
  link->instance = reply.instance;
  link->max_request_bytes = reply.max_request_bytes;
  return PIRC_OK;
}

pirc_status pirc_link_send(pirc_link* link, const pirc_parcel* parcel) {
  attempt tried = {pirc_deadline(link->host), CONNECTING};
  const bool is_connected = link->socket != NULL && !is_readable(link, link->monitor);
  pirc_status status = is_connected ? PIRC_OK : reach_stage(link, &tried);
  if (status != PIRC_OK) return give_up(link, status);

  const size_t bytes = encode(NULL, parcel);
  if (bytes > link->max_request_bytes) {
    return FAIL(link, PIRC_PEER_ERROR,
                STAGE "takes messages of up to %" PRIu64 " bytes, but this one has %zu",
                link->max_request_bytes, bytes);
  }
  status = post(link, parcel);
  pirc_wire_reply reply = {.outcome = PIRC_WIRE_STARTED};
  for (tried.reached = SENT; status == PIRC_OK && reply.outcome == PIRC_WIRE_STARTED;
       tried.reached = STARTED) {
    status = take_reply(link, &tried, &reply);
  }
  if (status != PIRC_OK) return give_up(link, status);
  if (reply.outcome != PIRC_WIRE_CONFIRMED) return PIRC_PEER_ERROR;
  link->has_delivered = true;
  return PIRC_OK;
}
