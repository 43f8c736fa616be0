#include "codegen/cpu/gemm/gemm_loops.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/contraction/prefetching.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {

using loop::Ref;
using loop::Refs;

GemmLoops::GemmLoops(Scheduling& scheduling, const GemmPlan& plan)
    : scheduling_(scheduling),
      builder_(scheduling.builder),
      plan_(plan),
      contraction_(plan.contraction),
      epilogue_(scheduling, contraction_) {
  int64_t used = 0;
  const auto take = [&](int64_t bytes) {
    const int64_t start =
        std::exchange(used, used + piecesOf(bytes, kCacheLineBytes) * kCacheLineBytes);
    return bytes == 0 ? loop::kNone : builder_.pointer({builder_.sharedScratch(used), start});
  };
  packedRows_ = take(plan.packedInputBytes());
  packedWeights_ = take(plan.packedWeightBytes());
  partialSums_ = take(plan.partialSumBytes());
}

void GemmLoops::emit(const Chunk& chunk, DimExpr firstBlock, DimExpr endBlock,
                     const PrefetchRanges& toPrefetch) {
  builder_.when(
      atLeast(chunk.pixels, plan_.form.pixels),
      [&] { emitTiles(plan_.form, chunk, firstBlock, endBlock, toPrefetch); },
      [&] { emitTiles(plan_.single, chunk, firstBlock, endBlock, {}); });
}

void GemmLoops::emitTiles(const TileForm& form, const Chunk& chunk, DimExpr firstBlock,
                          DimExpr endBlock, const PrefetchRanges& toPrefetch) {
  RowPacker packer(scheduling_, plan_, form, packedRows_);
  const DimExpr tiles = builder_.name(ceilDiv(chunk.pixels, form.pixels));
  const auto packRows = [&](const Slice& slice) {
    if (!form.multiplier.ofMatrices()) return packer.pack(chunk, slice, 0);
    // Its rows are in pairs, so a last tile that has moved back needs rows of its own.
    const DimExpr before = (tiles - 1) * form.pixels;
    builder_.loop(0, 2, 1, [&](DimExpr isLast) {
      packer.pack(
          {chunk.outer, chunk.group,
           builder_.name(builder_.index(chunk.first + isLast * (chunk.pixels - form.pixels))),
           builder_.name(builder_.index(before + isLast * (form.pixels - before)))},
          slice, builder_.name(builder_.index(isLast * before)));
    });
  };
  const auto emitSpan = [&](DimExpr first, DimExpr end) {
    plan_.forSlices(builder_, [&](const Slice& slice) {
      if (form.packsInput) packRows(slice);
      const Pass pass = {form, chunk, toPrefetch, packer, slice, tiles, first, end};
      builder_.loop(first, end, 1, [&](DimExpr block) {
        withChannelsOf(builder_, contraction_, plan_.tile, block, [&](std::vector<Strip> channels) {
          if (form.multiplier.ofMatrices()) channels.back().lanes = plan_.tile.lanes;
          emitBlock(pass, block, channels);
        });
      });
    });
  };
  if (plan_.blocksInSpan == plan_.blocks()) return emitSpan(firstBlock, endBlock);
  builder_.loop(firstBlock, endBlock, plan_.blocksInSpan, [&](DimExpr first) {
    emitSpan(first, builder_.name(min(first + plan_.blocksInSpan, endBlock)));
  });
}

// In the first panel of the group.
DimExpr GemmLoops::weightOffset(const Chunk& chunk, DimExpr step) const {
  return substitute(contraction_.weightOffset, chunk.outer.indices) +
         chunk.group * contraction_.weightGroupStride + step * contraction_.layout.panelWidth;
}

void GemmLoops::emitBlock(const Pass& pass, DimExpr block, const std::vector<Strip>& channels) {
  const TileForm& form = pass.form;
  const Chunk& chunk = pass.chunk;
  const Slice& slice = pass.slice;
  const BlockWeights weights(builder_, plan_, form, channels, weightOffset(chunk, slice.start),
                             slice.length, packedWeights_);
  const Refs excess = form.multiplier.flipsSign() ? weights.productsOfZeros(slice.length) : Refs();
  const DType accumulator = contraction_.types.accumulator;
  builder_.loop(0, pass.tiles, 1, [&](DimExpr number) {
    // The last tile moves back until it fits, and so computes some results twice.
    const DimExpr row =
        mod(chunk.pixels, form.pixels) == 0
            ? number * form.pixels
            : builder_.name(builder_.index(min(number * form.pixels, chunk.pixels - form.pixels)));
    const DimExpr first = builder_.name(builder_.index(chunk.first + row),
                                        rangeBetween(0, max(plan_.results.length, 2)));
    const Tile tile = {
        .pixels = plan_.results.pixelsFrom(builder_, chunk.outer, first, form.pixels),
        .group = chunk.group,
        .channels = channels,
        .weightsFitFirstLevel = form.pixels == 1 || plan_.blockFitsFirstLevel,
        .streams = shareOfNextWeights(pass, block, number)};
    prefetchPixels(pass, block, number);

    TileRows rows = {};
    if (form.packsInput) {
      rows = {pass.packer.rowAt(form.multiplier.ofMatrices() ? number * form.pixels : row),
              plan_.rowStride};
    } else {
      const auto offsetAt = [&](DimExpr pixel) {
        return substitute(contraction_.inputOffset,
                          chunk.outer.at(plan_.inputs.axes[0].index, pixel).indices);
      };
      rows = {builder_.address(builder_.buffer(contraction_.inputBuffer), contraction_.types.left,
                               offsetAt(first) + chunk.group * contraction_.depth + slice.start),
              offsetAt(1) - offsetAt(0)};
    }

    // A later slice starts from zero, so that each slice is one block of a long sum.
    const auto startFrom = [&](std::optional<int> bias) {
      Refs sums = epilogue_.startingSums(tile, bias);
      for (size_t i = 0; i < sums.size() && !excess.empty(); ++i) {
        sums[i] = builder_.apply(ScalarOp::Sub, {sums[i], excess[i % excess.size()]});
      }
      return sums;
    };
    const Condition isFirst = equal(slice.start, 0);
    Refs own = multiplyTile(builder_, form, tile, rows, weights, slice.length,
                            builder_.choose(isFirst, std::bind_front(startFrom, plan_.bias),
                                            std::bind_front(startFrom, std::nullopt)));
    if (!plan_.isSliced()) return epilogue_.store(tile, own);
    const int64_t width = plan_.tile.channels();
    const DimExpr offset =
        ((block - pass.firstBlock) * plan_.pixelsInChunk() + number * form.pixels) * width;
    const PartialSums partial = {partialSums_, accumulator, offset, width};
    const Refs sums = builder_.choose(
        isFirst, [&] { return own; }, [&] { return partial.plus(builder_, tile, own); });
    builder_.when(
        equal(slice.start + slice.length, plan_.rowDepth), [&] { epilogue_.store(tile, sums); },
        [&] { partial.store(builder_, tile, sums); });
  });
}

// Those of the span's next block, or else of its first block's next slice, or of the next span.
std::vector<PrefetchStream> GemmLoops::shareOfNextWeights(const Pass& pass, DimExpr block,
                                                          DimExpr tile) {
  if (!plan_.weightsExceedCache || pass.form.pixels == 1) return {};
  DimExpr next = block + 1, step = 0;
  if (plan_.isSliced()) {
    const DimExpr end = pass.slice.start + pass.slice.length;
    const DimExpr endsSpan = builder_.name(builder_.index(max(next + 1 - pass.endBlock, 0)));
    const DimExpr endsRow = builder_.name(builder_.index(floorDiv(end, plan_.rowDepth)));
    next =
        builder_.name(builder_.index(next - endsSpan * (1 - endsRow) * (next - pass.firstBlock)));
    step = pass.slice.start + endsSpan * (pass.slice.length - endsRow * plan_.rowDepth);
  }
  const int64_t panelWidth = contraction_.layout.panelWidth;
  Contraction slice = contraction_;
  slice.depth = pass.slice.length;
  const DimExpr offset =
      weightOffset(pass.chunk, step) +
      floorDiv(next * plan_.tile.channels(), panelWidth) * contraction_.panelStride;
  const int64_t panels = piecesOf(plan_.tile.channels(), panelWidth);
  // Only a chunk that cannot have a tile for each panel makes some tiles take several.
  const DimExpr sharers = max(pass.tiles, std::min(panels, plan_.tilesInChunk));
  return shareOfWeights(builder_, slice, offset, panels, tile, sharers);
}

void GemmLoops::prefetchPixels(const Pass& pass, DimExpr block, DimExpr tile) {
  prefetchShare(builder_, pass.toPrefetch, pass.form.pixels, plan_.blocks(),
                block * pass.tiles + tile);
}

PrefetchRanges GemmLoops::rangesFrom(const Point& pixel) {
  return cpu::rangesFrom(scheduling_, contraction_, plan_.inputs, plan_.results, pixel);
}

}  // namespace pirc::cpu
