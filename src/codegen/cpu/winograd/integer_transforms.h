// Winograd's F(4x4, 3x3) in integers, along one axis. Its results are exact.
//
// The points are 0, 1, -1, 2, -1/2 and infinity. With 30 G for the filter's matrix, all three
// matrices are whole:
//
//   B^T = 2  3 -4 -3  2  0    30 G = 15  0  0    A^T = 1  1  1  1  8  0
//         0  2  5  1 -2  0            5  5  5          0  1 -1  2 -4  0
//         0  2  1 -5  2  0            5 -5  5          0  1  1  4  2  0
//         0 -1 -2  1  2  0            1  2  4          0  1 -1  8 -1  1
//         0 -2  1  2 -1  0            4 -2  1
//         0  2  3 -4 -3  2            0  0 15
//
// Along both axes, an input of either sign grows to at most 98 * 255, and an int8 weight to
// 225 * 128, so both fit int16. The sums may wrap around, and give 900 times each output modulo
// 2^32. The factor 225 has an inverse, and the factor 4 leaves 30 bits of the output. The usual
// points, with -2 for -1/2, would leave only 26.
#pragma once

#include "codegen/cpu/loop/builder.h"
#include "target/contraction_types.h"

namespace pirc::cpu {

class IntegerTransforms {
 public:
  // Along one axis, the outputs of a patch and its points.
  static constexpr int64_t kPatch = 4, kSide = 6;
  static constexpr int64_t kPoints = kSide * kSide;
  static constexpr ContractionTypes kProductTypes = {DType::Int16, DType::Int16, DType::Int32};
  // The most input channels of this type for which every output is sure to fit those 30 bits.
  static int64_t deepestInput(DType dtype);

  explicit IntegerTransforms(loop::Builder& builder) : builder_(builder) {}

  loop::Refs ofInput(const loop::Refs& inputs);
  // One point at a time, since all of them would not fit in registers.
  loop::Ref ofFilter(const loop::Refs& taps, int64_t point);
  loop::Refs toOutput(const loop::Refs& values);
  // The output, from what `toOutput` gives along both axes.
  loop::Ref unscaled(loop::Ref value);

 private:
  loop::Ref add(loop::Ref a, loop::Ref b) { return builder_.apply(ScalarOp::Add, {a, b}); }
  loop::Ref sub(loop::Ref a, loop::Ref b) { return builder_.apply(ScalarOp::Sub, {a, b}); }
  loop::Ref twice(loop::Ref value) { return add(value, value); }
  loop::Ref times(int64_t factor, loop::Ref value);

  loop::Builder& builder_;
};

}  // namespace pirc::cpu
