// The interface through which an op passes the gradients of its results on to its operands.
//
//   registry.at("prim.exp").attach(Vjp{[](Flow& f) { f.add(0, f.gradient() * f.result()); }});
//
// A Paddle op without one is decomposed, and gets the gradient of its primitives.
#pragma once

#include "ops/builder.h"

namespace pirc {

class Sweep;

// One op, in the backward sweep over its block. All its tensors build into the backward block.
class Flow {
 public:
  Flow(Sweep& sweep, Operation& op, Builder& builder) : sweep_(sweep), op_(op), builder_(builder) {}

  Operation& op() const { return op_; }
  Builder& builder() const { return builder_; }
  Sweep& sweep() const { return sweep_; }

  Tensor operand(size_t index = 0) const { return builder_(op_.operand(index)); }
  Tensor result(size_t index = 0) const { return builder_(op_.result(index)); }
  // Of a result; zeros if none has reached it.
  Tensor gradient(size_t index = 0) const;

  // Whether the operand needs a gradient. The three below do nothing for one that does not.
  bool wants(size_t index) const;
  // `term` has the operand's type.
  void add(size_t index, Tensor term) const;
  // For a term that touches few elements: `change` adds it to the sum so far, which then runs in
  // place.
  void update(size_t index, const std::function<Tensor(Tensor sum)>& change) const;
  // For a term that overwrites part of another gradient: it is built as late as it can be, so that
  // no reader of that one is left and it too runs in place.
  void addLast(size_t index, std::function<Tensor()> term) const;

 private:
  Sweep& sweep_;
  Operation& op_;
  Builder& builder_;
};

// The vector-Jacobian product. An empty function says that no gradient passes through the op.
struct Vjp {
  std::function<void(Flow&)> pullBack;
};

Tensor zerosLike(Tensor x);
// The reverse of broadcasting from `shape`, also where only the run can tell which axes spread.
Tensor sumTo(Tensor x, const Dims& shape);

}  // namespace pirc
