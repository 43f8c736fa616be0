#include "ops/paddle/call.h"

#include "ops/builtin.h"
#include "ops/inference.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

[[noreturn]] void failOnRunTimeValue(std::string_view name) {
  unsupported(fmt::format("taking '{}' from the contents of a tensor", name));
}

// A list is read as its tensors' elements, one after the other.
void appendElements(const Type& type, std::string_view name,
                    std::vector<std::optional<DimExpr>>& elements) {
  if (type.isList()) {
    for (const Type& element : type.elements) appendElements(element, name, elements);
  } else if (type.data || type.reals) {
    const Dims known = type.data ? *type.data : toDims(knownContents(type)->ints());
    elements.insert(elements.end(), known.begin(), known.end());
  } else if (type.isTensor() && type.isTrackable()) {
    elements.resize(elements.size() + *type.count().constant());
  } else {
    failOnRunTimeValue(name);
  }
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
  return builder_(value);
}

Tensors Call::tensors(std::string_view name) const {
  Value* value = operand(name);
  if (value == nullptr || !value->type.isList() || value->type.elements.empty()) {
    fail("'{}' must be a list of one or more tensors", name);
  }
  return elementsOf(builder_(value));
}

Tensor Call::scalar(std::string_view name, DType dtype) const {
  if (operand(name) != nullptr) return prim::cast(prim::reshape(tensor(name), {}), dtype);
  return readAttribute(name, [&](const Attribute& value) {
    if (value.is<double>()) return prim::scalar(builder_, dtype, value.asReal());
    return prim::dims(builder_, dtype, {}, {value.asInt()});
  });
}

Dims Call::read(std::string_view name, const std::function<DimExpr(size_t)>& standIn) const {
  const Value* value = operand(name);
  if (value == nullptr) {
    return readAttribute(name, [](const auto& a) { return Attribute(asSequence(a)).asDims(); });
  }
  std::vector<std::optional<DimExpr>> elements;
  appendElements(value->type, name, elements);
  Dims result;
  for (const auto& element : elements)
    result.push_back(element ? *element : standIn(result.size()));
  return result;
}

Dims Call::dims(std::string_view name) const {
  return read(name, [&](size_t) -> DimExpr { failOnRunTimeValue(name); });
}

Dims Call::sizes(std::string_view name) const {
  return read(name, [&](size_t i) { return rules().dataSize(fmt::format("{}[{}]", name, i)); });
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

std::string Call::oneOf(std::string_view name,
                        std::initializer_list<std::string_view> choices) const {
  std::string value = text(name);
  if (!contains(choices, value)) {
    fail("{} is {}, but must be one of {}", name, inQuotes(value), join(choices, ", ", inQuotes));
  }
  return value;
}

}  // namespace pirc::paddle
