#include "ops/builder.h"

#include <utility>

#include "ops/inference.h"
#include "support/text.h"

namespace pirc {

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

int64_t Tensor::axis(int64_t index) const { return normalizeAxis(index, rank()); }

Operation& Builder::insert(std::string_view name, const Tensors& operands, Attributes attributes) {
  return block_->insert({&program_.registry().at(name),
                         mapTo(operands, std::mem_fn(&Tensor::value)),
                         std::move(attributes),
                         {},
                         location_},
                        next_);
}

Tensor Builder::create(std::string_view name, const Tensors& operands, Attributes attributes) {
  Operation& op = insert(name, operands, std::move(attributes));
  inferOp(program_, op);
  return {*this, op.result()};
}

void Builder::within(Block& block, const std::function<void()>& build) {
  Block* outer = std::exchange(block_, &block);
  Operation* next = std::exchange(next_, nullptr);
  build();
  block_ = outer;
  next_ = next;
}

}  // namespace pirc
