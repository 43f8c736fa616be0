#include "driver/integer_survey.h"

#include "analysis/levels.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/cpu/integers.h"
#include "support/text.h"

namespace pirc {
namespace {

constexpr std::string_view kIntegerPasses[] = {kUseIntegers, "quantize-levels", "narrow-factors",
                                               "move-levels"};

// Whether the factor is levels or int8 weights, which may since have been moved and scaled.
bool isQuantizedFactor(const Value* factor) {
  for (const Operation* op = factor->definingOp(); op != nullptr; op = factor->definingOp()) {
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(op);
    if (scalarOp == ScalarOp::Quantize || scalarOp == ScalarOp::RoundEven) return true;
    if (op->is(prim::kConstant)) return isByte(factor->type.dtype);
    const std::optional<Adjustment> step = Adjustment::of(factor);
    const bool passesOn = step || scalarOp == ScalarOp::Cast || scalarOp == ScalarOp::Mul ||
                          scalarOp == ScalarOp::Div || scalarOp == ScalarOp::Xor ||
                          op->find<IndexMap>() != nullptr;
    if (!passesOn) return false;
    factor = step ? step->input() : op->operand(0);
  }
  return false;
}

}  // namespace

IntegerSurvey surveyIntegers(const Program& program, const Optimizations& optimizations) {
  const auto* missing = std::ranges::find_if_not(
      kIntegerPasses, std::bind_front(&Optimizations::allows, &optimizations));
  IntegerSurvey survey;
  walk(program.body(), [&](const Operation& op) {
    if (!prim::isContraction(op)) return;
    ++survey.contractions;
    if (isInteger(prim::typesOf(op).accumulator)) {
      survey.inIntegers += prim::typesOf(op).areNarrow() ? 1 : 0;
    } else if (!prim::isPackedContraction(op) &&
               (isQuantizedFactor(op.operand(0)) || isQuantizedFactor(op.operand(1)))) {
      const std::string reason = missing != std::end(kIntegerPasses)
                                     ? fmt::format("the pass {} is turned off", *missing)
                                     : std::string(obstacleToIntegers(op));
      std::vector<Location>& layers = survey.inFloats[reason];
      if (!contains(layers, op.location)) layers.push_back(op.location);
    }
  });
  return survey;
}

}  // namespace pirc
