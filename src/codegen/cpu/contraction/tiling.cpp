#include "codegen/cpu/contraction/tiling.h"

#include "codegen/cpu/chain_stage.h"
#include "codegen/cpu/contraction/blocking.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

// Whether the body reads or writes a pixel's channels at a place that it must work out.
bool hasIrregularPixels(const ScalarBody& body, const Axis& pixels, const Axis& channels) {
  const auto isIrregular = [&](DimExpr offset) {
    const Dims indices = body.indicesIn(offset);
    return contains(indices, pixels.index) && contains(indices, channels.index) &&
           (!body.indicesBehindData(offset).empty() || !linearIn(offset, pixels.index));
  };
  return isIrregular(body.destination) ||
         std::ranges::any_of(body.nodes, isIrregular, &ScalarNode::expr);
}

}  // namespace

Tiling::Tiling(Scheduling& scheduling, bool isInChain)
    : contraction(scheduling.kernel, scheduling.body, scheduling.views),
      bias(scheduling.body.absorbBias(contraction.channelAxis)),
      run(contraction, scheduling.body, isInChain),
      caches(scheduling.caches),
      weightsExceedCache(!isInChain &&
                         weightBytes(contraction.channels) > caches.residentWeightBytes()) {
  if (scheduling.ringRows) contraction.windows[0].ringSize = scheduling.ringRows;
  const bool runIsBand = isInChain && run.outerAxes.size() == 1;
  tile = chooseTile(contraction, runIsBand ? 2 * kBandGrain : run.length, run.isScattered,
                    scheduling.unit);
  slice = chooseSlice();
  hasBlocksInside = !isInChain && !weightsExceedCache && contraction.windows.empty() &&
                    weightBytes(contraction.channels) > 0 && blocks() != 1 &&
                    hasIrregularPixels(scheduling.body, run.axes.back(), contraction.channelAxis);
}

int64_t Tiling::weightBytes(DimExpr channels) const {
  if (contraction.isDepthwise) return 0;
  return (contraction.products() * channels).constant().value_or(0) *
         static_cast<int64_t>(sizeOf(contraction.types.right));
}

// The second-level cache must hold the weights in use, those being prefetched, and the input.
std::optional<int64_t> Tiling::chooseSlice() const {
  const int64_t bytes = weightBytes(tile.channels());
  // Half floats would be rounded between slices.
  if (!weightsExceedCache || bytes <= caches.secondLevel / 4 ||
      isHalf(contraction.types.accumulator) || contraction.groups > 1 ||
      run.length.range().max <= tile.pixels) {
    return std::nullopt;
  }
  // From a sixteenth to three sixteenths of the cache, the size matters little.
  const DimExpr slices = ceilDiv(bytes, caches.secondLevel / 8);
  return (ceilDiv(ceilDiv(contraction.depth, kSliceGrain), slices) * kSliceGrain).constant();
}

int64_t Tiling::tilesInTask() const {
  constexpr int64_t kDensePixels = 48;
  constexpr int64_t kDepthwisePixels = 256;
  return (contraction.isDepthwise ? kDepthwisePixels : kDensePixels) / tile.pixels;
}

// If each chunk must fetch all the weights, it is as long as the cache allows.
int64_t Tiling::tasksInChunk() const {
  constexpr int64_t kTasksInSlicedChunk = 6;
  if (!weightsExceedCache) return 1;
  int64_t pixelBytes =
      contraction.depth.range().max * static_cast<int64_t>(sizeOf(contraction.types.left));
  for (const WindowAxis& axis : contraction.windows) pixelBytes *= std::min(axis.step, axis.taps);
  const int64_t fitting = caches.residentInputBytes() / (pixelBytes * pixelsInTask());
  if (!slice) return std::max<int64_t>(fitting, 1);
  // An input that cannot stay in the cache leaves only the weights to save.
  return fitting == 0 ? kTasksInSlicedChunk : std::min(fitting, kTasksInSlicedChunk);
}

// A quarter more is better than a further pass over the weights for a tile or two.
int64_t Tiling::mostTilesInChunk() const {
  return tasksInChunk() * tilesInTask() + (weightsExceedCache ? tilesInTask() / 4 : 0);
}

DimExpr Tiling::tilesInChunk() const {
  if (!weightsExceedCache) return tilesInTask();
  return max(EvenPieces(ceilDiv(run.length, tile.pixels), mostTilesInChunk()).size, 1);
}

// Large weights usually meet few pixels. A tile needs eight sums to keep up the pace.
int Tiling::shortTilePixels() const {
  constexpr int kFewestSums = 8;
  constexpr int64_t kManyPixels = 600;
  const int fewer = tile.pixels - tile.pixels / 3;
  const bool pays = weightsExceedCache && run.length.range().min < kManyPixels;
  return pays && fewer * tile.vectors >= kFewestSums ? fewer : tile.pixels;
}

}  // namespace pirc::cpu
