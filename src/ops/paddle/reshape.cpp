// In the shape that is asked for, a 0 copies the input's size at that place; after that, a -1 takes
// what is left.
#include "ops/paddle/declaration.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// Any number that only the run can tell may turn out to be 0 or -1. Known ones stay as they are.
Dims sizesAtRunTime(const Call& c) {
  const Tensor x = c.x();
  const auto number = [&](DimExpr size) { return sizeAs(c.builder(), DType::Int64, size); };
  const Tensors given = c.elements("shape");
  const Tensor count = number(x.type().count());
  const Tensor hasElements = isLess(0, count);
  Tensors copied;
  Tensor others = number(1);
  for (const Tensor& size : given) {
    const Tensor copies = apply(ScalarOp::And, {isEqual(size, 0), hasElements});
    const int64_t axis = std::ssize(copied);
    copied.push_back(axis < x.rank() ? select(copies, number(x.dim(axis)), size) : size);
    others = others * abs(copied.back());
  }
  const Tensor rest = floorDivide(count, others);
  return mapTo(sequence(0, std::ssize(given)), [&](int64_t axis) {
    if (const std::optional<Dims>& known = given[axis].type().data) return known->front();
    const Tensor size = select(isEqual(given[axis], -1), rest, copied[axis]);
    return sizeFrom(size, fmt::format("shape[{}]", axis));
  });
}

Tensor reshapeAsAsked(const Call& c) {
  const Tensor x = c.x();
  const Dims asked = c.dependsOnData("shape") ? sizesAtRunTime(c) : c.dims("shape");
  const auto complaint = [&] {
    return fmt::format("cannot reshape {} to {}", str(x.shape()), str(asked));
  };
  Dims shape = asked;
  for (size_t axis = 0; axis < shape.size() && x.type().count() != 0; ++axis) {
    if (shape[axis] != 0) continue;
    if (axis >= x.shape().size()) fail("{}", complaint());
    shape[axis] = x.shape()[axis];
  }
  const auto open = std::ranges::find(shape, -1);
  if (open == shape.end()) return reshape(x, shape);
  if (std::ranges::count(shape, -1) > 1) fail("{}: only one size may be -1", complaint());

  Dims left = x.shape();
  DimExpr divisor = 1;
  for (const DimExpr size : shape) {
    const auto match = std::ranges::find(left, size);
    if (match != left.end()) {
      left.erase(match);
    } else if (size != -1) {
      divisor = divisor * size;
    }
  }
  std::optional<DimExpr> rest = divisor == 0 ? std::nullopt : exactDiv(product(left), divisor);
  if (!rest) {
    c.rules().require(pirc::atLeast(divisor, 1), complaint);
    c.rules().require(equal(mod(product(left), divisor), 0), complaint);
    rest = floorDiv(product(left), divisor);
  }
  *open = *rest;
  return reshape(x, shape);
}

}  // namespace

void declareReshape(Declarer& ops) {
  ops.define("reshape", "Tensor x, IntArray shape -> Tensor(out)")
      .legacy("reshape2", "ShapeTensor=shape, Shape=shape")
      .legacy("reshape", "ShapeTensor=shape, Shape=shape")
      .expands(reshapeAsAsked);
}

}  // namespace pirc::paddle
