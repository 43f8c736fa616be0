/* The part of ZeroMQ 4.3 that stages call, so that the runtime builds without its header.
 * tests/runtime/zmq_interface_test.cpp holds every line against that. */
#ifndef PIRC_STAGE_ZMQ_H
#define PIRC_STAGE_ZMQ_H

#include <stddef.h>
#include <stdint.h>

typedef struct pirc_zmq_frame {
  uint64_t opaque[8];
} pirc_zmq_frame;

typedef struct pirc_zmq_poll_item {
  void* socket;
  int file;
  short events;
  short ready;
} pirc_zmq_poll_item;

/* X(result, name, parameters...) */
#define PIRC_ZMQ_FUNCTIONS(X)                                                      \
  X(const char*, zmq_strerror, int error)                                          \
  X(void*, zmq_ctx_new, void)                                                      \
  X(int, zmq_ctx_term, void* context)                                              \
  X(void*, zmq_socket, void* context, int type)                                    \
  X(int, zmq_close, void* socket)                                                  \
  X(int, zmq_setsockopt, void* socket, int option, const void* value, size_t size) \
  X(int, zmq_getsockopt, void* socket, int option, void* value, size_t* size)      \
  X(int, zmq_socket_monitor, void* socket, const char* address, int events)        \
  X(int, zmq_bind, void* socket, const char* address)                              \
  X(int, zmq_connect, void* socket, const char* address)                           \
  X(int, zmq_poll, pirc_zmq_poll_item* items, int count, long milliseconds)        \
  X(int, zmq_send, void* socket, const void* data, size_t size, int flags)         \
  X(int, zmq_recv, void* socket, void* data, size_t room, int flags)               \
  X(int, zmq_msg_init, pirc_zmq_frame* frame)                                      \
  X(int, zmq_msg_init_size, pirc_zmq_frame* frame, size_t size)                    \
  X(int, zmq_msg_close, pirc_zmq_frame* frame)                                     \
  X(void*, zmq_msg_data, pirc_zmq_frame* frame)                                    \
  X(size_t, zmq_msg_size, const pirc_zmq_frame* frame)                             \
  X(int, zmq_msg_more, const pirc_zmq_frame* frame)                                \
  X(int, zmq_msg_send, pirc_zmq_frame* frame, void* socket, int flags)             \
  X(int, zmq_msg_recv, pirc_zmq_frame* frame, void* socket, int flags)             \
  X(char*, zmq_z85_encode, char* text, const uint8_t* data, size_t size)           \
  X(uint8_t*, zmq_z85_decode, uint8_t* data, const char* text)                     \
  X(int, zmq_curve_public, char* public_text, const char* secret_text)

#define PIRC_ZMQ_CONSTANTS(X) \
  X(ZMQ_PAIR, 0)              \
  X(ZMQ_REP, 4)               \
  X(ZMQ_DEALER, 5)            \
  X(ZMQ_ROUTER, 6)            \
  X(ZMQ_LINGER, 17)           \
  X(ZMQ_MAXMSGSIZE, 22)       \
  X(ZMQ_RCVHWM, 24)           \
  X(ZMQ_LAST_ENDPOINT, 32)    \
  X(ZMQ_ROUTER_MANDATORY, 33) \
  X(ZMQ_IPV6, 42)             \
  X(ZMQ_CURVE_SERVER, 47)     \
  X(ZMQ_CURVE_PUBLICKEY, 48)  \
  X(ZMQ_CURVE_SECRETKEY, 49)  \
  X(ZMQ_CURVE_SERVERKEY, 50)  \
  X(ZMQ_ZAP_DOMAIN, 55)       \
  X(ZMQ_HANDSHAKE_IVL, 66)    \
  X(ZMQ_DONTWAIT, 1)          \
  X(ZMQ_SNDMORE, 2)           \
  X(ZMQ_POLLIN, 1)            \
  X(ZMQ_EVENT_DISCONNECTED, 0x200)

#define PIRC_ZMQ_CONSTANT(name, value) PIRC_##name = (value),
enum { PIRC_ZMQ_CONSTANTS(PIRC_ZMQ_CONSTANT) };

#endif
