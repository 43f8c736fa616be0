#include <limits>

#include "ops/prim/define.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

Type inferCall(const Operation& op, const ShapeRules& rules) {
  op.attr("function").asString();
  op.attr("sizes").asDims();
  op.attr("tasks").asDim();
  const Dims shape = op.attr("shape").asDims();
  requireSizes(rules, shape);
  return Type::tensor(op.attr("dtype").asDType(), shape);
}

// An int64 that sorts as the element does.
Tensor sortKey(Tensor x) {
  if (!isFloat(x.dtype())) return cast(x, DType::Int64);
  const Tensor highest = dims(x.builder(), DType::Int64, {}, {std::numeric_limits<int64_t>::max()});
  const Tensor size = bitcast(abs(cast(x, DType::Float64)), DType::Int64);
  return select(isNan(x), highest, select(isLess(x, 0), 0 - size, size));
}

}  // namespace

void defineCall(OpRegistry& registry) { define(registry, kCall, kOneOrMore, inferCall); }

Tensor call(Builder& builder, const Tensors& operands, const CallSpec& spec) {
  return builder.create(kCall, operands,
                        {{"function", spec.function},
                         {"dtype", spec.dtype},
                         {"shape", spec.shape},
                         {"sizes", spec.sizes},
                         {"tasks", spec.tasks}});
}

Tensor argsort(Tensor x, int64_t axis, bool descending, DimExpr count) {
  const DimExpr length = x.dim(axis);
  x.builder().rules().require(pirc::atMost(count, length), [&] {
    return fmt::format("there are not {} elements along axis {} of {}", count.str(), axis,
                       x.type().str());
  });
  const Tensor keys = moveAxis(descending ? -1 - sortKey(x) : sortKey(x), axis, -1);
  Dims shape = keys.shape();
  shape.pop_back();
  const DimExpr rows = product(shape);
  shape.push_back(count);
  const CallSpec spec = {"pirc_kernel_sort", DType::Int64, shape, {length, count}, rows};
  return moveAxis(call(x.builder(), {keys}, spec), -1, axis);
}

}  // namespace pirc::prim
