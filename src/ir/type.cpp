#include "ir/type.h"

#include "support/error.h"
#include "support/text.h"

namespace pirc {

DimExpr openSize() { return DimExpr::symbol("?"); }

Dims toDims(const Ints& values) { return {values.begin(), values.end()}; }

std::optional<Ints> constantsOf(const Dims& dims) {
  Ints values;
  for (const DimExpr dim : dims) {
    if (!dim.constant()) return std::nullopt;
    values.push_back(*dim.constant());
  }
  return values;
}

Type Type::tensor(DType dtype, Dims shape) {
  if (shape.size() > kMaxRank) fail("rank {} is past the limit of {}", shape.size(), kMaxRank);
  Type type;
  type.kind = Kind::Tensor;
  type.dtype = dtype;
  type.shape = std::move(shape);
  return type;
}

Type Type::of(const Literal& literal) {
  Type type = tensor(literal.dtype(), toDims(literal.shape()));
  if (!type.isTrackable() || !isComputable(type.dtype)) return type;
  if (isFloat(type.dtype)) {
    type.reals = literal.reals();
  } else {
    type.data = toDims(literal.ints());
  }
  return type;
}

Type Type::list(std::vector<Type> elements) {
  Type type;
  type.kind = Kind::List;
  type.elements = std::move(elements);
  return type;
}

Type Type::opaque(std::string name) {
  Type type;
  type.kind = Kind::Opaque;
  type.name = std::move(name);
  return type;
}

bool Type::isTrackable() const {
  const std::optional<Ints> sizes = constantsOf(shape);
  return sizes && elementCount(*sizes) <= kMaxTrackedElements;
}

Ints Type::axisOrder() const { return layout.empty() ? sequence(0, rank()) : layout; }

Dims Type::strides() const {
  Dims result(shape.size());
  const Ints order = axisOrder();
  DimExpr stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    result[*axis] = stride;
    stride = stride * shape[*axis];
  }
  return result;
}

std::string Type::str() const {
  switch (kind) {
    case Kind::None: return "none";
    case Kind::Tensor: return fmt::format("{}{}", nameOf(dtype), pirc::str(shape));
    case Kind::List:
      return fmt::format("list<{}>", join(elements, ", ", [](const Type& t) { return t.str(); }));
    case Kind::Opaque: return fmt::format("opaque<{}>", inQuotes(name));
  }
  bug("unknown kind of type");
}

}  // namespace pirc
