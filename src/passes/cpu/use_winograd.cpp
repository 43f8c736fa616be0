#include <cmath>

#include "analysis/exact_uses.h"
#include "analysis/typical_sizes.h"
#include "ops/blocks.h"
#include "ops/prim.h"
#include "ops/prim/winograd.h"
#include "passes/cpu/passes.h"
#include "passes/cpu/round_factors.h"
#include "passes/cpu/winograd_filter.h"
#include "passes/generic/passes.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// Times, in multiply-adds.
class ConvolutionCosts {
 public:
  ConvolutionCosts(const Operation& conv, const SymbolValues& sizes, const Caches& caches)
      : caches_(caches),
        isNarrow_(!typesOf(conv).isUniform()),
        shape_(
            mapTo(conv.result()->type.shape, [&](DimExpr size) { return evaluate(size, sizes); })),
        inputs_(*Packing::of(conv).depth.constant()),
        outputs_(*conv.operand(1)->type.shape[1].constant() * Packing::of(conv).layout.panelWidth) {
  }

  double direct() const { return products(patches(1), kWinogradTaps); }

  // Transforming weights that then stay in cache takes no longer than fetching them would, and
  // keeps the object small. Narrow weights are never stored in a wider type.
  bool transformsInEachRun(int64_t patch) const {
    return isNarrow_ || staysInCache(patch + kWinogradTaps - 1);
  }

  int64_t addedBytes(int64_t patch) const {
    if (transformsInEachRun(patch)) return 0;
    return (weights(patch + kWinogradTaps - 1) + kGuardPlanes * weights(1)) *
           int64_t{sizeof(float)};
  }

  double winograd(int64_t patch) const {
    // For one element. The input is transformed anew for each group of output channels.
    constexpr int64_t kTransformCost = 6;
    constexpr int64_t kGroup = 64;
    const int64_t side = patch + kWinogradTaps - 1;
    const int64_t transformed = inputs_ * piecesOf(outputs_, kGroup) + outputs_;
    const double preparing = isNarrow_                    ? kWideningCost
                             : transformsInEachRun(patch) ? kFetchCost
                                                          : 0;
    return products(patches(patch) + preparing, side) +
           patches(patch) * static_cast<double>(side * side * transformed * kTransformCost);
  }

 private:
  // A weight from beyond the second-level cache takes as long to come as this many uses of it.
  static constexpr double kFetchCost = 26;
  // Likewise for widening and transforming a narrow filter, and computing its guard.
  static constexpr double kWideningCost = 2 * kFetchCost;

  double patches(int64_t patch) const {
    const auto along = [&](int64_t size) {
      return std::ceil(static_cast<double>(size) / static_cast<double>(patch));
    };
    return static_cast<double>(shape_[0]) * along(shape_[2]) * along(shape_[3]);
  }

  int64_t weights(int64_t side) const { return side * side * inputs_ * outputs_; }
  bool staysInCache(int64_t side) const {
    return weights(side) * int64_t{sizeof(float)} <= caches_.residentWeightBytes();
  }

  double products(double uses, int64_t side) const {
    return static_cast<double>(weights(side)) *
           (staysInCache(side) ? uses : std::max(uses, kFetchCost));
  }

  Caches caches_;
  bool isNarrow_;
  Ints shape_;
  int64_t inputs_, outputs_;
};

struct Choice {
  const Operation* conv;
  int64_t patch, addedBytes;
  double gain;
  bool transformsInEachRun;
};

std::optional<Choice> choosePatch(const Operation& conv, const SymbolValues& sizes,
                                  const Target& target) {
  // A smaller gain is not worth the larger weights and rounding errors.
  constexpr double kWorthwhile = 0.75;
  const ConvolutionCosts costs(conv, sizes, target.caches());
  const double direct = costs.direct() / speedupFromRounding(target);
  const int64_t best =
      std::ranges::min(kWinogradPatches, {}, [&](int64_t patch) { return costs.winograd(patch); });
  if (costs.winograd(best) >= kWorthwhile * direct) return std::nullopt;
  return Choice{&conv, best, costs.addedBytes(best), direct - costs.winograd(best),
                costs.transformsInEachRun(best)};
}

bool suitsWinograd(const Operation& op) {
  // With fewer, most lanes of the input's transform would be idle.
  constexpr int64_t kFewestInputs = 16;
  // With fewer, tiles that have the depth across their lanes are faster.
  constexpr int64_t kFewestOutputs = 4;
  if (!op.is(kPackedConv) || typesOf(op).left != DType::Float32 ||
      typesOf(op).accumulator != DType::Float32 || Packing::of(op).layout.interleave != 1 ||
      definedBy(op.operand(1), kConstant) == nullptr) {
    return false;
  }
  const ConvGeometry geometry = ConvGeometry::of(op);
  const Dims& filter = op.operand(1)->type.shape;
  const Ints ones = {1, 1};
  return geometry.strides == ones && geometry.dilations == ones && geometry.groups == 1 &&
         filter[2] == kWinogradTaps && filter[3] == kWinogradTaps &&
         filter[4].constant() >= kFewestInputs &&
         Packing::of(op).channels.constant() >= kFewestOutputs;
}

// Those that gain the most for each byte come first, until the weights have grown enough.
std::vector<Choice> chooseConvolutions(const Program& program, const Target& target) {
  constexpr int64_t kMostAddedBytes = int64_t{256} << 20;
  const SymbolValues sizes = typicalSizes(program);
  const ExactValues exact = valuesNeededExactly(program.body(), jumpsUnlessQuantizing);
  std::vector<Choice> candidates;
  walk(program.body(), [&](const Operation& op) {
    if (!suitsWinograd(op) || exact.contains(op.result())) return;
    if (const std::optional<Choice> choice = choosePatch(op, sizes, target)) {
      candidates.push_back(*choice);
    }
  });
  std::ranges::stable_sort(candidates, {}, [](const Choice& choice) {
    return static_cast<double>(choice.addedBytes) / choice.gain;
  });
  std::vector<Choice> chosen;
  int64_t added = 0;
  for (const Choice& candidate : candidates) {
    if (added + candidate.addedBytes > kMostAddedBytes) continue;
    added += candidate.addedBytes;
    chosen.push_back(candidate);
  }
  return chosen;
}

// A ReLU leaves many zeros, and they survive copies, a clip from above and some pooling.
bool isLikelySparse(const Value* value) {
  const auto keepsZeros = [](const Operation& op) {
    return op.is(kWindowReduce) || op.is(kConcat) || op.find<IndexMap>() != nullptr ||
           scalarOpOf(&op) == ScalarOp::Copy || scalarOpOf(&op) == ScalarOp::Min;
  };
  const Operation* op = value->definingOp();
  while (op != nullptr && keepsZeros(*op)) op = op->operand(0)->definingOp();
  return scalarOpOf(op) == ScalarOp::Max;
}

Value* toWinograd(Program& program, const std::vector<Choice>& choices, Operation& op) {
  if (!op.is(kPackedConv)) return nullptr;
  const auto choice = std::ranges::find(choices, &op, &Choice::conv);
  if (choice == choices.end()) return nullptr;
  Builder builder(program, op);
  const Tensor filter = cast(builder(op.operand(1)), DType::Float32);
  const auto [planes, scales] = transformFilter(filter, choice->patch, choice->transformsInEachRun);
  return winogradConv(op, filter, planes, scales, isLikelySparse(op.operand(0))).value();
}

}  // namespace

void useWinograd(Program& program, const Target& target) {
  rewriteEverywhere(program, {std::bind_front(toWinograd, std::ref(program),
                                              chooseConvolutions(program, target))});
}

}  // namespace pirc
