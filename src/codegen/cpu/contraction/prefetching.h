// What a contraction's tiles prefetch for those that come later. If the weights exceed the cache,
// it is the next weights; otherwise it is the next pixels' inputs, residuals and results.
#pragma once

#include "codegen/cpu/chain_stage.h"
#include "codegen/cpu/contraction/tile_emitter.h"
#include "codegen/cpu/contraction/tiling.h"
#include "codegen/cpu/prefetch.h"

namespace pirc::cpu {

// What a dense contraction reads and writes in order, from this pixel on. The run of the results
// may have merged axes that the inputs' has not.
PrefetchRanges rangesFrom(Scheduling& scheduling, const Contraction& contraction,
                          const PixelRun& inputs, const PixelRun& results, const Point& pixel);

// What a depthwise convolution of images first reads, from this pixel on.
PrefetchRange depthwiseInputFrom(loop::Builder& builder, const Contraction& contraction,
                                 DimExpr image, DimExpr row, DimExpr column);
// That, and what it reads and writes in its epilogue.
PrefetchRanges depthwiseRangesFrom(Scheduling& scheduling, const Contraction& contraction,
                                   DimExpr image, DimExpr row, DimExpr column);

// For a tile whose loops are too short to spread it over, prefetches its share of `ranges` at once.
// The tile has so many `pixels`, and is the one of this `number` among those of all `blocks`.
void prefetchShare(loop::Builder& builder, const PrefetchRanges& ranges, int64_t pixels,
                   int64_t blocks, DimExpr number);

// The share of `ranges` that falls to the tile of this `number` within `tiles`. The tiles of all
// blocks together prefetch as many pixels as they compute.
std::vector<PrefetchStream> shareOfPixels(loop::Builder& builder, const Tiling& tiling,
                                          const TileRange& tiles, DimExpr number,
                                          const PrefetchRanges& ranges);

// Likewise its share of the weights that follow `slice`, which starts at the step `start`: those of
// the next slice, or of the next block.
std::vector<PrefetchStream> shareOfNextWeights(loop::Builder& builder, const Tiling& tiling,
                                               const TileRange& tiles, DimExpr number,
                                               const Contraction& slice, DimExpr start);

}  // namespace pirc::cpu
