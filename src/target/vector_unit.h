// An instruction set's vector registers, as a schedule sees them.
#pragma once

#include <algorithm>
#include <bit>

#include "support/dtype.h"
#include "symbolic/dim_expr.h"
#include "target/features.h"

namespace pirc::cpu {

struct VectorUnit {
  int bytes;
  int registers;
  bool hasFma;
  bool hasMasks;  // partial loads and stores cost no more than whole ones
  Features features;

  bool hasFewRegisters() const { return registers <= 16; }

  // The widest vector that `extent` elements can make use of.
  int lanesFor(DType dtype, DimExpr extent) const {
    const int64_t widest = bytes / static_cast<int64_t>(std::max<size_t>(sizeOf(dtype), 4));
    const auto useful = static_cast<uint64_t>(std::clamp<int64_t>(extent.range().max, 1, widest));
    return static_cast<int>(std::bit_ceil(useful));
  }
};

}  // namespace pirc::cpu
