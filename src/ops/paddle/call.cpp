#include "ops/paddle/call.h"

#include "ops/builtin.h"
#include "ops/inference.h"
#include "ops/paddle/math.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

[[noreturn]] void failOnRunTimeValue(std::string_view name) {
  unsupported(fmt::format("taking '{}' from the contents of a tensor", name));
}

// A list is read as its tensors' elements, one after the other.
std::optional<Dims> knownNumbers(const Type& type) {
  if (type.data) return type.data;
  if (type.reals) return toDims(knownContents(type)->ints());
  if (!type.isList()) return type.isTensor() && type.count() == 0 ? Dims() : std::optional<Dims>();
  Dims numbers;
  for (const Type& element : type.elements) {
    const std::optional<Dims> part = knownNumbers(element);
    if (!part) return std::nullopt;
    numbers.insert(numbers.end(), part->begin(), part->end());
  }
  return numbers;
}

bool hasDataSize(Tensor x) {
  return std::ranges::any_of(x.type().count().symbols(), [&](DimExpr symbol) {
    const SymbolInfo* info = x.builder().rules().context().find(symbol.name());
    return info != nullptr && info->origin == SymbolOrigin::Data;
  });
}

template <typename Item>
Item single(const std::vector<Item>& items, std::string_view name) {
  if (items.size() != 1) fail("'{}' must be one number, but has {}", name, items.size());
  return items[0];
}

Attribute::List asSequence(const Attribute& value) {
  return value.is<Attribute::List>() ? value.asList() : Attribute::List(1, value);
}

}  // namespace

const Argument& Call::argument(std::string_view name) const {
  const Argument* found = signature_.find(name);
  if (found == nullptr) bug(fmt::format("{} declares no argument '{}'", op_.name(), name));
  return *found;
}

Value* Call::operand(std::string_view name) const {
  const std::optional<size_t> index = argument(name).operandIndex;
  return index ? op_.operand(*index) : nullptr;
}

const Attribute* Call::findAttribute(std::string_view name) const {
  const auto given = op_.attributes.find(name);
  if (given != op_.attributes.end()) return &given->second;
  const std::optional<Attribute>& fallback = argument(name).defaultValue;
  return fallback ? &*fallback : nullptr;
}

template <typename Read>
auto Call::readAttribute(std::string_view name, const Read& convert) const {
  const Attribute* value = findAttribute(name);
  if (value == nullptr) fail("'{}' is missing", name);
  return withErrorContext([&] { return fmt::format("attribute '{}'", name); },
                          [&] { return std::invoke(convert, *value); });
}

bool Call::has(std::string_view name) const {
  return operand(name) != nullptr || findAttribute(name) != nullptr;
}

Tensor Call::tensor(std::string_view name) const {
  Value* value = operand(name);
  if (value == nullptr) fail("'{}' is missing", name);
  if (!value->type.isTensor()) fail("'{}' must be a tensor, but is {}", name, value->type.str());
  return widensHalves_ ? widened(builder_(value)) : builder_(value);
}

Tensors Call::tensors(std::string_view name) const {
  Value* value = operand(name);
  if (value == nullptr || !value->type.isList() || value->type.elements.empty()) {
    fail("'{}' must be a list of one or more tensors", name);
  }
  return elementsOf(builder_(value));
}

Tensors Call::tensorsIfAny(std::string_view name) const {
  const Value* list = operand(name);
  const bool isEmpty = list == nullptr || (list->type.isList() && list->type.elements.empty());
  return isEmpty ? Tensors() : tensors(name);
}

Tensor Call::scalar(std::string_view name, DType dtype) const {
  if (operand(name) != nullptr) return prim::cast(prim::reshape(tensor(name), {}), dtype);
  return readAttribute(name, [&](const Attribute& value) {
    if (value.is<double>()) return prim::scalar(builder_, dtype, value.asReal());
    return prim::dims(builder_, dtype, {}, {value.asInt()});
  });
}

bool Call::dependsOnData(std::string_view name) const {
  return operand(name) != nullptr && !knownNumbers(operand(name)->type);
}

Tensors Call::elements(std::string_view name) const {
  if (!dependsOnData(name)) {
    return mapTo(dims(name),
                 [&](DimExpr size) { return prim::sizeAs(builder_, DType::Int64, size); });
  }
  Tensors numbers;
  for (const Tensor& part : operand(name)->type.isList() ? tensors(name) : Tensors{tensor(name)}) {
    // As in `sizes[i:i + 1]`, a length that depends on data must turn out to be 1.
    const bool isOne = hasDataSize(part);
    if (!isOne && !part.type().isTrackable()) {
      unsupported(fmt::format("{} as '{}'", part.type().str(), name));
    }
    const Tensor flat =
        prim::cast(prim::reshape(part, {isOne ? 1 : part.type().count()}), DType::Int64);
    for (int64_t i = 0; i < *flat.dim(0).constant(); ++i) {
      numbers.push_back(prim::reshape(prim::slice(flat, 0, i, 1), {}));
    }
  }
  return numbers;
}

Dims Call::bound(std::string_view name, DimExpr (*bind)(Tensor, std::string_view)) const {
  if (!dependsOnData(name)) return dims(name);
  Dims numbers;
  for (const Tensor& number : elements(name)) {
    const std::optional<Dims>& known = number.type().data;
    numbers.push_back(known ? known->front()
                            : bind(number, fmt::format("{}[{}]", name, numbers.size())));
  }
  return numbers;
}

Dims Call::sizes(std::string_view name) const { return bound(name, prim::sizeFrom); }

Dims Call::positions(std::string_view name) const { return bound(name, prim::signedSizeFrom); }

Dims Call::dims(std::string_view name) const {
  if (dependsOnData(name)) failOnRunTimeValue(name);
  if (const Value* value = operand(name)) return *knownNumbers(value->type);
  return readAttribute(name, [](const auto& a) { return Attribute(asSequence(a)).asDims(); });
}

DimExpr Call::dim(std::string_view name) const { return single(dims(name), name); }

Ints Call::ints(std::string_view name) const {
  const Dims values = dims(name);
  if (!constantsOf(values)) unsupported(fmt::format("the dynamic {} {}", name, str(values)));
  return *constantsOf(values);
}

int64_t Call::integer(std::string_view name) const { return single(ints(name), name); }

std::vector<double> Call::reals(std::string_view name) const {
  if (const Value* value = operand(name)) {
    const std::optional<Literal> known = knownContents(value->type);
    if (!known) failOnRunTimeValue(name);
    return known->reals();
  }
  return readAttribute(name, [](const Attribute& a) { return Attribute(asSequence(a)).asReals(); });
}

double Call::real(std::string_view name) const { return single(reals(name), name); }

bool Call::flag(std::string_view name) const { return readAttribute(name, &Attribute::asBool); }

DType Call::dtype(std::string_view name) const { return readAttribute(name, &Attribute::asDType); }

std::string Call::text(std::string_view name) const {
  return readAttribute(name, &Attribute::asString);
}

std::vector<std::string> Call::texts(std::string_view name) const {
  return readAttribute(name, [](const Attribute& list) {
    return mapTo(list.asList(), std::mem_fn(&Attribute::asString));
  });
}

std::string Call::oneOf(std::string_view name,
                        std::initializer_list<std::string_view> choices) const {
  std::string value = text(name);
  if (!contains(choices, value)) {
    fail("{} is {}, but must be one of {}", name, inQuotes(value), join(choices, ", ", inQuotes));
  }
  return value;
}

}  // namespace pirc::paddle
