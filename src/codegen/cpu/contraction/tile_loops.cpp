#include "codegen/cpu/contraction/tile_loops.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/contraction/prefetching.h"
#include "support/text.h"

namespace pirc::cpu {

TileLoops::TileLoops(Scheduling& scheduling, const Tiling& tiling)
    : builder_(scheduling.builder),
      tiling_(tiling),
      contraction_(tiling.contraction),
      epilogue_(scheduling, contraction_),
      hasFewRegisters_(scheduling.unit.hasFewRegisters()) {
  if (!tiling.slice) return;
  const int64_t sums = tiling.mostTilesInChunk() * tiling.tile.pixels * tiling.tile.channels();
  partialSums_ =
      builder_.scratch(sums * static_cast<int64_t>(sizeOf(contraction_.types.accumulator)));
}

void TileLoops::emit(const TileRange& tiles, const PrefetchRanges& toPrefetch) {
  withChannelsOf(builder_, contraction_, tiling_.tile, tiles.block,
                 [&](const std::vector<Strip>& channels) {
                   // All tiles of the run skip the same taps.
                   const Tile first = {tiling_.run.pixelsFrom(builder_, tiles.outer, 0, 1),
                                       tiling_.run.isRow(), tiles.group, channels};
                   const BlockWork work = {tiles, toPrefetch, channels,
                                           skippedProducts(builder_, contraction_, first)};
                   // Computed here, they are hoisted out of the loop over the tiles.
                   if (!work.padding.empty()) startingSums(first, work.padding);
                   const auto emitSlice = [&](DimExpr start, DimExpr depth) {
                     forTiles(tiles, [&](DimExpr number, const Points& pixels) {
                       emitTile(work, number, pixels, start, depth);
                     });
                   };
                   if (!tiling_.slice) return emitSlice(0, contraction_.depth);
                   forSlices(builder_, contraction_.depth, *tiling_.slice, emitSlice);
                 });
}

void TileLoops::emitAcrossBlocks(const TileRange& tiles, DimExpr endBlock,
                                 const PrefetchRanges& toPrefetch) {
  forTiles(tiles, [&](DimExpr number, const Points& pixels) {
    epilogue_.hoist(pixels);
    builder_.loop(tiles.block, endBlock, 1, [&](DimExpr block) {
      TileRange ofBlock = tiles;
      ofBlock.block = block;
      withChannelsOf(
          builder_, contraction_, tiling_.tile, block, [&](const std::vector<Strip>& channels) {
            emitTile({ofBlock, toPrefetch, channels}, number, pixels, 0, contraction_.depth);
          });
    });
  });
}

// The last few tiles are short ones, if there are such, and the very last moves back until it fits.
// So it may compute some results twice. A run that is shorter than a tile goes pixel by pixel.
void TileLoops::forTiles(const TileRange& tiles, const TileBody& body) {
  const int pixels = tiling_.tile.pixels;
  const DimExpr length = tiles.pixels;
  const auto cover = [&](DimExpr begin, DimExpr end, int height, DimExpr lead) {
    builder_.loop(begin, end, 1, [&](DimExpr tile) {
      DimExpr first = tiles.firstPixel + tile * height;
      if (height > 1 && mod(length, pixels) != 0) {
        const DimExpr fitting = min(lead + tile * height, length - height);
        first = builder_.name(builder_.index(tiles.firstPixel + fitting),
                              rangeBetween(0, max(tiling_.run.length, 2)));
      }
      body(tile - tiles.firstTile, tiling_.run.pixelsFrom(builder_, tiles.outer, first, height));
    });
  };
  const int shortPixels = tiling_.shortTilePixels(), saved = pixels - shortPixels;
  const auto byTiles = [&] {
    if (saved == 0) return cover(tiles.firstTile, tiles.endTile, pixels, 0);
    const DimExpr count = ceilDiv(length, pixels);
    const DimExpr whole = max(count - floorDiv(count * pixels - length, saved), 0);
    cover(tiles.firstTile, min(tiles.endTile, whole), pixels, 0);
    if (whole == count) return;
    cover(max(tiles.firstTile, whole), tiles.endTile, shortPixels, whole * saved);
  };
  if (pixels == 1) return byTiles();
  const Condition fillsTile = atLeast(length, pixels);
  builder_.when(saved == 0 ? fillsTile : anyOf({fillsTile, equal(length, shortPixels)}), byTiles,
                [&] { cover(0, length, 1, 0); });
}

// Adds the products of `depth` steps from `start` to the tile's sums.
void TileLoops::emitTile(const BlockWork& work, DimExpr number, const Points& pixels, DimExpr start,
                         DimExpr depth) {
  const TileRange& tiles = work.tiles;
  const Contraction slice = sliceOf(contraction_, start, depth);
  const DType accumulator = contraction_.types.accumulator;
  const int64_t width = tiling_.tile.channels();
  const auto height = static_cast<int>(pixels.size());
  const Tile tile = {
      .pixels = pixels,
      .isRow = tiling_.run.isRow(),
      .group = tiles.group,
      .channels = work.channels,
      .weightsFitFirstLevel =
          height == 1 || (tiling_.blockFitsFirstLevel() && !tiling_.hasBlocksInside),
      .streams = tiling_.weightsExceedCache
                     ? shareOfNextWeights(builder_, tiling_, tiles, number, slice, start)
                     : shareOfPixels(builder_, tiling_, tiles, number, work.toPrefetch),
      .fillsRegisters = contraction_.isDepthwise && hasFewRegisters_};
  if (contraction_.isDepthwise && !work.toPrefetch.empty()) {
    prefetchShare(builder_, work.toPrefetch, height, *tiling_.blocks().constant(),
                  tiles.block * builder_.name(tiles.endTile - tiles.firstTile) + number);
  }
  const int64_t rows = height == 1 ? 1 : tiling_.tile.pixels;
  const PartialSums partial = {partialSums_, accumulator, number * rows * width, width};

  // A later slice starts from zero, so that each slice is one block of a long sum.
  const loop::Refs initial = builder_.choose(
      equal(start, 0), [&] { return startingSums(tile, work.padding); },
      [&] { return epilogue_.startingSums(tile, std::nullopt); });
  loop::Refs own = addProducts(builder_, slice, tile, initial);
  const loop::Refs sums = builder_.choose(
      equal(start, 0), [&] { return own; }, [&] { return partial.plus(builder_, tile, own); });

  const auto finish = [&] { epilogue_.store(tile, sums); };
  if (!tiling_.slice) return finish();
  builder_.when(equal(start + depth, contraction_.depth), finish,
                [&] { partial.store(builder_, tile, sums); });
}

// `padding` is empty, or has a term for each vector.
loop::Refs TileLoops::startingSums(const Tile& tile, const loop::Refs& padding) {
  loop::Refs sums = epilogue_.startingSums(tile, tiling_.bias);
  for (size_t i = 0; i < sums.size() && !padding.empty(); ++i) {
    sums[i] = builder_.apply(ScalarOp::Add, {sums[i], padding[i % padding.size()]});
  }
  return sums;
}

}  // namespace pirc::cpu
