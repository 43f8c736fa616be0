// A contraction with few output channels would leave most lanes of an ordinary tile idle. Here the
// depth runs across the lanes instead, and each result has a vector of sums, which is added up
// last.
//
//   for each group, and each row of pixels
//     pack the weights by channel           unless the last row's serve
//     for each tile of the row              a few pixels, by all the channels
//       for each tap, or each row of taps
//         for each vector along the depth
#pragma once

#include "codegen/body/contraction.h"
#include "codegen/cpu/lane_product.h"
#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

struct InnerProductPlan {
  LaneProduct product;
  int lanes;
  int64_t channels, depth, taps;
  // Of a tile, and those of one row of the window that share its loads of the input.
  int pixels = 1;
  int64_t tapsTogether = 1;

  // The elements along the depth that one vector of sums takes at once.
  int step() const { return lanes * static_cast<int>(product.depth); }
  int64_t paddedDepth() const;
  int64_t packedBytes() const;
};

// There is none unless it is clearly faster than tiles with the channels across their lanes.
std::optional<InnerProductPlan> planInnerProducts(const Scheduling& scheduling, bool isInChain);

}  // namespace pirc::cpu
