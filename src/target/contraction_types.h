#pragma once

#include "support/dtype.h"

namespace pirc {

// Each factor of a matmul or convolution is converted, exactly, to the accumulator's type. The
// products are made and summed in that type, and the result has it too.
struct ContractionTypes {
  DType left, right, accumulator;

  bool isUniform() const { return left == accumulator && right == accumulator; }
  // Whether they are those of CPUs' dot products: 8-bit integers that sum in int32, or bfloat16s
  // that sum in float32.
  bool areNarrow() const {
    if (accumulator == DType::Int32) return sizeOf(left) == 1 && sizeOf(right) == 1;
    return accumulator == DType::Float32 && left == DType::BFloat16 && right == left;
  }
  bool operator==(const ContractionTypes&) const = default;
};

}  // namespace pirc
