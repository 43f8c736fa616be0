#include "analysis/row_ring.h"

#include "ops/contractions.h"
#include "ops/kernel.h"
#include "support/arithmetic.h"

namespace pirc {

RowRing::RowRing(const Operation& depthwise) {
  const prim::ConvGeometry geometry = prim::ConvGeometry::of(depthwise);
  const auto spanOf = [&](size_t axis) {
    const int64_t taps = depthwise.operand(1)->type.shape[axis].constant().value_or(1);
    return std::max<int64_t>(taps - 1, 0) * geometry.dilations[axis] + 1;
  };
  rows = spanOf(0);
  columns = spanOf(1);
  rowStep = geometry.strides[0];
  columnStep = geometry.strides[1];
  // An odd number of cache lines, so that the pixels of a row fall into different sets.
  const Type& input = depthwise.operand(0)->type;
  const int64_t bytes = chainedPixelStride(input) * static_cast<int64_t>(sizeOf(input.dtype));
  pixelBytes = (piecesOf(bytes, kCacheLineBytes) | 1) * kCacheLineBytes;
}

int64_t RowRing::widestStrip(int64_t otherPixelBytes, const Caches& caches) const {
  // Longer bands than the shortest fill the first-level cache at most, and none has more than this.
  constexpr int64_t kLargestFirstLevel = 128 << 10;
  const int64_t bands = std::max(kShortestBand * otherPixelBytes, kLargestFirstLevel);
  const int64_t room = std::min(caches.secondLevel / 2, kChainScratchBytes - bands);
  const int64_t spareColumns = room / pixelBytes / rows - columns;
  return spareColumns < 0 ? 0 : (spareColumns / columnStep + 1) / kStripGrain * kStripGrain;
}

}  // namespace pirc
