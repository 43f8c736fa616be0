#include <algorithm>
#include <cmath>

#include "analysis/exact_uses.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/generic/linear_layers.h"
#include "passes/generic/passes.h"

namespace pirc {
namespace {

using namespace prim;

Tensor scaleWeights(const Operation& contraction, Tensor weights, Tensor factors) {
  if (!contraction.is(kConvTranspose) || factors.type().count() == 1) {
    const int64_t axis = contraction.is(kMatmul) ? weights.rank() - 1 : 0;
    return weights * alongAxis(factors, axis, weights.rank());
  }
  const int64_t groups = ConvGeometry::of(contraction).groups;
  const DimExpr perGroup = weights.dim(1);
  const DimExpr taps = product(std::span(weights.shape()).subspan(2));
  const Tensor grouped =
      reshape(weights, {groups, floorDiv(weights.dim(0), groups), perGroup, taps});
  return reshape(grouped * reshape(factors, {groups, 1, perGroup, 1}), weights.shape());
}

Value* absorb(Program& program, Operation& op, const Linear& linear, Value* constantValue) {
  Builder builder(program, op);
  const Operation& contraction = *linear.contraction;
  const auto perChannel = [&](Value* value) {
    return alongAxis(builder(value), channelAxis(contraction), op.result()->type.rank());
  };
  const Tensor given = perChannel(constantValue);
  if (scalarOpOf(&op) == ScalarOp::Add) {
    return (builder(contraction.result()) + (perChannel(linear.bias) + given)).value();
  }
  const Tensor weights = scaleWeights(contraction, builder(contraction.operand(1)), given);
  const Tensor scaled = withFactors(contraction, builder(contraction.operand(0)), weights);
  return (linear.bias != nullptr ? scaled + perChannel(linear.bias) * given : scaled).value();
}

// Weights that are scaled far could leave the range of float16. A learned scale is trusted to keep
// them of the size that its layer needs.
bool keepsWeightsInRange(const Target& target, const Operation& scales) {
  if (target.precision != Precision::Fp16 || isLearned(scales)) return true;
  constexpr double kFar = 256;
  return std::ranges::all_of(constantValue(scales).reals(), [](double x) {
    return x == 0 || (std::abs(x) >= 1 / kFar && std::abs(x) <= kFar);
  });
}

Value* foldScale(Program& program, const Target& target, const ExactValues& exact, Operation& op) {
  const std::optional<ScalarOp> scalarOp = scalarOpOf(&op);
  if (scalarOp != ScalarOp::Mul && scalarOp != ScalarOp::Add) return nullptr;
  // Nine times a ninth is 1, but nine ninths need not add up to it.
  if (exact.contains(op.result())) return nullptr;
  for (const size_t side : {0, 1}) {
    const std::optional<Linear> linear = asLinear(op.operand(side));
    if (!linear || (scalarOp == ScalarOp::Add && linear->bias == nullptr)) continue;
    Value* given = finiteChannelConstant(op.operand(1 - side), channelAxis(*linear->contraction));
    if (given == nullptr) continue;
    if (scalarOp == ScalarOp::Add || keepsWeightsInRange(target, *given->definingOp())) {
      return absorb(program, op, *linear, given);
    }
  }
  return nullptr;
}

}  // namespace

void foldScales(Program& program, const Target& target) {
  // First alone, so that no value in the set is erased while it is in use.
  rewriteEverywhere(program, {constantFolder(program)});
  const ExactValues exact = valuesNeededExactly(program.body(), jumpsUnlessQuantizing);
  rewriteEverywhere(
      program, {constantFolder(program), std::bind_front(foldScale, std::ref(program),
                                                         std::cref(target), std::cref(exact))});
}

}  // namespace pirc
