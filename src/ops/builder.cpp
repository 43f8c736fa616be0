#include "ops/builder.h"

#include "ops/inference.h"
#include "support/text.h"

namespace pirc {

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

int64_t Tensor::axis(int64_t index) const { return normalizeAxis(index, rank()); }

Tensor Builder::create(std::string_view name, const Tensors& operands, Attributes attributes) {
  Operation& op = block_.insert({&program_.registry().at(name),
                                 mapTo(operands, std::mem_fn(&Tensor::value)),
                                 std::move(attributes),
                                 {},
                                 location_},
                                next_);
  inferOp(program_, op);
  return {*this, op.result()};
}

}  // namespace pirc
