// A contraction as a kernel of its own: the outer loops of tiling.h, which become its tasks.
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/contraction/prefetching.h"
#include "codegen/cpu/contraction/tile_loops.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

// A task's indices, or their extents. The last changes fastest.
struct TaskPosition {
  Dims outer;
  DimExpr group, chunk, block, withinChunk;

  Dims flattened() const {
    Dims all = outer;
    all.insert(all.end(), {group, chunk, block, withinChunk});
    return all;
  }
  static TaskPosition from(const Dims& all, size_t outerAxes) {
    const auto inner = all.begin() + static_cast<int64_t>(outerAxes);
    return {{all.begin(), inner}, inner[0], inner[1], inner[2], inner[3]};
  }
};

// A block of a depthwise convolution takes a line or two of each pixel, which the hardware does not
// see coming.
bool prefetchesRows(const Contraction& contraction) {
  return contraction.isDepthwise && contraction.windows.size() == 2 &&
         contraction.channels.constant() &&
         contraction.windows[1].inputStride == contraction.channels;
}

}  // namespace

DimExpr scheduleContraction(Scheduling& scheduling) {
  loop::Builder& builder = scheduling.builder;
  const Tiling tiling(scheduling, /*isInChain=*/false);
  TileLoops loops(scheduling, tiling);
  const PixelRun& run = tiling.run;
  const int64_t pixelsInTask = tiling.pixelsInTask();
  const DimExpr allTiles = ceilDiv(run.length, tiling.tile.pixels);
  const DimExpr tilesInChunk = tiling.tilesInChunk();
  const EvenPieces tasks(tilesInChunk, tiling.tilesInTask());
  const TaskPosition extents = {mapTo(run.outerAxes, std::mem_fn(&Axis::extent)),
                                tiling.contraction.groups, ceilDiv(allTiles, tilesInChunk),
                                tiling.blocks(), tasks.count};

  // A thread's neighbouring tasks come together, up to `end`. They lie within a chunk, or else they
  // are the blocks of a chunk that is one task long.
  Dims box = extents.flattened();
  if (tiling.hasBlocksInside) box.pop_back();
  return builder.forTaskRuns(box, [&](Dims indices, DimExpr end) {
    if (tiling.hasBlocksInside) indices.emplace_back(0);
    const DimExpr endTask = tiling.hasBlocksInside ? 1 : end;
    const TaskPosition task = TaskPosition::from(indices, run.outerAxes.size());
    const DimExpr tilesBefore = task.chunk * tilesInChunk;
    const TileRange tiles = {.outer = run.outerPoint(task.outer),
                             .group = task.group,
                             .block = task.block,
                             .pixels = run.length,
                             .firstTile = builder.name(tilesBefore + task.withinChunk * tasks.size),
                             .endTile = builder.name(min(
                                 tilesBefore + min(endTask * tasks.size, tilesInChunk), allTiles))};
    PrefetchRanges nextChunk;
    if (prefetchesRows(tiling.contraction)) {
      nextChunk = depthwiseRangesFrom(scheduling, tiling.contraction, task.outer[0],
                                      task.outer[1] + 1, task.chunk * pixelsInTask);
    } else if (!tiling.weightsExceedCache && run.length.range().max > pixelsInTask) {
      const Point next = tiles.outer.at(run.axes[0].index, (task.chunk + 1) * pixelsInTask);
      nextChunk = rangesFrom(scheduling, tiling.contraction, run, run, next);
    }
    if (tiling.hasBlocksInside) return loops.emitAcrossBlocks(tiles, end, nextChunk);
    loops.emit(tiles, nextChunk);
  });
}

}  // namespace pirc::cpu
