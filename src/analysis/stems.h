// The first convolution of a network, which reads a picture's few channels.
#pragma once

#include "ops/contractions.h"

namespace pirc {

// Whether floats compute it faster than 8-bit integers would. Those must be interleaved first, and
// fill a dot product only with three or four channels, which only a large filter repays.
inline bool isSmallStem(const Operation& op) {
  constexpr int64_t kFullDepth = 4, kLargeFilter = 2048;
  if (!op.is(prim::kConv) || prim::ConvGeometry::of(op).groups > 1) return false;
  const Type& filter = op.operand(1)->type;
  const int64_t depth = *filter.shape[1].constant();
  return depth <= kFullDepth &&
         (depth < kFullDepth - 1 || *filter.count().constant() < kLargeFilter);
}

}  // namespace pirc
