// The sizes and the tasks of winograd_schedule.h, and its matmuls.
#include "codegen/cpu/winograd/winograd_schedule.h"
#include "ops/prim/winograd.h"
#include "support/error.h"

namespace pirc::cpu {

using loop::Ref;
using loop::Refs;

WinogradSchedule::WinogradSchedule(Scheduling& scheduling)
    : builder_(scheduling.builder),
      caches_(scheduling.caches),
      body_(scheduling.body),
      epilogue_(builder_, scheduling.body, scheduling.unit, scheduling.resultBuffer()),
      contraction_(scheduling.kernel, scheduling.body, scheduling.views),
      bias_(scheduling.body.absorbBias(contraction_.channelAxis)),
      planes_(bufferOf(scheduling, 2)),
      scales_(bufferOf(scheduling, 3)),
      patch_(
          *prim::winogradPatch(*scheduling.body.contraction->operand(2)->type.shape[1].constant())),
      side_(patch_ + prim::kWinogradTaps - 1),
      regions_(prim::hasSparseInput(*scheduling.body.contraction) ? pairs() : 1),
      planeStride_(scheduling.views[planes_].strides[1]),
      panelStride_(scheduling.views[planes_].strides[0]),
      transforms_(builder_, patch_),
      guard_(builder_, *contraction_.depth.constant()),
      directSums_(scheduling.unit.registers * 3 / 4 - (scheduling.unit.hasFma ? 0 : 1)),
      inputLanes_(scheduling.unit.lanesFor(kType, contraction_.depth)),
      grid_(builder_, contraction_, patch_),
      panels_(*ceilDiv(contraction_.channels, panelWidth()).constant()),
      groups_(panels_, piecesOf(kChannelsInGroup, panelWidth())),
      slice_(chooseSlice()) {
  invariant(contraction_.inputDepthStride == 1, "a Winograd convolution's channels are not last");
  width_ = *min(groups_.size * panelWidth(), contraction_.channels).constant();
  Contraction group = contraction_;
  group.channels = width_;
  // Only the last chunk has a ragged end, so an unknown number of patches counts as a round one.
  constexpr int64_t kRoundCount = 240;
  shape_ =
      chooseTile(group, grid_.count().constant().value_or(kRoundCount), false, scheduling.unit);
  width_ = piecesOf(width_, shape_.lanes) * shape_.lanes;
  tilesInChunk_ = chooseChunk();
  const int64_t patches = tilesInChunk_ * shape_.pixels;
  inputs_ = builder_.addScratch(patches * patchStride(slice_) * kElementBytes);
  sums_ = builder_.addScratch(patches * patchStride(width_) * kElementBytes);
  columns_ = builder_.addScratch(columnBytes());
  direct_ = builder_.scratch(directBytes());
}

DimExpr WinogradSchedule::build() {
  const DimExpr patches = grid_.count();
  const EvenPieces chunks(ceilDiv(patches, shape_.pixels), tilesInChunk_);
  builder_.setGrain(groups_.size * chunks.size);
  return forTaskParts(
      builder_, {chunks.count, groups_.count}, groups_.size, chunks.size,
      [&](const Dims& task, const TaskPart& part) {
        const IndexRange tiles = part.columns;
        const DimExpr first = builder_.name((task[0] * chunks.size + tiles.begin) * shape_.pixels);
        builder_.when(atMost(first + 1, patches), [&] {
          const DimExpr count = min(patches - first, (tiles.end - tiles.begin) * shape_.pixels);
          computeTask(first,
                      builder_.name(builder_.index(count), {1, tilesInChunk_ * shape_.pixels}),
                      groupOf(task[1], part.rows));
        });
      });
}

// The last group moves back until it fits, and leaves the channels that it shares to the one
// before.
WinogradSchedule::ChannelGroup WinogradSchedule::groupOf(DimExpr number, IndexRange panels) {
  const auto named = [&](DimExpr channel, int64_t multiple) {
    return channel.constant() ? channel
                              : builder_.name(builder_.index(channel), {0, width_}, {multiple, 0});
  };
  const DimExpr panel = builder_.name(min(number * groups_.size, panels_ - groups_.size));
  const DimExpr first = panel * panelWidth();
  const IndexRange computed = {
      panels.begin * panelWidth(),
      named(min(panels.end * panelWidth(), width_), std::gcd(panelWidth(), width_))};
  IndexRange stored = computed;
  if (mod(panels_, groups_.size) != 0) {
    const DimExpr shared = (number * groups_.size - panel) * panelWidth();
    stored.begin = named(max(stored.begin, shared), panelWidth());
  }
  if (mod(contraction_.channels, panelWidth()) != 0) {
    stored.end = named(min(stored.end, contraction_.channels - first),
                       std::gcd(panelWidth(), *contraction_.channels.constant()));
  }
  return {panel, first, computed, stored};
}

void WinogradSchedule::computeTask(DimExpr first, DimExpr count, const ChannelGroup& group) {
  forSlices(builder_, contraction_.depth, slice_, [&](DimExpr start, DimExpr depth) {
    const Contraction slice = sliceOf(contraction_, start, depth);
    grid_.forPatches(first, count, [&](DimExpr number, const Dims& corner) {
      transformInput(slice, number, corner);
    });
    multiply(slice, start, group, count, grid_.cornerOf(first + count));
  });
  grid_.forPatches(first, count, [&](DimExpr number, const Dims& corner) {
    transformOutput({sums_, width_, number}, corner, group);
  });
}

bool WinogradSchedule::weightsExceedCache() const {
  return *(planeStride_ * side_ * side_ * panels_ * kElementBytes).constant() >
         caches_.residentWeightBytes();
}

// Thin slices leave room for more patches, but each slice loads and stores all the sums.
int64_t WinogradSchedule::chooseSlice() const {
  // At 256 channels, slices of 32 take 14% longer than those of 64.
  const EvenPieces slices(ceilDiv(contraction_.depth, kSliceGrain), weightsExceedCache() ? 4 : 6);
  return *slices.size.constant() * kSliceGrain;
}

// A chunk uses each weight once, so where those must be fetched it is as long as can be.
int64_t WinogradSchedule::chooseChunk() const {
  constexpr int64_t kShortChunk = 12;
  // For the direct convolution's long sums.
  constexpr int64_t kSpareBytes = 32 * kCacheLineBytes;
  const int64_t fitting = (loop::kMostScratchBytes - kSpareBytes - columnBytes() - directBytes()) /
                          ((patchStride(slice_) + patchStride(width_)) * kElementBytes);
  const int64_t wanted = weightsExceedCache() ? fitting : kShortChunk + shape_.pixels - 1;
  return std::min({wanted, fitting, (grid_.count() + shape_.pixels - 1).range().max}) /
         shape_.pixels;
}

// Unless it wraps, the next chunk reads a stretch of a few rows: one for each row of points.
std::vector<PrefetchStream> WinogradSchedule::prefetchOfInput(const Dims& corner, DimExpr point,
                                                              DimExpr sharer, int64_t sharers) {
  if (contraction_.depth.range().max > slice_ ||
      contraction_.windows[1].inputStride != contraction_.depth) {
    return {};
  }
  const int64_t perStep = piecesOf(tilesInChunk_ * shape_.pixels * patch_, side_ * sharers);
  // The guard's points repeat the last.
  point = builder_.name(min(point, energyPoint() - 1));
  const DimExpr row = builder_.name(floorDiv(point, side_));
  const DimExpr stepsBefore = ((point - row * side_) * sharers + sharer) * contraction_.depth;
  const DType dtype = contraction_.types.left;
  return {
      {builder_.address(builder_.buffer(contraction_.inputBuffer), dtype,
                        grid_.inputOffset(contraction_, corner, row, 0) + stepsBefore * perStep),
       dtype, perStep}};
}

// The last tile's idle rows compute on whatever the scratch holds, and nothing reads their sums.
void WinogradSchedule::multiply(const Contraction& slice, DimExpr start, const ChannelGroup& group,
                                DimExpr count, const Dims& nextCorner) {
  const DimExpr tiles = builder_.name(ceilDiv(count, shape_.pixels));
  const int64_t sharers = piecesOf(width_, shape_.channels()) * tilesInChunk_;
  builder_.loop(0, points(), 1, [&](DimExpr point) {
    Contraction matmul = slice;
    matmul.types.left = kType;
    matmul.windows.clear();
    matmul.inputBuffer = inputs_;
    matmul.inputOffset = patchIndex_ * patchStride(slice_) + point * slice_;
    // All regions share the last plane.
    const DimExpr plane = builder_.name(min(point, energyPoint() + 1));
    matmul.weightBuffer = planes_;
    matmul.panelStride = panelStride_;
    matmul.weightOffset = slice.weightOffset + group.panel * panelStride_ + plane * planeStride_;
    const DimExpr nextWeights = matmul.weightOffset + kPointsAhead * planeStride_;
    const auto forBlock = [&](const std::vector<Strip>& channels) {
      builder_.loop(0, tiles, 1, [&](DimExpr number) {
        const DimExpr sharer = floorDiv(channels[0].first, shape_.channels()) * tiles + number;
        Tile tile = {.channels = channels, .weightsFitFirstLevel = false};
        tile.streams = weightsExceedCache()
                           ? shareOfWeights(builder_, matmul, nextWeights, *groups_.size.constant(),
                                            sharer, sharers)
                           : prefetchOfInput(nextCorner, point, sharer, sharers);
        addToSums(matmul, tile, number * shape_.pixels, point, start);
      });
    };
    forBlocks(group, forBlock);
  });
}

// A part of a group goes panel by panel.
void WinogradSchedule::forBlocks(const ChannelGroup& group,
                                 const std::function<void(const std::vector<Strip>&)>& body) {
  const int lanes = shape_.lanes;
  const auto [begin, end] = group.computed;
  const int inPanel = std::min(shape_.vectors, static_cast<int>(panelWidth()) / lanes);
  const auto byPanels = [&] { builder_.forStrips(begin, end, lanes, inPanel, body); };
  if (shape_.channels() == panelWidth()) return byPanels();
  builder_.when(
      equal(end - begin, width_),
      [&] { builder_.forStrips(0, width_, lanes, shape_.vectors, body); }, byPanels);
}

void WinogradSchedule::addToSums(const Contraction& matmul, Tile tile, DimExpr firstPatch,
                                 DimExpr point, DimExpr start) {
  tile.pixels = mapTo(sequence(0, shape_.pixels),
                      [&](int64_t i) { return Point().at(patchIndex_, firstPatch + i); });
  const DimExpr offset = firstPatch * patchStride(width_) + point * width_ + tile.channels[0].first;
  const PartialSums partial = {builder_.buffer(sums_), kType, offset, patchStride(width_)};
  const Ref zero = builder_.zero({kType, shape_.lanes});
  const Refs zeros(tile.channels.size() * tile.pixels.size(), zero);
  forSlices(builder_, matmul.depth, kWinogradBlock, [&](DimExpr first, DimExpr depth) {
    Tile block = tile;
    for (PrefetchStream& stream : block.streams) {
      stream.start = builder_.advance(stream.start, kType, first * stream.perStep);
    }
    const Refs sums = addProducts(builder_, sliceOf(matmul, first, depth), block, zeros);
    builder_.when(
        equal(start + first, 0), [&] { partial.store(builder_, tile, sums); },
        [&] { partial.store(builder_, tile, partial.plus(builder_, tile, sums)); });
  });
}

DimExpr scheduleWinograd(Scheduling& scheduling) { return WinogradSchedule(scheduling).build(); }

}  // namespace pirc::cpu
