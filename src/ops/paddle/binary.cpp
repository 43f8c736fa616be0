#include "ops/paddle/binary.h"

#include "ops/paddle/math.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

// Legacy ops can line the operand of lower rank up with `axis` of the other, instead of its end.
Tensor alignedAt(Tensor x, int64_t axis, int64_t rank) {
  if (axis == -1 || x.rank() == rank) return x;
  Dims shape = x.shape();
  while (!shape.empty() && shape.back() == 1 && axis > rank - std::ssize(shape)) shape.pop_back();
  if (axis < 0 || axis > rank - std::ssize(shape)) {
    fail("{} does not fit at axis {} of rank {}", str(x.shape()), axis, rank);
  }
  shape.insert(shape.begin(), axis, 1);
  shape.resize(rank, 1);
  return prim::reshape(x, shape);
}

}  // namespace

std::pair<Tensor, Tensor> alignedOperands(const Call& call) {
  const int64_t rank = std::max(call.x().rank(), call.tensor("y").rank());
  const int64_t axis = call.integer("axis");
  return {alignedAt(call.x(), axis, rank), alignedAt(call.tensor("y"), axis, rank)};
}

void declareBinary(Declarer& ops, std::string_view name, std::string legacyName,
                   const std::function<Tensor(Tensor, Tensor)>& function) {
  ops.define(name, "Tensor x, Tensor y, int axis=-1 -> Tensor(out)")
      .legacy(std::move(legacyName))
      .expands([=](const Call& c) {
        const std::pair<Tensor, Tensor> operands = alignedOperands(c);
        return roundedOnce(operands.first,
                           [&](Tensor x) { return function(x, widened(operands.second)); });
      });
}

}  // namespace pirc::paddle
