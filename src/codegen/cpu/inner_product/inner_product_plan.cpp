#include "codegen/cpu/inner_product/inner_product_plan.h"

#include "codegen/cpu/gemm/gemm.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

// Times are for one pixel, in issue slots of a multiply-add.
class InnerProductCosts {
 public:
  InnerProductCosts(const Contraction& contraction, const VectorUnit& unit)
      : contraction_(contraction), unit_(unit) {}

  // Each vector of channels takes a step for each of the pixel's inputs.
  double acrossChannels(const InnerProductPlan& plan) const {
    const LaneProduct& product = plan.product;
    const int lanes = unit_.lanesFor(contraction_.types.accumulator, plan.channels);
    // With one instruction for each input, the loads set the pace.
    constexpr double kLoadTime = 1.3;
    const auto instructions = static_cast<double>(piecesOf(plan.channels, lanes) * product.steps);
    return static_cast<double>(plan.taps * piecesOf(plan.depth, product.depth)) *
           std::max(instructions, kLoadTime);
  }

  double acrossDepth(const InnerProductPlan& plan) const {
    constexpr int64_t kSumsInFlight = 8, kReductionTime = 4;
    const int64_t sums = plan.pixels * plan.channels;
    const int64_t loads = columnsOf(plan) + plan.tapsTogether * plan.channels;
    const int64_t widenings = plan.product.left == contraction_.types.left ? 0 : columnsOf(plan);
    const int64_t bound = std::max({plan.tapsTogether * sums * plan.product.steps + widenings,
                                    plan.tapsTogether * kSumsInFlight, loads});
    // A vector of inputs is seldom in the first-level cache, or even within one line of it.
    const double step = static_cast<double>(bound) + 0.5 * static_cast<double>(loads);
    const int64_t steps = plan.taps / plan.tapsTogether * (plan.paddedDepth() / plan.step());
    const int64_t length = rowLength();
    return (step * static_cast<double>(steps) + static_cast<double>(sums * kReductionTime)) *
               static_cast<double>(piecesOf(length, plan.pixels)) / static_cast<double>(length) +
           packingTime(plan);
  }

  bool fitsRegisters(const InnerProductPlan& plan) const {
    const int64_t weights = plan.tapsTogether * plan.channels;
    const int64_t held = plan.tapsTogether > 1 ? weights : std::min<int64_t>(weights, plan.pixels);
    const int temporaries = unit_.hasFma && plan.product.steps == 1 ? 1 : 3;
    return plan.pixels * plan.channels + held + temporaries <= unit_.registers;
  }

  int64_t rowLength() const {
    return contraction_.windows.empty() ? pixelsForWeights()
                                        : likely(contraction_.pixelAxes.back().extent);
  }

 private:
  static int64_t likely(DimExpr extent) {
    constexpr int64_t kUsualExtent = 120;
    return std::clamp(kUsualExtent, extent.range().min, extent.range().max);
  }

  // Those that a tile loads for one step.
  int64_t columnsOf(const InnerProductPlan& plan) const {
    if (plan.tapsTogether == 1) return plan.pixels;
    const WindowAxis& across = contraction_.windows.back();
    return std::min((plan.pixels - 1) * across.step + across.reach() + 1,
                    plan.pixels * across.taps);
  }

  // The pixels that share one matrix of weights, up to so many that more would change nothing.
  int64_t pixelsForWeights() const {
    constexpr int64_t kMany = 1 << 20;
    int64_t pixels = 1;
    for (const Axis& axis : contraction_.pixelAxes) {
      if (contains(contraction_.weightOffset.symbols(), axis.index)) continue;
      pixels = std::min(pixels * std::min(likely(axis.extent), kMany), kMany);
    }
    return pixels;
  }

  // Each thread packs for itself.
  double packingTime(const InnerProductPlan& plan) const {
    constexpr int64_t kCopyTime = 2, kUsualThreads = 2;
    const int64_t copies =
        plan.taps * piecesOf(plan.depth, contraction_.layout.interleave) * plan.channels;
    return static_cast<double>(copies * kCopyTime * kUsualThreads) /
           static_cast<double>(pixelsForWeights());
  }

  const Contraction& contraction_;
  const VectorUnit& unit_;
};

}  // namespace

int64_t InnerProductPlan::paddedDepth() const { return piecesOf(depth, step()) * step(); }

int64_t InnerProductPlan::packedBytes() const {
  return taps * paddedDepth() * channels * static_cast<int64_t>(sizeOf(product.right));
}

std::optional<InnerProductPlan> planInnerProducts(const Scheduling& scheduling, bool isInChain) {
  // x86-64 has registers for about so many pointers.
  constexpr int kMostPixels = 8;
  constexpr int64_t kFewestLanes = 4, kMostBytes = 384 << 10;
  constexpr double kClearGain = 0.8;
  const Operation& op = *scheduling.body.contraction;
  if (!op.is(prim::kPackedConv) && !op.is(prim::kPackedMatmul)) return std::nullopt;
  const Contraction contraction(scheduling.kernel, scheduling.body, scheduling.views);
  const VectorUnit& unit = scheduling.unit;
  const int64_t channels = contraction.channels.constant().value_or(unit.registers);
  const int64_t depth = contraction.depth.constant().value_or(0);
  const int64_t products = contraction.products().constant().value_or(0);
  if (contraction.inputDepthStride != 1 || channels >= unit.registers || products == 0 ||
      isHalf(contraction.types.accumulator)) {
    return std::nullopt;
  }

  const auto product = LaneProduct::of(contraction.types, unit, contraction.hasSmallPairs);
  const int lanes = unit.lanesFor(contraction.types.accumulator,
                                  std::max(piecesOf(depth, product.depth), kFewestLanes));
  InnerProductPlan plan = {product, lanes, channels, depth, products / depth};
  if (plan.packedBytes() > (isInChain ? kChainPackingBytes : kMostBytes) ||
      plan.step() % contraction.layout.interleave != 0) {
    return std::nullopt;
  }

  const InnerProductCosts costs(contraction, unit);
  std::optional<InnerProductPlan> best;
  double bestTime = kClearGain * costs.acrossChannels(plan);
  const int64_t tapsInRow = contraction.windows.empty() ? 1 : contraction.windows.back().taps;
  for (; plan.pixels <= std::min<int64_t>(kMostPixels, costs.rowLength()); ++plan.pixels) {
    for (const int64_t together : {int64_t{1}, tapsInRow}) {
      plan.tapsTogether = together;
      if (!costs.fitsRegisters(plan) || costs.acrossDepth(plan) >= bestTime) continue;
      bestTime = costs.acrossDepth(plan);
      best = plan;
    }
  }
  return best;
}

}  // namespace pirc::cpu
