#include "stage_wire.h"

#define TEXT_OF(macro) QUOTED(macro)
#define QUOTED(text) #text

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
#define TAG(number, wire_type) ((number) << 3 | (wire_type))

enum {
  VERSION = TAG(1, VARINT),

  VARIABLE_NAME = TAG(1, DELIMITED),
  VARIABLE_DTYPE = TAG(2, VARINT),
  VARIABLE_SIZE = TAG(3, VARINT),
  VARIABLE_PACKED_SIZES = TAG(3, DELIMITED),
  VARIABLE_DATA = TAG(4, DELIMITED),

  REQUEST_IS_PROBE = TAG(2, VARINT),
  REQUEST_MESSAGE_NAME = TAG(3, DELIMITED),
  REQUEST_TRAINER_ID = TAG(4, VARINT),
  REQUEST_SEQUENCE = TAG(5, VARINT),
  REQUEST_VARIABLE = TAG(6, DELIMITED),

  REPLY_OUTCOME = TAG(2, VARINT),
  REPLY_REASON = TAG(3, DELIMITED),
  REPLY_SEQUENCE = TAG(4, VARINT),
  REPLY_MAX_REQUEST_BYTES = TAG(5, VARINT),
  REPLY_INSTANCE = TAG(6, VARINT),
};

/* With no `start`, it only counts. */
typedef struct writer {
  char* start;
  size_t size;
} writer;

static void put_varint(writer* out, uint64_t value) {
  do {
    if (out->start != NULL) out->start[out->size] = (char)(value | (value > 0x7f ? 0x80 : 0));
    ++out->size;
    value >>= 7;
  } while (value != 0);
}

static void put_number(writer* out, uint64_t tag, uint64_t value) {
  put_varint(out, tag);
  put_varint(out, value);
}

static void put_bytes(writer* out, uint64_t tag, pirc_bytes bytes) {
  put_number(out, tag, bytes.size);
  if (out->start != NULL && bytes.size != 0) memcpy(out->start + out->size, bytes.data, bytes.size);
  out->size += bytes.size;
}

static void put_variable(writer* out, const char* name, const pirc_tensor* tensor) {
  put_bytes(out, VARIABLE_NAME, pirc_bytes_of(name));
  put_number(out, VARIABLE_DTYPE, tensor->dtype);
  for (int32_t axis = 0; axis < tensor->rank; ++axis) {
    put_number(out, VARIABLE_SIZE, tensor->shape[axis]);
  }
  put_bytes(out, VARIABLE_DATA, (pirc_bytes){tensor->data, pirc_tensor_bytes(tensor)});
}

size_t pirc_wire_encode_request(char* to, const pirc_wire_request* request, size_t variable_count,
                                const char* const* names, const pirc_tensor* tensors) {
  writer out = {to, 0};
  put_number(&out, VERSION, PIRC_WIRE_VERSION);
  put_number(&out, REQUEST_IS_PROBE, request->is_probe);
  put_bytes(&out, REQUEST_MESSAGE_NAME, request->message_name);
  put_number(&out, REQUEST_TRAINER_ID, request->trainer_id);
  put_number(&out, REQUEST_SEQUENCE, request->sequence);
  for (size_t i = 0; i < variable_count; ++i) {
    writer counter = {0};
    put_variable(&counter, names[i], &tensors[i]);
    put_number(&out, REQUEST_VARIABLE, counter.size);
    put_variable(&out, names[i], &tensors[i]);
  }
  return out.size;
}

size_t pirc_wire_encode_reply(char* to, const pirc_wire_reply* reply) {
  writer out = {to, 0};
  put_number(&out, VERSION, PIRC_WIRE_VERSION);
  put_number(&out, REPLY_OUTCOME, reply->outcome);
  put_bytes(&out, REPLY_REASON, reply->reason);
  put_number(&out, REPLY_SEQUENCE, reply->sequence);
  put_number(&out, REPLY_MAX_REQUEST_BYTES, reply->max_request_bytes);
  put_number(&out, REPLY_INSTANCE, reply->instance);
  return out.size;
}

typedef struct field {
  uint64_t tag;
  uint64_t number;
  pirc_bytes bytes;
} field;

static const char not_protobuf[] = "it is cut short, or is not protobuf";

static bool take_bytes(pirc_bytes* rest, uint64_t size, pirc_bytes* taken) {
  if (size > rest->size) return false;
  *taken = (pirc_bytes){rest->data, size};
  *rest = (pirc_bytes){rest->data + size, rest->size - size};
  return true;
}

static bool take_varint(pirc_bytes* rest, uint64_t* value) {
  *value = 0;
  pirc_bytes byte;
  for (int shift = 0; shift < 64 && take_bytes(rest, 1, &byte); shift += 7) {
    *value |= (uint64_t)(*byte.data & 0x7f) << shift;
    if ((*byte.data & 0x80) == 0) return true;
  }
  return false;
}

static bool take_field(pirc_bytes* rest, field* taken) {
  *taken = (field){0};
  if (!take_varint(rest, &taken->tag) || taken->tag < TAG(1, VARINT)) return false;
  switch (taken->tag & 7) {
    case VARINT: return take_varint(rest, &taken->number);
    case FIXED64: return take_bytes(rest, 8, &taken->bytes);
    case FIXED32: return take_bytes(rest, 4, &taken->bytes);
    case DELIMITED:
      return take_varint(rest, &taken->number) && take_bytes(rest, taken->number, &taken->bytes);
    default: return false;
  }
}

/* Comes first, since the fields of a later version may mean something else. */
static const char* check_version(pirc_bytes rest) {
  uint64_t version = 0;
  for (field next; rest.size != 0;) {
    if (!take_field(&rest, &next)) return not_protobuf;
    if (next.tag == VERSION) version = next.number;
  }
  if (version == 0) return "it states no version";
  if (version == PIRC_WIRE_VERSION) return NULL;
  return "its version is newer than " TEXT_OF(PIRC_WIRE_VERSION) ", the last that this pirc reads";
}

static const char* add_axis(pirc_tensor* tensor, uint64_t size) {
  if (tensor->rank == PIRC_MAX_RANK) return "a variable's rank is over " TEXT_OF(PIRC_MAX_RANK);
  if (size > INT64_MAX) return "a variable has a negative size";
  tensor->shape[tensor->rank++] = (int64_t)size;
  return NULL;
}

static const char* add_packed_axes(pirc_tensor* tensor, pirc_bytes rest) {
  const char* problem = NULL;
  for (uint64_t size; rest.size != 0 && problem == NULL;) {
    problem = take_varint(&rest, &size) ? add_axis(tensor, size) : not_protobuf;
  }
  return problem;
}

static bool is_empty(const pirc_tensor* tensor) {
  for (int32_t axis = 0; axis < tensor->rank; ++axis) {
    if (tensor->shape[axis] == 0) return true;
  }
  return false;
}

static const char* check_contents(const pirc_tensor* tensor) {
  if (pirc_tensor_bytes(&(pirc_tensor){.dtype = tensor->dtype}) == 0) {
    return "a variable has an unknown type";
  }
  const uint64_t needed = pirc_tensor_bytes(tensor);
  if (tensor->bytes != needed || (needed == 0 && !is_empty(tensor))) {
    return "the length of a variable's data does not fit its type and shape";
  }
  const unsigned char* truths = tensor->data;
  for (uint64_t i = 0; tensor->dtype == PIRC_BOOL && i < needed; ++i) {
    if (truths[i] > 1) return "a bool is neither 0 nor 1";
  }
  return NULL;
}

static const char* decode_variable(pirc_bytes rest, pirc_bytes* name, pirc_tensor* tensor) {
  *name = (pirc_bytes){0};
  *tensor = (pirc_tensor){0};
  const char* problem = NULL;
  for (field next; rest.size != 0 && problem == NULL;) {
    if (!take_field(&rest, &next)) return not_protobuf;
    switch (next.tag) {
      case VARIABLE_NAME: *name = next.bytes; break;
      case VARIABLE_DTYPE: tensor->dtype = (pirc_dtype)next.number; break;
      case VARIABLE_SIZE: problem = add_axis(tensor, next.number); break;
      case VARIABLE_PACKED_SIZES: problem = add_packed_axes(tensor, next.bytes); break;
      case VARIABLE_DATA:
        tensor->data = (void*)next.bytes.data;
        tensor->bytes = next.bytes.size;
        break;
      default: break;
    }
  }
  return problem;
}

static const char* check_variable(pirc_bytes variable, size_t count) {
  if (count > PIRC_WIRE_MAX_VARIABLES) {
    return "it has more than " TEXT_OF(PIRC_WIRE_MAX_VARIABLES) " variables";
  }
  pirc_bytes name;
  pirc_tensor tensor;
  const char* problem = decode_variable(variable, &name, &tensor);
  return problem != NULL ? problem : check_contents(&tensor);
}

const char* pirc_wire_decode_request(pirc_bytes message, pirc_wire_request* request) {
  *request = (pirc_wire_request){0};
  const char* problem = check_version(message);
  size_t count = 0;
  for (field next; problem == NULL && take_field(&message, &next);) {
    switch (next.tag) {
      case REQUEST_IS_PROBE: request->is_probe = next.number != 0; break;
      case REQUEST_MESSAGE_NAME: request->message_name = next.bytes; break;
      case REQUEST_TRAINER_ID: request->trainer_id = (int64_t)next.number; break;
      case REQUEST_SEQUENCE: request->sequence = next.number; break;
      case REQUEST_VARIABLE: problem = check_variable(next.bytes, ++count); break;
      default: break;
    }
  }
  return problem;
}

bool pirc_wire_next_variable(pirc_bytes* rest, pirc_bytes* name, pirc_tensor* tensor) {
  for (field next; take_field(rest, &next);) {
    if (next.tag == REQUEST_VARIABLE) return decode_variable(next.bytes, name, tensor) == NULL;
  }
  return false;
}

const char* pirc_wire_decode_reply(pirc_bytes message, pirc_wire_reply* reply) {
  *reply = (pirc_wire_reply){0};
  const char* problem = check_version(message);
  if (problem != NULL) return problem;
  for (field next; take_field(&message, &next);) {
    switch (next.tag) {
      case REPLY_OUTCOME: reply->outcome = next.number; break;
      case REPLY_REASON: reply->reason = next.bytes; break;
      case REPLY_SEQUENCE: reply->sequence = next.number; break;
      case REPLY_MAX_REQUEST_BYTES: reply->max_request_bytes = next.number; break;
      case REPLY_INSTANCE: reply->instance = next.number; break;
      default: break;
    }
  }
  const bool is_known = reply->outcome >= PIRC_WIRE_CONFIRMED && reply->outcome <= PIRC_WIRE_FAILED;
  return is_known ? NULL : "its outcome is unknown";
}

const char* pirc_wire_printable(char* to, size_t room, pirc_bytes text) {
  size_t length = text.size < room ? text.size : room - 1;
  /* Not within a UTF-8 character. */
  while (length > 0 && length < text.size && (text.data[length] & 0xc0) == 0x80) --length;
  for (size_t i = 0; i < length; ++i) {
    const unsigned char code = text.data[i];
    to[i] = (char)(code < 0x20 || code == 0x7f ? '?' : code);
  }
  to[length] = '\0';
  return to;
}
