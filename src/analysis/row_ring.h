// A chain can feed a depthwise convolution from a ring buffer, which holds the rows of the input
// that one row of outputs reads. A wide image goes in strips, so that those rows stay in cache.
#pragma once

#include "ir/operation.h"
#include "target/caches.h"

namespace pirc {

// What a chain's intermediates may take of a kernel's scratch memory.
inline constexpr int64_t kChainScratchBytes = int64_t{384} << 10;
// The fewest pixels for which those must have room.
inline constexpr int64_t kShortestBand = 48;

struct RowRing {
  explicit RowRing(const Operation& depthwise);

  // Of the window, in pixels of the input.
  int64_t rows, columns;
  int64_t rowStep, columnStep;
  int64_t pixelBytes;

  // A strip's width is a multiple of this, as of the usual tiles.
  static constexpr int64_t kStripGrain = 12;

  int64_t columnsFor(int64_t outputs) const { return (outputs - 1) * columnStep + columns; }
  // In outputs, if the chain's other intermediates take so many bytes a pixel. It may be 0.
  int64_t widestStrip(int64_t otherPixelBytes, const Caches& caches) const;
};

}  // namespace pirc
