// Computes one register tile of a contraction.
#pragma once

#include "codegen/body/contraction.h"
#include "codegen/cpu/loop/builder.h"

namespace pirc::cpu {

// Memory that a dense tile prefetches into the second-level cache, on behalf of later tiles.
struct PrefetchStream {
  loop::Address start;
  DType dtype;
  DimExpr perStep;  // elements, for each step along the depth
  // Whether each tap has its own part of the stream, which lies where that tap's weights do.
  bool followsTaps = false;
};

struct Tile {
  std::vector<Point> pixels;
  // Whether the pixels are neighbours along the last axis, and alike along the others.
  bool isRow = true;
  DimExpr group;
  std::vector<Strip> channels;  // counted within the group
  // If not, the tile prefetches them into that cache a few steps ahead.
  bool weightsFitFirstLevel = true;
  std::vector<PrefetchStream> streams;
  // A depthwise tile that takes all the registers keeps its own order, or LLVM would spill. Being
  // narrow, it also fetches the next tile's input into the first-level cache.
  bool fillsRegisters = false;

  // Where the sums belong: by pixel, and then by vector.
  std::vector<Point> results(const Contraction& contraction) const;
};

// Points at what taps outside the input read, for so many channels from this one on.
loop::Ref paddingFrom(loop::Builder& builder, const Contraction& contraction, DimExpr channel,
                      int64_t elements);
// That unless the tap is `inside`, which is kNone if it is sure to be.
loop::Address orPadding(loop::Builder& builder, const Contraction& contraction, loop::Address input,
                        loop::Ref inside, DimExpr channel, int64_t elements);

// The sums, after the contraction's products have been added to them, but for the skipped ones.
loop::Refs addProducts(loop::Builder& builder, const Contraction& contraction, const Tile& tile,
                       const loop::Refs& sums);

// A row of pixels skips the rows of taps that lie in the padding. For each vector, this is what
// those would add: 0, or NaN if a weight is not finite. It is empty if no tap is ever skipped.
loop::Refs skippedProducts(loop::Builder& builder, const Contraction& contraction,
                           const Tile& tile);

}  // namespace pirc::cpu
