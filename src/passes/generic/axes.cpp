#include "passes/generic/axes.h"

#include <ranges>
#include <utility>

#include "ops/prim.h"

namespace pirc {

std::optional<int64_t> axisBefore(const Operation& op, int64_t axis) {
  if (op.is(prim::kTranspose)) return prim::permutationOf(op)[axis];
  if (!op.is(prim::kReshape)) return std::nullopt;
  const Dims& from = op.operand(0)->type.shape;
  const Dims& to = op.result()->type.shape;
  for (const prim::ReshapeGroup& group : prim::reshapeGroups(from, to)) {
    if (group.to == Ints{axis} && group.from.size() == 1 && from[group.from[0]] == to[axis]) {
      return group.from[0];
    }
  }
  return std::nullopt;
}

Tensor reapplied(const Operation& op, int64_t axis, Tensor operand) {
  if (op.is(prim::kTranspose)) return prim::transpose(operand, prim::permutationOf(op));
  Dims shape = op.result()->type.shape;
  shape[axis] = operand.dim(axisBefore(op, axis).value());
  return prim::reshape(operand, shape);
}

AxisPath::AxisPath(Value* value, int64_t axis, bool ownsValue) : source_(value), axis_(axis) {
  while (const Operation* op = source_->definingOp()) {
    const std::optional<int64_t> before = axisBefore(*op, axis_);
    if (!before || (source_->users().size() != 1 && !(ownsValue && steps_.empty()))) break;
    steps_.emplace_back(op, std::exchange(axis_, *before));
    source_ = op->operand(0);
  }
}

Tensor AxisPath::follow(Tensor other) const {
  for (const auto& [op, axis] : std::views::reverse(steps_)) other = reapplied(*op, axis, other);
  return other;
}

}  // namespace pirc
