#include "analysis/levels.h"
#include "ops/builtin.h"
#include "ops/prim.h"
#include "ops/prim/round_to_levels.h"
#include "passes/cpu/integers.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// The bound of this kind that made the value, if it is a number of the range.
std::optional<Adjustment> boundWithin(const Value* value, ScalarOp kind, Levels range) {
  const std::optional<Adjustment> step = Adjustment::of(value);
  if (!step || step->kind != kind || !step->isConstant() || step->isLearned()) return std::nullopt;
  const auto isInside = [&](double x) { return x >= range.lowest && x <= range.highest; };
  return std::ranges::all_of(step->values(), isInside) ? step : std::nullopt;
}

Value* withoutBytes(Program& program, Operation& op) {
  if (scalarOpOf(&op) != ScalarOp::Cast || op.result()->type.dtype != DType::Float32) {
    return nullptr;
  }
  const Operation* rounding = op.operand(0)->definingOp();
  const std::optional<Quantization> quantization = Quantization::of(rounding);
  if (!quantization) return nullptr;
  const Levels range = levelsOf(op.operand(0)->type.dtype);
  const auto high = boundWithin(quantization->source, ScalarOp::Min, range);
  const auto low = boundWithin(high ? high->input() : quantization->source, ScalarOp::Max, range);
  Builder builder(program, op);
  Tensor x = builder(rounding->operand(0));
  // The lower bound is also what takes the place of a NaN.
  if (!low || low->side == 0) x = apply(ScalarOp::Max, {static_cast<double>(range.lowest), x});
  if (!high) x = atMost(x, range.highest);
  return apply(ScalarOp::RoundEven, {x}).value();
}

}  // namespace

void roundInFloats(Program& program) {
  std::vector<Block*> bodies;
  walk(program.body(), [&](Operation& op) {
    if (op.is(kKernelOp)) bodies.push_back(&op.regions.front().front());
  });
  const Pattern pattern = std::bind_front(withoutBytes, std::ref(program));
  for (Block* body : bodies) applyPatterns(*body, {&pattern, 1});
}

}  // namespace pirc
