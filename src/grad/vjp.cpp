#include "grad/vjp.h"

#include "grad/sweep.h"
#include "ops/prim.h"

namespace pirc {

Tensor Flow::gradient(size_t index) const { return sweep_.gradientOf(result(index)); }

bool Flow::wants(size_t index) const { return sweep_.isActive(op_.operand(index)); }

void Flow::add(size_t index, Tensor term) const { sweep_.add(op_.operand(index), term); }

void Flow::update(size_t index, const std::function<Tensor(Tensor)>& change) const {
  if (wants(index)) sweep_.replace(op_.operand(index), change(sweep_.gradientOf(operand(index))));
}

void Flow::addLast(size_t index, std::function<Tensor()> term) const {
  sweep_.addLast(op_.operand(index), std::move(term));
}

Tensor zerosLike(Tensor x) { return prim::filled(x.builder(), x.dtype(), x.shape(), 0); }

// A size that is either 1 or that of `x` takes windows: of the whole axis, or of one element each.
Tensor sumTo(Tensor x, const Dims& shape) {
  Dims aligned = shape;
  aligned.insert(aligned.begin(), x.rank() - std::ssize(shape), 1);
  Ints spread;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (aligned[axis] == 1) spread.push_back(axis);
  }
  x = prim::reduce(x, ScalarOp::Add, spread);
  std::vector<prim::Window> windows;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (windows.empty() && aligned[axis] == x.dim(axis)) continue;
    windows.push_back({.count = aligned[axis], .size = x.dim(axis) - aligned[axis] + 1, .step = 1});
  }
  if (!windows.empty()) x = prim::windowReduce(x, ScalarOp::Add, windows);
  return prim::reshape(x, shape);
}

}  // namespace pirc
