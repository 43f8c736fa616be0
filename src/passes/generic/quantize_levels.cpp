#include "analysis/levels.h"
#include "ops/blocks.h"
#include "ops/prim.h"
#include "ops/prim/round_to_levels.h"
#include "passes/generic/quantized.h"

namespace pirc {
namespace {

using namespace prim;

// The constant that a rounding takes, scaled and perhaps rearranged. Null for an activation.
const Operation* roundedConstant(const Operation& rounding) {
  const Operation* op = rounding.operand(0)->definingOp();
  if (scalarOpOf(op) == ScalarOp::Mul) op = op->operand(0)->definingOp();
  while (op != nullptr && op->find<IndexMap>() != nullptr) op = op->operand(0)->definingOp();
  return op != nullptr && op->is(kConstant) ? op : nullptr;
}

Value* levelsAsInt8(Program& program, Operation& op) {
  const auto [levels, ties] = RoundingSpec::of(op);
  Builder builder(program, op);
  // In this order a NaN takes the lowest level of the range.
  const double lowest = levels.lowest;
  const Tensor raised = apply(ScalarOp::Max, {lowest, builder(op.operand(0))});
  const Tensor bounded = atMost(raised, levels.highest);
  return cast(quantize(breakTies(bounded, ties), DType::Int8), DType::Float32).value();
}

// A vector, such as a bias, is folded in floats.
Value* quantizeWeights(Program& program, Operation& op) {
  const Operation* stored = op.is(kRoundToLevels) ? roundedConstant(op) : nullptr;
  const bool isWeights = stored != nullptr && stored->result()->type.rank() > 1;
  return isWeights && isLearned(*stored) ? levelsAsInt8(program, op) : nullptr;
}

Value* quantizeActivation(Program& program, Operation& op) {
  if (!op.is(kRoundToLevels) || roundedConstant(op) != nullptr) return nullptr;
  return levelsAsInt8(program, op);
}

}  // namespace

void quantizeLevels(Program& program, const Target& target) {
  rewriteEverywhere(program, {std::bind_front(quantizeWeights, std::ref(program))});
  if (!target.isCpu() || !isQuantized(program)) return;
  rewriteEverywhere(program, {std::bind_front(quantizeActivation, std::ref(program))});
}

}  // namespace pirc
