#include "codegen/cpu/gemm/gemm_plan.h"

#include <ranges>

#include "codegen/cpu/chain_stage.h"
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/gemm/gemm.h"
#include "support/arithmetic.h"

namespace pirc::cpu {
namespace {

int64_t bytesOf(DType dtype) { return static_cast<int64_t>(sizeOf(dtype)); }

int64_t paddedDepth(const Contraction& contraction) {
  const int64_t interleave = contraction.layout.interleave;
  return piecesOf(*contraction.depth.constant(), interleave) * interleave;
}

// Packing gathers the windows, so a run goes on across rows and images.
PixelRun inputRun(Contraction& contraction, ScalarBody& body, bool isInChain) {
  PixelRun run(contraction, body, isInChain);
  if (contraction.windows.empty()) return run;
  run.outerAxes.clear();
  run.axes = contraction.pixelAxes;
  run.length = product(extentsOf(run.axes));
  return run;
}

PixelRun resultRun(PixelRun run, ScalarBody& body) {
  while (run.axes.size() > 1) {
    const std::optional<Axis> merged = body.merge(run.axes.end()[-2], run.axes.back());
    if (!merged) break;
    run.axes.pop_back();
    run.axes.back() = *merged;
  }
  return run;
}

// A product of matrices needs whole pairs of groups in each tap, and enough pixels to repay the
// packing.
bool suitsMatrices(const Contraction& contraction, DimExpr pixels, const VectorUnit& unit) {
  constexpr int64_t kFewestPixels = 16, kFewestChannels = 8;
  return unit.features.matrixProductFor(contraction.roundedTypes()) &&
         paddedDepth(contraction) % (2 * contraction.layout.interleave) == 0 &&
         contraction.channels.range().min >= kFewestChannels && pixels.range().max >= kFewestPixels;
}

TileShape tileFor(const Contraction& contraction, DimExpr pixels, VectorUnit unit) {
  // Sixteen sums keep four pipes busy, and take eight loads.
  if (suitsMatrices(contraction, pixels, unit)) return {8, 2, 4};
  const Multiplier multiplier(contraction, unit, false);
  // Each pixel's inputs stay in a register.
  constexpr int kUsualPixels = 6;
  if (multiplier.mostInputsInLoad() > 1) unit.registers -= kUsualPixels;
  if (multiplier.needsTemporary()) {
    // With no register to spare, LLVM spills.
    unit.hasFma = false;
    --unit.registers;
  }
  return chooseTile(contraction, pixels, /*scattered=*/false, unit);
}

}  // namespace

bool isGemm(const Scheduling& scheduling) {
  const Contraction contraction(scheduling.kernel, scheduling.body, scheduling.views);
  const PackedLayout& layout = contraction.layout;
  if (contraction.isDepthwise || !contraction.roundedTypes().areNarrow() ||
      layout.interleave * sizeOf(contraction.types.right) != sizeof(int32_t) ||
      !contraction.channels.constant() || contraction.depth.constant().value_or(0) == 0 ||
      contraction.inputDepthStride != 1) {
    return false;
  }
  // A panel's taps must follow one another.
  int64_t stride = paddedDepth(contraction) * layout.panelWidth;
  return std::ranges::all_of(std::views::reverse(contraction.windows), [&](const WindowAxis& axis) {
    return axis.taps == 1 || axis.weightStride == std::exchange(stride, stride * axis.taps);
  });
}

GemmPlan::GemmPlan(Scheduling& scheduling, bool isInChain)
    : contraction(scheduling.kernel, scheduling.body, scheduling.views),
      bias(scheduling.body.absorbBias(contraction.channelAxis)),
      inputs(inputRun(contraction, scheduling.body, isInChain)),
      results(resultRun(inputs, scheduling.body)),
      channels(*contraction.channels.constant()),
      tapDepth(paddedDepth(contraction)),
      rowDepth(tapDepth * *floorDiv(contraction.products(), contraction.depth).constant()),
      tile(tileFor(contraction,
                   isInChain && inputs.outerAxes.size() == 1 ? 2 * kBandGrain : inputs.length,
                   scheduling.unit)),
      form(formFor(tile.pixels, scheduling.unit,
                   suitsMatrices(contraction, inputs.length, scheduling.unit))),
      single(formFor(1, scheduling.unit, false)) {
  // A chain keeps most of the scratch memory for its bands.
  const int64_t budget = isInChain ? kChainPackingBytes : loop::kMostScratchBytes;
  chooseSlices(budget);
  chooseChunk(budget, scheduling);
  blockFitsFirstLevel = sliceDepth * tile.channels() * bytesOf(form.multiplier.weightType()) <=
                        scheduling.caches.firstLevel / 2;
  // Beyond this, the weights come from memory for the first chunk, and are worth fetching ahead.
  weightsExceedCache = !isInChain && weightBytes() > scheduling.caches.firstLevel;
}

TileForm GemmPlan::formFor(int pixels, const VectorUnit& unit, bool mayUseMatrices) const {
  const Multiplier multiplier(contraction, unit, mayUseMatrices && pixels > 1);
  const bool liesInRows =
      contraction.windows.empty() && !inputs.isScattered && contraction.depth == tapDepth;
  // One or two tiles rearrange the weights in registers, as they load them.
  const bool isShared = pixels > 1 && inputs.length.range().max > int64_t{2} * pixels;
  const bool convertsInput = multiplier.leftType() != contraction.types.left;
  return {pixels, multiplier, convertsInput || multiplier.ofMatrices() || !liesInRows,
          multiplier.rearranges() && isShared};
}

// The slices are even, and short enough that a chunk of many rows fits the scratch memory. A slice
// of floats is one block of a long sum.
void GemmPlan::chooseSlices(int64_t budget) {
  constexpr int64_t kLongestRowBytes = 2048;
  // The packed rows, the partial sums and the packed weights each get their share.
  const int64_t rows = std::max<int64_t>(4 * kBandGrain, 3 * tile.channels());
  const int64_t most = std::min(kLongestRowBytes, budget / rows) /
                       bytesOf(form.multiplier.inputType()) / kSliceGrain * kSliceGrain;
  const auto evenly = [&](int64_t total, int64_t grain) {
    const int64_t grains = piecesOf(total, grain);
    return piecesOf(grains, piecesOf(grains, most / grain)) * grain;
  };
  sliceDepth = tapDepth <= most ? evenly(rowDepth, tapDepth) : evenly(tapDepth, kSliceGrain);
  // Each span packs the rows again. That costs under 1% if it has this many channels.
  const int64_t inSpan = most * bytesOf(form.multiplier.inputType()) / 8;
  blocksInSpan = isSliced() ? std::clamp<int64_t>(inSpan / tile.channels(), 1, blocks()) : blocks();
  // Rows that are many lines apart would compete for a few sets of the first-level cache.
  constexpr int64_t kCrowdingBytes = 512;
  const int64_t size = bytesOf(form.multiplier.inputType());
  rowStride = sliceDepth + (sliceDepth * size % kCrowdingBytes == 0 ? kCacheLineBytes / size : 0);
}

// A chunk's rows and results stay in the first-level cache if they can. But each chunk fetches all
// of the weights, and may pack them, so it is not shorter than repays that.
void GemmPlan::chooseChunk(int64_t budget, const Scheduling& scheduling) {
  constexpr int64_t kLongest = 8 * kBandGrain;
  const int64_t rowBytes = rowStride * bytesOf(form.multiplier.inputType());
  const int64_t resultBytes = channels * bytesOf(scheduling.views.back().dtype);
  const bool isCostly = form.packsWeights || weightBytes() > scheduling.caches.firstLevel;
  const int64_t wanted = std::clamp(scheduling.caches.firstLevel / 2 / (rowBytes + resultBytes),
                                    isCostly ? 6 * kBandGrain : 2 * kBandGrain, kLongest);
  tilesInChunk = 1;
  const int64_t room = (budget - packedWeightBytes() - 3 * kCacheLineBytes) /
                       std::max<int64_t>(packedInputBytes() + partialSumBytes(), 1);
  const int64_t cached = scheduling.caches.residentInputBytes() / (rowBytes * tile.pixels);
  const int64_t needed = piecesOf(std::min(wanted, inputs.length.range().max), tile.pixels);
  tilesInChunk = std::max<int64_t>(std::min({needed, room, cached}), 1);
}

int64_t GemmPlan::blocks() const { return piecesOf(channels, tile.channels()); }

int64_t GemmPlan::weightBytes() const {
  return rowDepth * channels * bytesOf(contraction.types.right);
}

int64_t GemmPlan::packedInputBytes() const {
  return form.packsInput ? pixelsInChunk() * rowStride * bytesOf(form.multiplier.inputType()) : 0;
}

int64_t GemmPlan::packedWeightBytes() const {
  return form.packsWeights ? sliceDepth * tile.channels() * bytesOf(form.multiplier.weightType())
                           : 0;
}

int64_t GemmPlan::partialSumBytes() const {
  if (!isSliced()) return 0;
  return pixelsInChunk() * blocksInSpan * tile.channels() * bytesOf(contraction.types.accumulator);
}

void GemmPlan::forSlices(loop::Builder& builder,
                         const std::function<void(const Slice&)>& body) const {
  const int64_t whole = sliceDepth >= tapDepth ? rowDepth : tapDepth;
  builder.loop(0, rowDepth, whole, [&](DimExpr start) {
    cpu::forSlices(builder, whole, sliceDepth,
                   [&](DimExpr first, DimExpr length) { body({start + first, length}); });
  });
}

}  // namespace pirc::cpu
