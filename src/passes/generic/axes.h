// Following one axis through reshapes and transposes, to change its size on the way.
#pragma once

#include "ops/builder.h"

namespace pirc {

// The axis of the operand that is this axis of the result, if the op is a transpose, or a reshape
// that leaves the axis whole.
std::optional<int64_t> axisBefore(const Operation& op, int64_t axis);

// Such an op on another operand, which differs only in the size of that axis.
Tensor reapplied(const Operation& op, int64_t axis, Tensor operand);

// The reshapes and transposes that lead to a value, as far back as they leave one axis whole and
// have no other user.
class AxisPath {
 public:
  // `ownsValue` vouches for the users of the value itself.
  AxisPath(Value* value, int64_t axis, bool ownsValue = false);

  Value* source() const { return source_; }
  int64_t sourceAxis() const { return axis_; }
  // The same ops on a tensor that differs from the source only in the size of that axis.
  Tensor follow(Tensor other) const;

 private:
  Value* source_;
  int64_t axis_;
  // From the last to the first, each with the axis in its result.
  std::vector<std::pair<const Operation*, int64_t>> steps_;
};

}  // namespace pirc
