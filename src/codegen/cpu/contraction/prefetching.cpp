#include "codegen/cpu/contraction/prefetching.h"

#include "codegen/cpu/contraction/blocking.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {

PrefetchRanges rangesFrom(Scheduling& scheduling, const Contraction& contraction,
                          const PixelRun& inputs, const PixelRun& results, const Point& pixel) {
  const std::optional<int64_t> channels = contraction.channels.constant();
  const int64_t depth = contraction.depth.constant().value_or(0);
  if (contraction.isDepthwise || !results.isRow() || contraction.groups > 1 || !channels ||
      depth == 0) {
    return {};
  }
  const Axis& row = results.axes[0];
  const Point from = pixel.at(contraction.channelAxis.index, 0);
  PrefetchRanges ranges = rangesOfBody(scheduling, row, *channels, from);
  if (!contraction.windows.empty() || !inputs.isRow()) return ranges;
  const auto input =
      rangeOf(scheduling, contraction.inputBuffer, contraction.inputOffset, row, depth, from);
  if (input) ranges.push_back(*input);
  return ranges;
}

// Each row is the first to read some rows of the input. If those are several, their prefetch must
// be a whole row ahead.
PrefetchRange depthwiseInputFrom(loop::Builder& builder, const Contraction& contraction,
                                 DimExpr image, DimExpr row, DimExpr column) {
  const WindowAxis& down = contraction.windows[0];
  const WindowAxis& across = contraction.windows[1];
  const int64_t perPixel = down.step * across.step * *contraction.channels.constant();
  const DimExpr inputRow = down.start(row) + down.reach() + (down.step > 1 ? 1 : 0);
  const DimExpr start = substitute(contraction.inputOffset,
                                   Point().at(contraction.pixelAxes[0].index, image).indices);
  const DType dtype = contraction.types.left;
  return {builder.address(builder.buffer(contraction.inputBuffer), dtype,
                          start + inputRow * down.inputStride + column * perPixel),
          dtype, perPixel};
}

PrefetchRanges depthwiseRangesFrom(Scheduling& scheduling, const Contraction& contraction,
                                   DimExpr image, DimExpr row, DimExpr column) {
  const std::vector<Axis>& axes = contraction.pixelAxes;
  const Point from = Point().at(axes, {image, row, column}).at(contraction.channelAxis.index, 0);
  PrefetchRanges ranges = rangesOfBody(scheduling, axes[2], *contraction.channels.constant(), from);
  ranges.push_back(depthwiseInputFrom(scheduling.builder, contraction, image, row, column));
  return ranges;
}

void prefetchShare(loop::Builder& builder, const PrefetchRanges& ranges, int64_t pixels,
                   int64_t blocks, DimExpr number) {
  // More prefetches at once would only wait for one another.
  constexpr int64_t kMostBytes = 12 * kCacheLineBytes;
  for (const PrefetchRange& range : ranges) {
    const int64_t share = piecesOf(range.perPixel * pixels, blocks);
    const int64_t bytes = share * static_cast<int64_t>(sizeOf(range.dtype));
    builder.prefetch(builder.advance(range.start, range.dtype, number * share), loop::Cache::Second,
                     std::min(bytes, kMostBytes));
  }
}

std::vector<PrefetchStream> shareOfPixels(loop::Builder& builder, const Tiling& tiling,
                                          const TileRange& tiles, DimExpr number,
                                          const PrefetchRanges& ranges) {
  // More prefetches than this in a step would only wait for one another.
  constexpr int64_t kMostPerStep = 128;
  const DimExpr steps = tiling.contraction.products();
  return mapTo(ranges, [&](const PrefetchRange& range) {
    const DimExpr perStep =
        min(ceilDiv(range.perPixel * tiling.tile.pixels, tiling.blocks() * steps), kMostPerStep);
    const DimExpr tilesBefore =
        tiles.block * builder.name(tiles.endTile - tiles.firstTile) + number;
    return PrefetchStream{builder.advance(range.start, range.dtype, tilesBefore * steps * perStep),
                          range.dtype, perStep};
  });
}

std::vector<PrefetchStream> shareOfNextWeights(loop::Builder& builder, const Tiling& tiling,
                                               const TileRange& tiles, DimExpr number,
                                               const Contraction& slice, DimExpr start) {
  const Contraction& whole = tiling.contraction;
  const int64_t panelWidth = whole.layout.panelWidth;
  const DimExpr end = start + slice.depth;
  const DimExpr isLastSlice = builder.name(floorDiv(end, whole.depth));
  const DimExpr panel = floorDiv((tiles.block + isLastSlice) * tiling.tile.channels(), panelWidth);
  // The weights change only along the outer axes.
  const DimExpr offset = substitute(whole.weightOffset, tiles.outer.indices) +
                         tiles.group * whole.weightGroupStride + panel * whole.panelStride +
                         (end - isLastSlice * whole.depth) * panelWidth;
  // A run of unknown length may be as short as one task.
  const DimExpr length = tiling.run.length;
  const int64_t usualTiles =
      std::min(tiling.tilesInChunk().constant().value_or(tiling.tilesInTask()),
               ceilDiv(length, tiling.tile.pixels).range().max);
  const DimExpr sharers =
      length.constant() ? usualTiles : max(tiles.endTile - tiles.firstTile, usualTiles);
  return shareOfWeights(builder, slice, offset, piecesOf(tiling.tile.channels(), panelWidth),
                        number, sharers);
}

}  // namespace pirc::cpu
