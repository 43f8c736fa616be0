// What the schedules of contractions share to keep their operands in cache.
#pragma once

#include "codegen/cpu/contraction/tile_emitter.h"
#include "codegen/cpu/contraction/tile_shape.h"

namespace pirc::cpu {

// The depth of a slice is a multiple of this. So a slice of an input starts a cache line if the
// input does, and holds whole groups of interleaved rows.
inline constexpr int64_t kSliceGrain = kCacheLineBytes / sizeof(float);
static_assert(kSliceGrain % PackedLayout::kLargestInterleave == 0);

// `total` things in as few pieces as `largest` allows, all of one size but for the last.
struct EvenPieces {
  EvenPieces(DimExpr total, int64_t largest);
  DimExpr count, size;
};

// Covers a depth by slices of `size`, of which the last may be short.
void forSlices(loop::Builder& builder, DimExpr depth, int64_t size,
               const std::function<void(DimExpr first, DimExpr length)>& body);

// Gives the vectors of a block of channels. The last block may be narrower than the others, and
// then gets code of its own.
void withChannelsOf(loop::Builder& builder, const Contraction& contraction, const TileShape& tile,
                    DimExpr block, const std::function<void(const std::vector<Strip>&)>& body);

// The part of a contraction without groups that takes `length` steps along the depth from `first`.
Contraction sliceOf(Contraction contraction, DimExpr first, DimExpr length);

// A tile's share of prefetching `panels` panels of weights from `offset` on, as deep as the
// contraction goes. The tile is the one of this `number`, among `tiles` that share the work.
std::vector<PrefetchStream> shareOfWeights(loop::Builder& builder, const Contraction& contraction,
                                           DimExpr offset, int64_t panels, DimExpr number,
                                           DimExpr tiles);

// Partial sums, in scratch memory.
struct PartialSums {
  loop::Ref memory;
  DType dtype;
  // Of a tile's first pixel and channel, and from one pixel to the next.
  DimExpr offset;
  int64_t pixelStride;

  // Each plus its own of `sums`.
  loop::Refs plus(loop::Builder& builder, const Tile& tile, const loop::Refs& sums) const;
  void store(loop::Builder& builder, const Tile& tile, const loop::Refs& sums) const;
};

}  // namespace pirc::cpu
