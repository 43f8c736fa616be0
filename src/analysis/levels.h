// The forms in which a quantised program scales its 8-bit levels.
#pragma once

#include "ops/builder.h"

namespace pirc {

inline bool isByte(DType dtype) { return dtype == DType::Int8 || dtype == DType::UInt8; }

// Whether the program quantises a tensor, or has a learned int8 matrix or filter.
bool isQuantized(const Program& program);

// Whether passes may decide by the scales and zero points of such levels, even if they are learned.
// Paddle's levels are signed, and their scales come from a weights file that retraining replaces.
// Unsigned ones come from a calibration that has written the program itself.
inline bool hasFixedRange(DType levels) { return levels == DType::UInt8; }

// Float32 arithmetic, or a bound, between a tensor and an amount that is broadcast to it. The
// amount is a constant that varies along one axis at most, or any single number.
struct Adjustment {
  const Operation* op;
  ScalarOp kind;  // Add, Sub, Mul, Div, Max or Min
  size_t side;    // of the tensor; 0 for Sub and Div
  Value* amount;
  std::optional<int64_t> axis;

  static std::optional<Adjustment> of(const Value* result);

  Value* input() const { return op->operand(side); }
  bool scales() const { return kind == ScalarOp::Mul || kind == ScalarOp::Div; }
  bool shifts() const { return kind == ScalarOp::Add || kind == ScalarOp::Sub; }
  bool isConstant() const;
  bool isLearned() const;
  // These need a constant.
  std::vector<double> values() const;
  bool isFinite() const;

  // The same op on another tensor. `amounts` is one number, or a vector that goes along `newAxis`.
  Tensor applyTo(Tensor x, Tensor amounts, std::optional<int64_t> newAxis) const;
};

// 8-bit levels that are cast to float32, and then perhaps shifted and scaled.
struct Dequantized {
  Value* levels;
  std::vector<Adjustment> steps;  // in order

  static std::optional<Dequantized> of(const Value* value);

  // What the levels are less, if the first step shifts them by whole numbers of their range; one
  // number for all, or one for each place along that step's axis.
  std::optional<Ints> zeroPoints() const;
};

// Whether the op is a max pool in which every window holds an element.
bool isFullMaxPool(const Operation& op, const ShapeContext& shapes);
// How many of its first operands an op only picks its elements from, as a concat or a max pool
// does.
size_t copiedOperands(const Operation& op);

// Whether 8-bit levels lie from 0 to 127, whatever the weights are, as Paddle's do after a relu.
bool hasSevenBits(const Value* levels, const ShapeContext& shapes);

}  // namespace pirc
