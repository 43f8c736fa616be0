#include "stage_transport.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

pirc_status pirc_transport_fail(pirc_transport* transport, pirc_status status, const char* format,
                                ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(transport->problem, sizeof transport->problem, format, arguments);
  va_end(arguments);
  return status;
}

pirc_status pirc_transport_cannot(pirc_transport* transport, const char* verb,
                                  const pirc_address* address) {
  return pirc_transport_fail(transport, PIRC_SYSTEM_ERROR, "cannot %s %s: %s", verb,
                             pirc_endpoint_of(address), transport->zmq.zmq_strerror(errno));
}

static bool read_key(const char* text, uint8_t key[PIRC_KEY_BYTES]) {
  const size_t digits = 2 * (size_t)PIRC_KEY_BYTES;
  if (strspn(text, "0123456789abcdefABCDEF") != digits || text[digits] != '\0') return false;
  for (size_t i = 0; i < digits; ++i) {
    const int digit = text[i] <= '9' ? text[i] - '0' : (text[i] | 0x20) - 'a' + 10;
    key[i / 2] = (uint8_t)(key[i / 2] << 4 | digit);
  }
  return true;
}

static pirc_status set_key(pirc_transport* transport, const char* text) {
  uint8_t key[PIRC_KEY_BYTES] = {0};
  if (!read_key(text, key)) {
    return pirc_transport_fail(transport, PIRC_INVALID_ARGUMENT,
                               "the key must be 64 hex digits, as from 'openssl rand -hex 32'");
  }
  transport->zmq.zmq_z85_encode(transport->secret_key, key, sizeof key);
  if (transport->zmq.zmq_curve_public(transport->public_key, transport->secret_key) != 0) {
    return pirc_transport_fail(transport, PIRC_UNSUPPORTED,
                               "a key needs CURVE, which this libzmq.so.5 was built without");
  }
  transport->has_key = true;
  return PIRC_OK;
}

pirc_status pirc_transport_open(pirc_transport* transport, const char* key) {
  const char* problem =
      pirc_load_library("libzmq.so.5", PIRC_ZMQ_FUNCTIONS(PIRC_FUNCTION_NAME), &transport->zmq);
  if (problem != NULL) {
    return pirc_transport_fail(transport, PIRC_UNSUPPORTED,
                               "a pipeline needs ZeroMQ 4.3, which cannot be loaded: %s", problem);
  }
  transport->context = transport->zmq.zmq_ctx_new();
  if (transport->context == NULL) {
    return pirc_transport_fail(transport, PIRC_SYSTEM_ERROR, "cannot start ZeroMQ: %s",
                               transport->zmq.zmq_strerror(errno));
  }
  return key != NULL ? set_key(transport, key) : PIRC_OK;
}

void pirc_transport_close(pirc_transport* transport) {
  if (transport->context == NULL) return;
  while (transport->zmq.zmq_ctx_term(transport->context) != 0 && errno == EINTR) continue;
}

/* ZeroMQ gives meanings to other characters, such as ';'. */
static bool is_host(const char* host, pirc_address_use use) {
  const size_t length = strlen(host);
  if (host[0] == '[') {
    return host[length - 1] == ']' && strspn(host + 1, "0123456789abcdefABCDEF:.") == length - 2;
  }
  if (use == PIRC_TO_LISTEN && strcmp(host, "*") == 0) return true;
  return strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_") ==
         length;
}

static bool is_loopback(const char* host) {
  uint8_t parts[4];
  return strcmp(host, "[::1]") == 0 || (inet_pton(AF_INET, host, parts) == 1 && parts[0] == 127);
}

pirc_status pirc_transport_address(pirc_transport* transport, pirc_bytes endpoint,
                                   pirc_address_use use, pirc_address* address) {
  char text[sizeof address->url - sizeof "tcp://"];
  char parts[sizeof text];
  memcpy(parts, pirc_wire_printable(text, sizeof text, endpoint), sizeof text);
  const char* host = NULL;
  const int port = pirc_split_endpoint(parts, &host);
  if (endpoint.size >= sizeof text || port < (use == PIRC_TO_LISTEN ? 0 : 1) ||
      !is_host(host, use)) {
    return pirc_transport_fail(transport, PIRC_INVALID_ARGUMENT,
                               "the endpoint \"%s\" is not of the form HOST:PORT", text);
  }
  if (host[0] == '\0' || strcmp(host, "localhost") == 0) host = "127.0.0.1";
  if (!transport->has_key && !is_loopback(host)) {
    return pirc_transport_fail(transport, PIRC_INVALID_ARGUMENT,
                               "%s is not a loopback address, so %s it needs a key", text,
                               use == PIRC_TO_LISTEN ? "listening on" : "sending to");
  }
  snprintf(address->url, sizeof address->url, "tcp://%.258s:%hu", host, (unsigned short)port);
  return PIRC_OK;
}

bool pirc_transport_set(const pirc_transport* transport, void* socket, int option, int value) {
  return transport->zmq.zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

static bool set_text(const pirc_transport* transport, void* socket, int option, const char* text) {
  return transport->zmq.zmq_setsockopt(socket, option, text, strlen(text)) == 0;
}

/* All the stages of a pipeline have the same pair of keys. */
static bool give_key(const pirc_transport* transport, void* socket, pirc_address_use use) {
  if (!set_text(transport, socket, PIRC_ZMQ_CURVE_SECRETKEY, transport->secret_key)) return false;
  if (use == PIRC_TO_LISTEN) {
    return pirc_transport_set(transport, socket, PIRC_ZMQ_CURVE_SERVER, 1) &&
           set_text(transport, socket, PIRC_ZMQ_ZAP_DOMAIN, "pirc");
  }
  return set_text(transport, socket, PIRC_ZMQ_CURVE_PUBLICKEY, transport->public_key) &&
         set_text(transport, socket, PIRC_ZMQ_CURVE_SERVERKEY, transport->public_key);
}

bool pirc_transport_prepare(const pirc_transport* transport, void* socket, pirc_address_use use,
                            const pirc_address* address, int64_t max_frame_bytes) {
  return transport->zmq.zmq_setsockopt(socket, PIRC_ZMQ_MAXMSGSIZE, &max_frame_bytes,
                                       sizeof max_frame_bytes) == 0 &&
         pirc_transport_set(transport, socket, PIRC_ZMQ_IPV6,
                            pirc_endpoint_of(address)[0] == '[') &&
         (!transport->has_key || give_key(transport, socket, use));
}

pirc_bytes pirc_transport_contents(const pirc_transport* transport, pirc_zmq_frame* frame) {
  return (pirc_bytes){transport->zmq.zmq_msg_data(frame), transport->zmq.zmq_msg_size(frame)};
}
