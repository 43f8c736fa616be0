// A depthwise or pointwise convolution as a stage of a chain: it computes one band at a time.
#include "codegen/cpu/chain_stage.h"
#include "codegen/cpu/contraction/prefetching.h"
#include "codegen/cpu/contraction/tile_loops.h"
#include "codegen/cpu/depthwise/schedule_depthwise.h"
#include "codegen/cpu/gemm/gemm.h"
#include "codegen/cpu/inner_product/schedule_inner_product.h"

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
      return depthwiseRangesFrom(scheduling_, tiling_.contraction, band.image, band.nextRow,
                                 band.nextColumn);
    }
    const PixelRun& run = tiling_.run;
    return rangesFrom(scheduling_, tiling_.contraction, run, run, run.pixelAfter(band));
  }

  void cover(const Band& band, const PrefetchRanges& toPrefetch) override {
    tiling_.run.forPartsOf(builder_, band, [&](const PixelRun::Part& part) {
      TileRange tiles = {.outer = part.outer,
                         .firstPixel = part.begin,
                         .pixels = builder_.name(builder_.index(part.end - part.begin),
                                                 {1, tiling_.run.length.range().max})};
      tiles.endTile = builder_.name(ceilDiv(tiles.pixels, tiling_.tile.pixels));
      const PrefetchRanges rest = advanced(builder_, toPrefetch, part.pixelsBefore);
      builder_.loop(0, tiling_.blocks(), 1, [&](DimExpr block) {
        tiles.block = block;
        loops_.emit(tiles, rest);
      });
    });
  }

 private:
  Scheduling& scheduling_;
  loop::Builder& builder_;
  Tiling tiling_;
  TileLoops loops_;
};

}  // namespace

std::unique_ptr<ChainStage> contractionStage(Scheduling& scheduling) {
  if (isDepthwiseOfBytes(scheduling)) return depthwiseStage(scheduling);
  if (const auto plan = planInnerProducts(scheduling, /*isInChain=*/true)) {
    return innerProductStage(scheduling, *plan);
  }
  if (isGemm(scheduling)) return gemmStage(scheduling);
  return std::make_unique<ContractionStage>(scheduling);
}

}  // namespace pirc::cpu
