#include "analysis/growth.h"

#include <algorithm>

#include "ops/blocks.h"
#include "ops/control_flow.h"
#include "ops/inference.h"
#include "ops/prim.h"

namespace pirc {
namespace {

// What a value that is 0 or 1 says of the bool from which it is computed.
struct Truth {
  const Value* flag;
  bool isNegated = false;
};

std::optional<Truth> truthOf(const Value* value) {
  const Operation* op = value->definingOp();
  const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(op);
  std::optional<Truth> truth;
  if (scalarOp == ScalarOp::Cast || definedBy(value, prim::kReshape) != nullptr) {
    truth = truthOf(op->operand(0));
  } else if (scalarOp == ScalarOp::Equal || scalarOp == ScalarOp::NotEqual) {
    const std::optional<Literal> other = knownContents(op->operand(1)->type);
    const double number = other && other->count() == 1 ? other->reals()[0] : -1;
    if (number == 0 || number == 1) truth = truthOf(op->operand(0));
    if (truth && (number == 0) == (scalarOp == ScalarOp::Equal)) {
      truth->isNegated = !truth->isNegated;
    }
  }
  return truth || value->type.dtype != DType::Bool ? truth : Truth{value};
}

Growth traceYield(const Block& block, const Value* result, int64_t axis) {
  const Operation& op = *result->definingOp();
  return traceGrowth(forwardedOperands(block.back(), op)[resultIndex(result)], block, axis);
}

// Paddle 2 writes a branch as one `if` for each side, with a dummy on its other side, and a third
// that selects. This looks from one side of the third into the earlier one, if that is all it does.
std::optional<Growth> growthBeforeSelection(const Operation& selection, size_t side,
                                            const Growth& selected, int64_t axis) {
  Value* value = selected.start;
  Operation* earlier = definedBy(value, kIfOp);
  if (earlier == nullptr || &earlier->block() != &selection.block() || !selected.steps.empty() ||
      value->users().size() != 1) {
    return std::nullopt;
  }
  const std::optional<Truth> own = truthOf(selection.operand(0));
  const std::optional<Truth> other = truthOf(earlier->operand(0));
  if (!own || !other || own->flag != other->flag) return std::nullopt;
  const size_t taken = own->isNegated == other->isNegated ? side : 1 - side;
  const Growth inside = traceYield(*blocksOf(*earlier)[taken], value, axis);
  GrowthStep step = {value, {{inside.start}, {inside.start}}};
  step.inside[taken] = inside;
  return Growth{inside.start, {step}};
}

std::optional<Growth> growthByBranch(Value* result, int64_t axis) {
  Operation& op = *result->definingOp();
  GrowthStep own = {result};
  for (const Block* block : blocksOf(op)) own.inside.push_back(traceYield(*block, result, axis));
  if (own.inside[0].start == own.inside[1].start) return Growth{own.inside[0].start, {own}};

  std::vector<Growth> sides;
  for (size_t side = 0; side < 2; ++side) {
    const Growth& selected = own.inside[side];
    sides.push_back(
        growthBeforeSelection(op, side, selected, axis).value_or(Growth{selected.start}));
  }
  if (sides[0].start != sides[1].start) return std::nullopt;
  Growth growth = {sides[0].start};
  for (const Operation& earlier : op.block()) {
    for (const Growth& side : sides) {
      if (side.steps.empty() || side.steps[0].value->definingOp() != &earlier) continue;
      growth.steps.push_back(side.steps[0]);
    }
  }
  // One op cannot extend the store for two of its results.
  if (growth.steps.size() == 2 &&
      growth.steps[0].value->definingOp() == growth.steps[1].value->definingOp()) {
    return std::nullopt;
  }
  growth.steps.push_back(own);
  return growth;
}

// Nothing if the value's op does something else than add to the end of the axis.
std::optional<Growth> lastGrowth(Value* value, int64_t axis) {
  const Operation& op = *value->definingOp();
  if (op.is(prim::kConcat) && prim::axisOf(op) == axis) return Growth{op.operand(0), {{value}}};
  if (op.is(kIfOp)) return growthByBranch(value, axis);
  const std::optional<GrowthStep> loop = op.is(kWhileOp) ? stepByLoop(value, axis) : std::nullopt;
  if (!loop) return std::nullopt;
  return Growth{forwardedOperands(op, op)[resultIndex(value)], {*loop}};
}

}  // namespace

size_t resultIndex(const Value* value) {
  const Values& results = value->definingOp()->results();
  return std::ranges::find(results, value) - results.begin();
}

std::optional<GrowthStep> stepByLoop(Value* result, int64_t axis) {
  const Block& body = *blocksOf(*result->definingOp()).front();
  const Growth inside = traceYield(body, result, axis);
  if (inside.start != body.arguments()[resultIndex(result)]) return std::nullopt;
  return GrowthStep{result, {inside}};
}

Growth traceGrowth(Value* value, const Block& block, int64_t axis) {
  Growth growth = {value};
  while (growth.start->definingOp() != nullptr && &growth.start->definingOp()->block() == &block) {
    const std::optional<Growth> last = lastGrowth(growth.start, axis);
    if (!last) break;
    growth.start = last->start;
    growth.steps.insert(growth.steps.begin(), last->steps.begin(), last->steps.end());
  }
  return growth;
}

}  // namespace pirc
