#include "analysis/narrow_values.h"

#include <ranges>

#include "analysis/exact_uses.h"
#include "analysis/weights.h"
#include "ops/call.h"
#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/external.h"
#include "ops/linear_call.h"
#include "ops/prim/attention.h"
#include "ops/prim/groups.h"
#include "ops/prim/rounded_factors.h"
#include "support/text.h"

namespace pirc {
namespace {

// Nominal sizes. A value is in range from 1/128 to 8 times the size of an activation, so that real
// activations can be a thousand times the nominal ones before float16 overflows.
constexpr double kActivationSize = 8;
constexpr double kWeightSize = 1;
constexpr double kLeastSize = kActivationSize / 128;
constexpr double kGreatestSize = kActivationSize * 8;
const RealInterval kActivation = RealInterval::around0(kActivationSize);

bool fitsNarrowType(RealInterval interval) {
  const double size = interval.magnitude();
  return size == 0 || (size >= kLeastSize && size < kGreatestSize);
}

// Whether each element of the result is one of the first operand's.
bool movesElements(const Operation& op) {
  return op.find<IndexMap>() != nullptr || op.is(prim::kGather) ||
         prim::scalarOpOf(&op) == ScalarOp::Copy;
}

// Whether each element of each operand is in the result.
bool keepsAllElements(const Operation& op) {
  return op.is(prim::kConcat) || op.is(prim::kReshape) || op.is(prim::kTranspose) ||
         op.is(prim::kBroadcast) || prim::scalarOpOf(&op) == ScalarOp::Copy;
}

bool isSumReduction(const Operation& op) {
  return op.is(prim::kReduce) && prim::combinerOf(op) == ScalarOp::Add;
}

}  // namespace

size_t roundedOperands(const Operation& op, const Target& target) {
  if (op.results().size() != 1) return 0;
  const DType result = op.result()->type.dtype;
  if (prim::scalarOpOf(&op) == ScalarOp::Cast) {
    return result == factorTypeOf(target.precision) ? 1 : 0;
  }
  if (result != DType::Float32) return 0;
  if (op.is(prim::kAttention)) {
    return !target.isCpu() || prim::AttentionSpec::of(op).roundsFactors ? 3 : 0;
  }
  if (target.isCpu()) return prim::roundsLeft(op) ? 1 : 0;
  if (op.is(prim::kGroupedMatmul)) return 1;
  return prim::isContraction(op) && !op.is(prim::kDepthwiseConv) ? 2 : 0;
}

NarrowValues::NarrowValues(const Block& body, const Target& target)
    : graph_(body), target_(target) {
  findFactors();
  for (const Value* input : body.arguments()) {
    if (factors_.contains(input)) facts_[input].interval = kActivation;
  }
  findFacts();
  findSensitiveValues();
}

bool NarrowValues::isInRange(const Value* value) const {
  const auto found = facts_.find(graph_.source(value));
  return found != facts_.end() && fitsNarrowType(found->second.interval);
}

void NarrowValues::findFactors() {
  for (const Operation* op : std::views::reverse(graph_.ops())) {
    const bool passesOn = keepsAllElements(*op) && factors_.contains(op->result());
    const size_t count = passesOn ? op->operands().size() : roundedOperands(*op, target_);
    for (size_t i = 0; i < count; ++i) factors_.insert(graph_.operand(*op, i));
    if (op->is(prim::kGather) && isWeightMatrix(graph_.operand(*op, 0))) {
      tables_.insert(graph_.operand(*op, 0));
    }
  }
}

void NarrowValues::findFacts() {
  for (const Operation* op : graph_.ops()) {
    if (op->results().size() != 1) continue;
    const Value* result = op->result();
    Facts facts = {roleOf(*op), nominalIntervalOf(*op)};
    // Whoever asks for a precision vouches for the factors. And a stored activation counts as one
    // of nominal size, so that a residual stream does not grow from layer to layer.
    const bool fits = fitsNarrowType(facts.interval);
    const bool isLarge = facts.interval.magnitude() > kActivationSize;
    const bool isStored = graph_.isStored(result) || op->is(prim::kCall);
    if (fits ? isLarge && isStored : factors_.contains(result)) {
      facts.interval = kActivation;
    }
    facts_[result] = facts;
  }
}

NarrowValues::Facts NarrowValues::factsOf(const Operation& op, size_t operand) const {
  const auto found = facts_.find(graph_.operand(op, operand));
  return found != facts_.end() ? found->second : Facts();
}

NarrowValues::Role NarrowValues::roleOf(const Operation& op) const {
  using enum Role;
  if (op.is(prim::kConstant)) return prim::isLearned(op) ? Weight : Constant;
  if (op.operands().empty()) return Other;
  const Role first = factsOf(op, 0).role;
  const Role last = factsOf(op, op.operands().size() - 1).role;
  if (movesElements(op)) return first;
  if (isSumReduction(op)) return first == Square || first == Variance ? Variance : Other;
  const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op);
  if (!scalarOp) return Other;
  switch (*scalarOp) {
    case ScalarOp::Cast: return first;
    case ScalarOp::Select: return last == Deviation ? Deviation : Other;
    case ScalarOp::Sqrt: return first == Variance ? Deviation : Other;
    case ScalarOp::Mul:
      if (graph_.operand(op, 0) == graph_.operand(op, 1)) return Square;
      return first == Variance || last == Variance ? Variance : Other;
    case ScalarOp::Div:
      if (first == Constant && last == Deviation) return InverseDeviation;
      return first == Variance ? Variance : Other;
    // An epsilon, or the squared mean.
    case ScalarOp::Add:
    case ScalarOp::Sub:
    case ScalarOp::Max: {
      const Role statistic = first == Constant ? last : first;
      return statistic == Variance || statistic == Deviation ? statistic : Other;
    }
    default: return Other;
  }
}

bool NarrowValues::normalizes(const Operation& op) const {
  const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op);
  if (scalarOp != ScalarOp::Mul && scalarOp != ScalarOp::Div) return false;
  const Role left = factsOf(op, 0).role;
  const Role right = factsOf(op, 1).role;
  if (scalarOp == ScalarOp::Div) return left == Role::Other && right == Role::Deviation;
  return std::minmax(left, right) == std::minmax(Role::Other, Role::InverseDeviation);
}

// A product with learned weights. The sums of a quantised one are not yet scaled.
bool NarrowValues::isLayer(const Operation& op) const {
  if (op.is(prim::kGroupedMatmul)) return true;
  if (!prim::isContraction(op) && !prim::isLibraryCall(op)) return false;
  const auto isWeight = [&](size_t side) { return factsOf(op, side).role == Role::Weight; };
  return (isWeight(0) || isWeight(1)) && isFloat(op.operand(0)->type.dtype) &&
         isFloat(op.operand(1)->type.dtype);
}

RealInterval NarrowValues::nominalIntervalOf(const Operation& op) const {
  const Type& type = op.result()->type;
  if (type.dtype == DType::Bool) return {0, 1};
  if (!isFloat(type.dtype)) return {};
  if (op.is(prim::kConstant)) {
    return prim::isLearned(op) ? RealInterval::around0(kWeightSize)
                               : RealInterval::of(prim::constantValue(op));
  }
  if (op.operands().empty()) return {};
  const RealInterval first = factsOf(op, 0).interval;
  if (op.is(prim::kDepthwiseConv) && !fitsNarrowType(first)) return {};
  if (const auto call = prim::LinearCall::of(op); call && isLayer(op)) {
    RealInterval sum = kActivation;
    const auto add = [&](size_t term) {
      sum = intervalOf(ScalarOp::Add, std::array{sum, factsOf(op, term).interval});
    };
    if (call->hasBias) add(call->Bias);
    if (call->hasAddend) add(call->Addend);
    return sum;
  }
  if (isLayer(op) || normalizes(op) || op.is(prim::kAttention)) return kActivation;
  if (movesElements(op)) return first;
  if (const auto scalarOp = prim::scalarOpOf(&op)) return elementwiseIntervalOf(op, *scalarOp);
  if (prim::isReduction(op)) {
    const ScalarOp combiner = prim::combinerOf(op);
    return combiner == ScalarOp::Max || combiner == ScalarOp::Min ? first : RealInterval();
  }
  const bool overwrites = op.is(prim::kUpdateSlice) ||
                          (op.is(prim::kScatter) && prim::combinerOf(op) == ScalarOp::Copy);
  if (overwrites) return first.joined(factsOf(op, 1).interval);
  if (!op.is(prim::kConcat)) return {};
  RealInterval all = first;
  for (size_t i = 1; i < op.operands().size(); ++i) all = all.joined(factsOf(op, i).interval);
  return all;
}

// What grows faster than an activation has no bound, since the nominal size is not one either.
RealInterval NarrowValues::elementwiseIntervalOf(const Operation& op, ScalarOp scalarOp) const {
  const auto operands = mapTo(sequence(0, std::ssize(op.operands())),
                              [&](int64_t i) { return factsOf(op, i).interval; });
  if (scalarOp == ScalarOp::Cast) return operands[0];
  RealInterval result = intervalOf(scalarOp, operands);
  const auto isLarge = [](RealInterval each) { return each.magnitude() >= kActivationSize; };
  if (scalarOp == ScalarOp::Mul && std::ranges::all_of(operands, isLarge)) return {};
  if ((scalarOp == ScalarOp::Exp || scalarOp == ScalarOp::Expm1) && operands[0].high > 0) {
    result.high = RealInterval().high;
  }
  return result;
}

bool NarrowValues::needsAllDigits(const Operation& op, size_t operand) const {
  if (operand < roundedOperands(op, target_)) return false;
  if (operand >= prim::LinearCall::Bias && prim::LinearCall::of(op)) {
    return sensitive_.contains(op.result());
  }
  const bool isComputed = op.info().has(Trait::Pure) && op.info().dialect() == "prim" &&
                          !op.is(prim::kCall) && !isExternal(op) && !isComposite(op);
  if (!isComputed) return true;
  if (const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op)) {
    constexpr ScalarOp kAmplifying[] = {ScalarOp::Sin, ScalarOp::Cos, ScalarOp::Tan,
                                        ScalarOp::Bitcast};
    // A quotient is as good as its divisor.
    const bool jumps = scalarOp != ScalarOp::Div && jumpsIn(op, operand);
    if (jumps || contains(kAmplifying, *scalarOp)) return true;
  }
  return sensitive_.contains(op.result()) && !isLayer(op) && !normalizes(op);
}

void NarrowValues::findSensitiveValues() {
  for (const Operation* op : std::views::reverse(graph_.ops())) {
    for (size_t i = 0; i < op->operands().size(); ++i) {
      if (needsAllDigits(*op, i)) sensitive_.insert(graph_.operand(*op, i));
    }
    // In a softmax, the absolute error of a score is the relative error of its weight.
    const Operation* terms = isSumReduction(*op) ? graph_.operand(*op, 0)->definingOp() : nullptr;
    if (prim::scalarOpOf(terms) == ScalarOp::Exp) sensitive_.insert(terms->result());
  }
}

}  // namespace pirc
