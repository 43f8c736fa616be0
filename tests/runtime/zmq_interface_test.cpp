// The runtime declares for itself what it calls of ZeroMQ. This file compiles only if all of that
// agrees with ZeroMQ's header.
#include "runtime/stages/stage_zmq.h"
// The constants above must not be macros yet.
#include <zmq.h>

#include <type_traits>

namespace {

static_assert(sizeof(pirc_zmq_frame) == sizeof(zmq_msg_t));
static_assert(alignof(pirc_zmq_frame) >= alignof(zmq_msg_t));
static_assert(sizeof(pirc_zmq_poll_item) == sizeof(zmq_pollitem_t));
static_assert(offsetof(pirc_zmq_poll_item, events) == offsetof(zmq_pollitem_t, events));
static_assert(offsetof(pirc_zmq_poll_item, ready) == offsetof(zmq_pollitem_t, revents));

#define CHECK_ZMQ_CONSTANT(name, value) static_assert((name) == (value));
PIRC_ZMQ_CONSTANTS(CHECK_ZMQ_CONSTANT)

namespace with_their_structs {
using pirc_zmq_frame = zmq_msg_t;
using pirc_zmq_poll_item = zmq_pollitem_t;
#define CHECK_ZMQ_FUNCTION(result, name, ...) \
  static_assert(std::is_same_v<result(__VA_ARGS__), decltype(name)>);
PIRC_ZMQ_FUNCTIONS(CHECK_ZMQ_FUNCTION)
}  // namespace with_their_structs

}  // namespace
