#include "codegen/cpu/winograd/integer_plan.h"

#include "codegen/cpu/loop/builder.h"
#include "codegen/cpu/winograd/integer_transforms.h"
#include "ops/prim/winograd.h"
#include "support/arithmetic.h"

namespace pirc::cpu {
namespace {

constexpr int64_t kFilterInterleave = 4;
constexpr int64_t kFilterTaps = prim::kWinogradTaps * prim::kWinogradTaps;

// An odd number of cache lines, so that the points of a patch fall into different sets.
int64_t pointStride(int64_t elements, DType dtype) {
  const auto inLine = kCacheLineBytes / static_cast<int64_t>(sizeOf(dtype));
  return (piecesOf(elements, inLine) | 1) * inLine;
}

bool suitsIntegerWinograd(const Contraction& conv) {
  const auto isPlain = [](const WindowAxis& axis) {
    return axis.taps == prim::kWinogradTaps && axis.step == 1 && axis.dilation == 1;
  };
  return conv.types.areNarrow() && conv.types.right == DType::Int8 && !conv.isDepthwise &&
         conv.groups == 1 && conv.windows.size() == 2 &&
         std::ranges::all_of(conv.windows, isPlain) && conv.inputDepthStride == 1 &&
         conv.layout.interleave == kFilterInterleave;
}

// Times are in issue slots of a dot product. The constants fit measurements on Zen 3, of layers of
// 8 to 512 channels.
class IntegerWinogradPlanner {
 public:
  IntegerWinogradPlanner(const Contraction& conv, const VectorUnit& unit, const Caches& caches,
                         const DotProduct& dot)
      : unit_(unit),
        room_(std::min(loop::kMostScratchBytes, caches.secondLevel / 8 * 7)),
        isFused_(dot.form == DotProduct::Form::Fused),
        lanes_(unit.lanesFor(DType::Int32, conv.layout.panelWidth)),
        depth_(piecesOf(*conv.depth.constant(), kFilterInterleave) * kFilterInterleave),
        deepest_(IntegerTransforms::deepestInput(conv.types.left)),
        vectors_(piecesOf(*conv.channels.constant(), lanes_)) {
    // What is assumed of a side that only the run knows.
    constexpr int64_t kUsualSide = 40;
    // Beyond this, the time for each patch no longer changes.
    constexpr int64_t kLongSide = 1024;
    for (size_t axis = 0; axis < conv.pixelAxes.size(); ++axis) {
      const bool isBatch = axis == 0;
      const Range range = conv.pixelAxes[axis].extent.range();
      const int64_t likely =
          std::min(std::clamp(isBatch ? 1 : kUsualSide, range.min, range.max), kLongSide);
      pixels_ *= likely;
      patches_ *= piecesOf(likely, isBatch ? 1 : IntegerTransforms::kPatch);
      knowsSides_ = knowsSides_ && (isBatch || range.min == range.max);
    }
  }

  std::optional<IntegerWinogradPlan> choose() {
    constexpr double kClearGain = 0.9;
    constexpr int kMostVectors = 4, kMostPatches = 12;
    bestTime_ = kClearGain * directTime();
    for (int vectors = 1; vectors <= std::min<int64_t>(vectors_, kMostVectors); ++vectors) {
      for (int patches = 1; patches <= kMostPatches; ++patches) {
        const int sums = patches * vectors;
        const int temporaries = isFused_ ? 1 : 2;
        if (sums + vectors + temporaries > unit_.registers || 4 * sums > 3 * unit_.registers) break;
        tryTile({patches, vectors, lanes_});
      }
    }
    return best_;
  }

 private:
  void tryTile(const TileShape& tile) {
    const int64_t blocks = piecesOf(vectors_, tile.vectors);
    for (const int64_t slice : {int64_t{32}, int64_t{64}, depth_}) {
      if (slice > std::min(depth_, deepest_)) continue;
      for (int64_t groups = 1; groups <= blocks; groups += piecesOf(groups, 4)) {
        IntegerWinogradPlan plan = {tile,           1,    piecesOf(blocks, groups), slice,
                                    slice < depth_, false};
        if (depth_ > deepest_) plan.span = deepest_ / slice * slice;
        tryChunks(plan, patches_);
        if (plan.keepsSums) continue;
        // A short chunk stays nearer, and a kept filter needs no long one.
        constexpr int64_t kShortChunk = 12;
        plan.keepsFilter = true;
        tryChunks(plan, kShortChunk);
      }
    }
  }

  void tryChunks(IntegerWinogradPlan plan, int64_t longest) {
    const int64_t mostTiles = piecesOf(longest, plan.tile.pixels);
    for (; plan.tilesInChunk <= mostTiles && plan.scratchBytes() <= room_; ++plan.tilesInChunk) {
      if (const double time = timeOf(plan); time < bestTime_) {
        bestTime_ = time;
        best_ = plan;
      }
    }
  }

  double directTime() const {
    const auto ofBytes = unit_.features.dotProductFor({DType::UInt8, DType::Int8, DType::Int32});
    const int64_t steps = kFilterTaps * depth_ / (ofBytes ? ofBytes->depth : 2);
    // Without that instruction, small weights still allow a product that beats that of int16s.
    const double efficiency = ofBytes ? 0.85 : 0.95;
    // Gathering a pixel's window, which counts where the channels are few.
    constexpr double kPackingTime = 40;
    return static_cast<double>(pixels_) *
           (static_cast<double>(steps * vectors_) / efficiency + kPackingTime);
  }

  double timeOf(const IntegerWinogradPlan& plan) const {
    // The instructions of each transform, for a vector at all points.
    constexpr double kInputOps = 340, kFilterOps = 280, kOutputOps = 270;
    // Each thread calls the kernel a few times, and a kept filter lasts for one call.
    constexpr int64_t kUsualCalls = 3;
    const TileShape& tile = plan.tile;
    const int64_t tiles = piecesOf(patches_, tile.pixels);
    const int64_t chunks = piecesOf(tiles, plan.tilesInChunk);
    const int64_t groups = piecesOf(piecesOf(vectors_, tile.vectors), plan.blocksInGroup);
    const int64_t slices = piecesOf(depth_, plan.slice);
    const auto patches = static_cast<double>(patches_);

    const int64_t wholeBlocks = vectors_ / tile.vectors;
    const double ofBlocks =
        static_cast<double>(wholeBlocks) * tileTime(tile.pixels, tile.vectors, slices) +
        tileTime(tile.pixels, vectors_ % tile.vectors, slices);
    const double products =
        (knowsSides_ ? static_cast<double>(tiles) : patches / tile.pixels + 0.5) *
        IntegerTransforms::kPoints * ofBlocks;

    const int64_t inputs = groups * slices * piecesOf(plan.slice, plan.inputLanes());
    const int64_t filters = plan.keepsFilter ? std::min(chunks, kUsualCalls) : chunks;
    const int64_t pairs = depth_ / 2 * vectors_;
    const double transforms =
        kInputOps * static_cast<double>(inputs) * patches +
        kFilterOps * static_cast<double>(filters) * static_cast<double>(pairs) +
        kOutputOps * static_cast<double>(vectors_) * patches;
    // A dot product of two steps takes two of the units that the transforms run on.
    return (products + transforms * (isFused_ ? 0.8 : 0.6)) * imbalanceOf(chunks * groups);
  }

  // At one point, through the whole depth.
  double tileTime(int64_t patches, int64_t vectors, int64_t slices) const {
    if (vectors == 0) return 0;
    const int64_t sums = patches * vectors;
    // Without a fused dot product, a sum waits only for an addition.
    const double step = isFused_ ? stepTime(patches, vectors) : stepTime(patches, vectors, 0);
    // Each slice enters the loop, and loads and stores the sums.
    return static_cast<double>(depth_) / 2 * step + static_cast<double>(slices * (12 + 2 * sums));
  }

  // How much longer than an even share the busiest thread takes, on average over usual pools.
  static double imbalanceOf(int64_t tasks) {
    const auto with = [&](int64_t threads) {
      return static_cast<double>(piecesOf(tasks, threads) * threads) / static_cast<double>(tasks);
    };
    return 0.6 + 0.35 * with(2) + 0.05 * with(4);
  }

  VectorUnit unit_;
  int64_t room_;  // in bytes
  bool isFused_;
  int lanes_;
  int64_t depth_, deepest_, vectors_;
  int64_t pixels_ = 1, patches_ = 1;
  bool knowsSides_ = true;
  std::optional<IntegerWinogradPlan> best_;
  double bestTime_ = 0;
};

}  // namespace

int64_t IntegerWinogradPlan::inputsInRow() const {
  return piecesOf(slice, inputLanes()) * inputLanes();
}

int64_t IntegerWinogradPlan::inputStride() const {
  return pointStride(patchesInChunk() * inputsInRow(), DType::Int16);
}

int64_t IntegerWinogradPlan::filterStride() const {
  return pointStride(slice * tile.channels(), DType::Int16);
}

int64_t IntegerWinogradPlan::sumStride() const {
  return pointStride(patchesInChunk() * tile.channels(), DType::Int32);
}

int64_t IntegerWinogradPlan::sumMatrices() const {
  return IntegerTransforms::kPoints +
         (span ? IntegerTransforms::kPatch * IntegerTransforms::kPatch : 0);
}

int64_t IntegerWinogradPlan::inputBytes() const {
  return IntegerTransforms::kPoints * inputStride() * int64_t{sizeof(int16_t)};
}

int64_t IntegerWinogradPlan::filterBytes() const {
  return (keepsFilter ? blocksInGroup : 1) * IntegerTransforms::kPoints * filterStride() *
         int64_t{sizeof(int16_t)};
}

int64_t IntegerWinogradPlan::sumBytes() const {
  return (keepsSums ? blocksInGroup : 1) * sumMatrices() * sumStride() * int64_t{sizeof(int32_t)};
}

int64_t IntegerWinogradPlan::tapBytes() const {
  return kFilterTaps * kFilterInterleave * tile.channels() * int64_t{sizeof(int16_t)};
}

std::optional<IntegerWinogradPlan> planIntegerWinograd(const Contraction& contraction,
                                                       const VectorUnit& unit,
                                                       const Caches& caches) {
  // Arm has none. It multiplies four times as many bytes as int16s, which is all that could be
  // saved.
  const auto dot = unit.features.dotProductFor(IntegerTransforms::kProductTypes);
  if (!dot || !suitsIntegerWinograd(contraction)) return std::nullopt;
  return IntegerWinogradPlanner(contraction, unit, caches, *dot).choose();
}

}  // namespace pirc::cpu
