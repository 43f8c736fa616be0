// Operations on single elements. The elementwise primitives, kernel bodies and loop IR share them.
#pragma once

#include <string_view>

#include "support/dtype.h"

namespace pirc {

enum class ScalarOp {
  Add,  // integers wrap around
  Sub,
  Mul,
  Div,       // integers truncate; an integer divided by 0 is 0
  FloorDiv,  // integers only; 0 for a divisor of 0
  Max,       // a < b ? b : a, so a NaN in `a` is kept and one in `b` is dropped
  Min,       // b < a ? b : a, likewise
  Equal,
  NotEqual,
  Less,
  LessEqual,
  And,  // of bools
  Or,
  Select,  // (condition, if true, if false)
  Cast,    // a float truncates, and becomes the lowest integer if it does not fit
  Copy,    // the same value, perhaps in another layout
  Abs,
  Sqrt,
  Exp,
  Log,
  Tanh,
  Erf,
  MulAdd,  // a * b + c, rounded once where the target can
};
inline constexpr int kScalarOpCount = static_cast<int>(ScalarOp::MulAdd) + 1;

struct ScalarOpInfo {
  enum class Domain { Any, Numbers, Floats, Integers, Bools };
  std::string_view name;
  int arity;
  Domain domain;
  bool givesBool;
  int cost;  // roughly, in vector instructions
};

const ScalarOpInfo& infoOf(ScalarOp op);

}  // namespace pirc
