// A depthwise or pointwise convolution as a stage of a chain: it computes one band at a time.
#include "codegen/cpu/chain_stage.h"
#include "codegen/cpu/contraction/prefetching.h"
#include "codegen/cpu/contraction/tile_loops.h"
#include "codegen/cpu/depthwise/schedule_depthwise.h"
#include "codegen/cpu/gemm/gemm.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

class ContractionStage : public ChainStage {
 public:
  explicit ContractionStage(Scheduling& scheduling)
      : scheduling_(scheduling),
        builder_(scheduling.builder),
        tiling_(scheduling, /*isInChain=*/true),
        loops_(scheduling, tiling_) {}

  int64_t prefetchTime() const override {
    return tiling_.weightBytes(tiling_.contraction.channels);
  }

  PrefetchRanges rangesAfter(const Band& band) override {
    if (tiling_.contraction.isDepthwise) {
      return {depthwiseInputAfter(builder_, tiling_.contraction, band)};
    }
    const PixelRun& run = tiling_.run;
    const Point row = run.outerPoint({band.image, band.nextRow});
    return rangesFrom(scheduling_, tiling_,
                      row.at(run.axes[0].index, runIsImage() ? band.end : band.nextColumn));
  }

  void cover(const Band& band, const PrefetchRanges& toPrefetch) override {
    const auto coverPart = [&](DimExpr row, DimExpr begin, DimExpr end) {
      TileRange tiles = {.outer = tiling_.run.outerPoint({band.image, row}),
                         .firstPixel = begin,
                         .pixels = builder_.name(builder_.index(end - begin),
                                                 {1, tiling_.run.length.range().max})};
      tiles.endTile = builder_.name(ceilDiv(tiles.pixels, tiling_.tile.pixels));
      const DimExpr done = runIsImage() ? 0 : row * band.width + begin - band.begin;
      const PrefetchRanges rest = mapTo(
          toPrefetch, [&](const PrefetchRange& range) { return range.after(builder_, done); });
      builder_.loop(0, tiling_.blocks(), 1, [&](DimExpr block) {
        tiles.block = block;
        loops_.emit(tiles, rest);
      });
    };
    if (runIsImage()) return coverPart(0, band.begin, band.end);
    band.forRows(builder_, coverPart);
  }

 private:
  // Otherwise it is one row.
  bool runIsImage() const { return tiling_.run.outerAxes.size() == 1; }

  Scheduling& scheduling_;
  loop::Builder& builder_;
  Tiling tiling_;
  TileLoops loops_;
};

}  // namespace

std::unique_ptr<ChainStage> contractionStage(Scheduling& scheduling) {
  if (isDepthwiseOfBytes(scheduling)) return depthwiseStage(scheduling);
  if (isGemm(scheduling)) return gemmStage(scheduling);
  return std::make_unique<ContractionStage>(scheduling);
}

}  // namespace pirc::cpu
