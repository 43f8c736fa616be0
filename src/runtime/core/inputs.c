#include "inputs.h"

#include "message.h"
#include "state.h"

static const pirc_tensor_info* info_at(const pirc_model* model, int64_t input) {
  return input < model->input_count ? &model->inputs[input]
                                    : &model->slots[input - model->input_count].info;
}

/* NULL for a slot that binds none. */
static const int64_t* symbols_at(const pirc_model* model, int64_t input) {
  return input < model->input_count ? model->input_symbols[input]
                                    : model->slots[input - model->input_count].symbols;
}

pirc_place pirc_place_of(const pirc_model* model, int64_t symbol) {
  const int64_t count = model->input_count + (int64_t)pirc_state_count(model);
  for (int64_t input = 0; input < count; ++input) {
    const int64_t* symbols = symbols_at(model, input);
    for (int64_t axis = 0; symbols != NULL && axis < info_at(model, input)->rank; ++axis) {
      if (symbols[axis] == symbol) return (pirc_place){input, axis};
    }
  }
  return (pirc_place){-1, -1};
}

void pirc_say_dimension(pirc_context* context, pirc_place place, int64_t size) {
  const pirc_model* model = context->model;
  const int64_t symbol = symbols_at(model, place.input)[place.axis];
  pirc_say(context, "dimension %" PRId64, place.axis);
  if (symbol >= 0) pirc_say(context, " (%s)", model->symbols[symbol].name);
  pirc_say(context, " of %s \"%s\" is %" PRId64,
           place.input < model->input_count ? "input" : "state", info_at(model, place.input)->name,
           size);
}

static bool check_type(pirc_context* context, const pirc_tensor_info* info,
                       const pirc_tensor* tensor) {
  if (tensor->dtype != info->dtype) {
    pirc_say(context, "input \"%s\" has type %s, but the model takes %s", info->name,
             pirc_dtype_name(tensor->dtype), pirc_dtype_name((pirc_dtype)info->dtype));
    return false;
  }
  if (tensor->rank == info->rank) return true;
  pirc_say(context, "input \"%s\" has rank %" PRId32, info->name, tensor->rank);
  if (tensor->rank >= 0 && tensor->rank <= PIRC_MAX_RANK) {
    pirc_say(context, ", shape ");
    pirc_say_shape(context, tensor->shape, tensor->rank);
  }
  pirc_say(context, ", but the model takes rank %" PRId64 ", shape ", info->rank);
  pirc_say_declared_shape(context, info);
  return false;
}

static bool check_fixed_size(pirc_context* context, pirc_place place, int64_t size) {
  const pirc_tensor_info* info = &context->model->inputs[place.input];
  if (size == info->shape[place.axis]) return true;
  pirc_say_dimension(context, place, size);
  pirc_say(context, ", but must be %" PRId64 ": the model takes ", info->shape[place.axis]);
  pirc_say_declared_shape(context, info);
  pirc_say(context, "; for other sizes, compile it with a --shape that allows them");
  return false;
}

static bool bind_symbol(pirc_context* context, pirc_place place, int64_t symbol, int64_t size) {
  const pirc_symbol* range = &context->model->symbols[symbol];
  const int64_t earlier = context->symbols[symbol];
  if (earlier != PIRC_UNBOUND_SIZE && earlier != size) {
    pirc_say_dimension(context, place, size);
    pirc_say(context, ", but ");
    pirc_say_dimension(context, pirc_place_of(context->model, symbol), earlier);
    pirc_say(context, "; they must be equal");
    return false;
  }
  if (size < range->min || size > range->max) {
    pirc_say_dimension(context, place, size);
    pirc_say(context, ", but must be at %s %" PRId64, size < range->min ? "least" : "most",
             size < range->min ? range->min : range->max);
    return false;
  }
  context->symbols[symbol] = size;
  return true;
}

/* The plan gives a slot without a value those sizes that follow from the inputs. */
static pirc_status bind_slot(pirc_context* context, size_t index) {
  const pirc_slot* slot = &context->model->slots[index];
  if (slot->symbols == NULL) return PIRC_OK;
  const pirc_status status = pirc_check_not_lost(context, index);
  if (status != PIRC_OK) return status;
  const bool is_full = context->state.slots[index].status == PIRC_SLOT_FULL;
  const int64_t* shape = is_full ? context->state.values[index].shape : slot->initial_shape;
  for (int64_t axis = 0; axis < slot->info.rank; ++axis) {
    const pirc_place place = {context->model->input_count + (int64_t)index, axis};
    if (slot->symbols[axis] < 0 || shape[axis] < 0) continue;
    if (!bind_symbol(context, place, slot->symbols[axis], shape[axis])) return PIRC_INVALID_INPUT;
  }
  return PIRC_OK;
}

pirc_status pirc_bind_inputs(pirc_context* context, const pirc_tensor* inputs) {
  const pirc_model* model = context->model;
  for (int64_t i = 0; i < model->symbol_count; ++i) context->symbols[i] = PIRC_UNBOUND_SIZE;
  for (int64_t input = 0; input < model->input_count; ++input) {
    const pirc_tensor* tensor = &inputs[input];
    if (!check_type(context, &model->inputs[input], tensor)) return PIRC_INVALID_INPUT;
    for (int64_t axis = 0; axis < tensor->rank; ++axis) {
      const pirc_place place = {input, axis};
      const int64_t symbol = model->input_symbols[input][axis];
      const bool fits = symbol < 0 ? check_fixed_size(context, place, tensor->shape[axis])
                                   : bind_symbol(context, place, symbol, tensor->shape[axis]);
      if (!fits) return PIRC_INVALID_INPUT;
    }
  }
  pirc_status status = PIRC_OK;
  for (size_t i = 0; i < context->state.count && status == PIRC_OK; ++i) {
    status = bind_slot(context, i);
  }
  return status;
}
