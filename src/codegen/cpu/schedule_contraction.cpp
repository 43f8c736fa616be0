// The loops around a contraction's tiles. Tiles follow one another along a run of pixels, and a
// task is a chunk of that run for one block of channels. The blocks change fastest, so a chunk's
// input stays in cache while the weights pass by.
#include "codegen/cpu/schedule.h"
#include "codegen/cpu/tile_emitter.h"
#include "codegen/cpu/tile_shape.h"
#include "codegen/index_symbols.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Ref;
using loop::Slot;

class ContractionSchedule {
 public:
  explicit ContractionSchedule(Scheduling& scheduling)
      : body_(scheduling.body),
        builder_(scheduling.builder),
        tail_(builder_, body_, scheduling.unit, scheduling.resultBuffer()),
        it_(scheduling.kernel, body_, scheduling.views),
        addend_(body_.absorbAddend(it_.channelAxis)) {
    chooseRun();
    runLength_ = product(mapTo(runAxes_, std::mem_fn(&Axis::extent)));
    const bool scattered = runAxes_.size() > 1 || !hasFixedPixelStride();
    shape_ = chooseTile(it_, runLength_, scattered, scheduling.unit);
  }

  DimExpr build() {
    const DimExpr tiles = ceilDiv(runLength_, shape_.pixels);
    const int64_t chunk = tilesInChunk();
    Dims extents = mapTo(outerAxes_, std::mem_fn(&Axis::extent));
    extents.insert(extents.end(),
                   {it_.groups, ceilDiv(tiles, chunk), ceilDiv(it_.channels, shape_.channels())});
    return builder_.forTasks(extents, [&](const Dims& task) {
      Point outer;
      for (size_t i = 0; i < outerAxes_.size(); ++i) outer = outer.at(outerAxes_[i].index, task[i]);
      const DimExpr firstTile = task.end()[-2] * chunk;
      forBlock(task.back(), [&](const std::vector<Slot>& channels) {
        const auto tileAt = [&](DimExpr number, DimExpr first, int pixels) {
          emitTile(builder_, tail_, it_, addend_,
                   {pixelsFrom(outer, first, pixels), runAxes_.size() == 1, task.end()[-3],
                    channels, comingWeights(task.back(), number - firstTile)});
        };
        coverRun(firstTile, min(firstTile + chunk, tiles), tileAt);
      });
    });
  }

 private:
  void chooseRun() {
    // With less depth, working out where each scattered pixel's taps are would take too long.
    constexpr int64_t kDeep = 16;
    outerAxes_ = it_.pixelAxes;
    if (!it_.windows.empty() && it_.inputDepthStride == 1 && it_.depth.range().min >= kDeep) {
      return runAxes_.swap(outerAxes_);
    }
    runAxes_ = {outerAxes_.back()};
    outerAxes_.pop_back();
    while (it_.windows.empty() && !outerAxes_.empty() &&
           !contains(it_.weightOffset.symbols(), outerAxes_.back().index)) {
      const auto merged = body_.merge(outerAxes_.back(), runAxes_[0], {&it_.inputOffset, 1});
      if (!merged) break;
      runAxes_ = {*merged};
      outerAxes_.pop_back();
    }
  }

  bool hasFixedPixelStride() const {
    if (!it_.windows.empty()) return it_.windows.back().inputStride.constant().has_value();
    if (runLength_ == 1) return true;
    const std::optional<LinearForm> linear = linearIn(it_.inputOffset, runAxes_[0].index);
    return linear && linear->coefficient.constant();
  }

  // Whether they are too many to stay in the second-level cache.
  bool weightsComeFromAfar() const {
    constexpr int64_t kCachedWeightBytes = int64_t{400} << 10;
    const DimExpr bytes = it_.products() * it_.channels * static_cast<int64_t>(sizeOf(it_.dtype));
    return !it_.isDepthwise && bytes.constant() > kCachedWeightBytes;
  }

  // Short chunks share out the work best. But if each must fetch all the weights, it is as long as
  // the cache allows.
  int64_t tilesInChunk() const {
    constexpr int64_t kChunkInputBytes = int64_t{256} << 10;
    constexpr int64_t kShortChunk = 48;
    constexpr int64_t kDepthwiseChunk = 256;
    if (it_.isDepthwise) return kDepthwiseChunk / shape_.pixels;
    if (!weightsComeFromAfar()) return kShortChunk / shape_.pixels;
    const int64_t pixelBytes = it_.depth.range().max * static_cast<int64_t>(sizeOf(it_.dtype));
    return std::max(kChunkInputBytes / pixelBytes, kShortChunk) / shape_.pixels;
  }

  // The first tiles of a chunk take turns at prefetching the weights that follow their block's.
  std::optional<DimExpr> comingWeights(DimExpr block, DimExpr tileInChunk) {
    if (!weightsComeFromAfar()) return std::nullopt;
    const int64_t width = std::max(shape_.channels(), prim::kPanelWidth);
    const DimExpr turn = builder_.name(min(tileInChunk, width / kPrefetchedPerStep - 1));
    return (block * shape_.channels() + width + turn * kPrefetchedPerStep) * it_.products();
  }

  void forBlock(DimExpr block, const std::function<void(const std::vector<Slot>&)>& body) {
    const int64_t width = shape_.channels();
    const DimExpr wholeBlocks = floorDiv(it_.channels, width);
    const auto whole = [&] { body(loop::slotsFor(block * width, width, shape_.lanes)); };
    const DimExpr rest = mod(it_.channels, width);
    if (rest == 0) return whole();
    builder_.when(atMost(block + 1, wholeBlocks), whole, [&] {
      const DimExpr first = wholeBlocks * width;
      const std::optional<int64_t> count = rest.constant();
      if (!count) return builder_.forSlots(first, it_.channels, shape_.lanes, 1, body);
      std::vector<Slot> slots = loop::slotsFor(first, *count, shape_.lanes);
      // A narrower vector needs no mask. Beside wider ones, it would need a broadcast of its own.
      if (it_.isDepthwise || slots.size() == 1) {
        const auto inUse = static_cast<unsigned>(slots.back().count.range().max);
        slots.back().lanes = static_cast<int>(std::bit_ceil(inUse));
      }
      body(slots);
    });
  }

  // The last tile moves back until it fits, and computes some results a second time, alike.
  void coverRun(DimExpr firstTile, DimExpr endTile,
                const std::function<void(DimExpr number, DimExpr first, int pixels)>& tileAt) {
    const int pixels = shape_.pixels;
    const auto byTiles = [&] {
      builder_.loop(firstTile, endTile, 1, [&](DimExpr tile) {
        if (mod(runLength_, pixels) == 0) return tileAt(tile, tile * pixels, pixels);
        const Ref first = builder_.index(min(tile * pixels, runLength_ - pixels));
        tileAt(tile, builder_.name(first, rangeBetween(0, max(runLength_, 2))), pixels);
      });
    };
    if (pixels == 1) return byTiles();
    builder_.when(atLeast(runLength_, pixels), byTiles, [&] {
      builder_.loop(0, runLength_, 1, [&](DimExpr pixel) { tileAt(pixel, pixel, 1); });
    });
  }

  std::vector<Point> pixelsFrom(const Point& outer, DimExpr first, int count) {
    if (runAxes_.size() == 1) {
      return mapTo(sequence(0, count),
                   [&](int64_t i) { return outer.at(runAxes_[0].index, first + i); });
    }
    Dims position(runAxes_.size());
    for (size_t axis = position.size(); axis-- > 0;) {
      const DimExpr extent = runAxes_[axis].extent;
      position[axis] = builder_.name(axis == 0 ? first : mod(first, extent));
      first = builder_.name(floorDiv(first, extent));
    }
    std::vector<Point> pixels(count, outer);
    for (Point& pixel : pixels) {
      if (&pixel != pixels.data()) stepOn(position);
      for (size_t axis = 0; axis < position.size(); ++axis) {
        pixel = pixel.at(runAxes_[axis].index, position[axis]);
      }
    }
    return pixels;
  }

  // Counts on like an odometer, which saves the divisions.
  void stepOn(Dims& position) {
    Ref carry = builder_.index(1);
    for (size_t axis = position.size(); axis-- > 0;) {
      const DimExpr extent = runAxes_[axis].extent;
      if (extent == 1) continue;
      const Ref next = builder_.apply(ScalarOp::Add, {builder_.index(position[axis]), carry});
      const Ref wraps = builder_.apply(ScalarOp::Equal, {next, builder_.index(extent)});
      const Ref wrapped = builder_.apply(ScalarOp::Select, {wraps, builder_.index(0), next});
      position[axis] = builder_.name(wrapped, rangeBetween(0, extent));
      carry = builder_.cast(wraps, DType::Int64);
    }
  }

  ScalarBody& body_;
  loop::Builder& builder_;
  BodyEmitter tail_;
  Contraction it_;
  std::optional<int> addend_;
  std::vector<Axis> outerAxes_, runAxes_;
  DimExpr runLength_;
  TileShape shape_ = {};
};

}  // namespace

DimExpr scheduleContraction(Scheduling& scheduling) {
  return ContractionSchedule(scheduling).build();
}

}  // namespace pirc::cpu
