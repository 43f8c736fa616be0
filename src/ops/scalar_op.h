// Operations on single elements. The elementwise primitives, kernel bodies and loop IR share them.
#pragma once

#include <cstdint>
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
  And,  // bit by bit
  Or,
  Xor,
  ShiftLeft,   // a count outside the width shifts all bits out
  ShiftRight,  // likewise; keeps the sign
  Select,      // (condition, if true, if false)
  Checked,     // (condition, value): the value, but the run fails unless the condition holds
  Cast,        // a float truncates, and becomes the lowest integer if it does not fit
  Bitcast,     // between types of 32 bits, or of 64
  Quantize,    // float32 to the nearest int8 or uint8: a tie to the even one, a NaN to the lowest
  Copy,        // the same value, perhaps in another layout
  Abs,
  Floor,
  RoundEven,
  Sqrt,
  Exp,
  Log,
  Tanh,
  Erf,
  // The C library computes these, one element at a time.
  Acos,
  Acosh,
  Asin,
  Asinh,
  Atan,
  Atan2,
  Atanh,
  Cos,
  Cosh,
  Expm1,
  Fmod,
  Lgamma,
  Log1p,
  Pow,
  Sin,
  Sinh,
  Tan,
  MulAdd,  // a * b + c, rounded once where the target can
};
inline constexpr int kScalarOpCount = static_cast<int>(ScalarOp::MulAdd) + 1;

struct ScalarOpInfo {
  enum class Domain { Any, Numbers, Floats, Integers, Bits };
  std::string_view name;
  int arity;
  Domain domain;
  bool givesBool;
  int cost;  // roughly, in vector instructions
  // The C library's function of this name, if the op is that.
  double (*unary)(double) = nullptr;
  double (*binary)(double, double) = nullptr;
};

const ScalarOpInfo& infoOf(ScalarOp op);

// The values of int8 or of uint8.
struct Levels {
  int lowest, highest;
};
inline Levels levelsOf(DType dtype) {
  return dtype == DType::Int8 ? Levels{INT8_MIN, INT8_MAX} : Levels{0, UINT8_MAX};
}

}  // namespace pirc
