// How a contraction is cut up for the registers and the caches. From the outside in:
//
//   for each outer pixel index, and each group of channels
//     for each chunk of the run of pixels     its input stays in the second-level cache
//       for each block of output channels     as wide as a tile
//         for each slice of the depth         one, unless a block's weights exceed the cache
//           for each tile of the chunk        its sums stay in registers
//
// A task, the unit that threads share out, is a few tiles of one chunk, for one block.
//
// Nothing can prefetch for an epilogue that must work out where a pixel lies, as behind a resize.
// The loop over the blocks then goes inside that over the tiles. So the blocks share that work, and
// the hardware sees each pixel's channels read in order.
#pragma once

#include "codegen/cpu/contraction/pixel_run.h"
#include "codegen/cpu/contraction/tile_shape.h"
#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

struct Tiling {
  // In a chain, the chain's bands take the place of chunks and tasks.
  Tiling(Scheduling& scheduling, bool isInChain);

  Contraction contraction;
  // The node that the sums start from.
  std::optional<int> bias;
  PixelRun run;
  TileShape tile;
  Caches caches;
  // If so, each chunk fetches all of the weights again.
  bool weightsExceedCache;
  // The depth of a slice, if there are several.
  std::optional<int64_t> slice;
  bool hasBlocksInside = false;

  DimExpr blocks() const { return ceilDiv(contraction.channels, tile.channels()); }
  int64_t tilesInTask() const;
  int64_t pixelsInTask() const { return tilesInTask() * tile.pixels; }
  int64_t mostTilesInChunk() const;
  // The last chunk may have fewer.
  DimExpr tilesInChunk() const;
  // Of the tiles that end a run, where those save enough to be worth their code; else of any tile.
  int shortTilePixels() const;
  // Those that so many output channels read; 0 if only the run knows.
  int64_t weightBytes(DimExpr channels) const;
  bool blockFitsFirstLevel() const { return weightBytes(tile.channels()) <= caches.firstLevel / 2; }

 private:
  int64_t tasksInChunk() const;
  std::optional<int64_t> chooseSlice() const;
};

// Some neighbouring tiles, for one block of one group.
struct TileRange {
  Point outer;
  DimExpr group, block;
  // The part of the run within which tiles are counted.
  DimExpr firstPixel, pixels;
  DimExpr firstTile, endTile;
};

}  // namespace pirc::cpu
