#include <limits>
#include <ranges>

#include "analysis/exact_uses.h"
#include "analysis/levels.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "ops/prim/round_to_levels.h"
#include "passes/cpu/integers.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

using Adjustments = std::vector<Adjustment>;

Tensor withFirstOperand(const Operation& op, Tensor x) {
  Tensors operands = mapTo(op.operands(), std::ref(x.builder()));
  operands[0] = x;
  return x.builder().create(op.name(), operands, op.attributes);
}

Tensor repeated(const Adjustment& step, Tensor x) {
  return step.applyTo(x, x.builder()(step.amount), step.axis);
}

// Whether the steps never put two elements in the opposite order. The only learned factor whose
// sign may count is the levels' own scale, which is the first of these.
template <typename Steps>
bool keepsOrder(const Steps& fromLevelsOn, DType levels) {
  bool isOwnScale = true;
  return std::ranges::all_of(fromLevelsOn, [&](const Adjustment& step) {
    if (!step.isConstant() || !step.isFinite()) return false;
    if (!step.scales()) return true;
    const bool maySee = std::exchange(isOwnScale, false) || hasFixedRange(levels);
    return (maySee || !step.isLearned()) && std::ranges::min(step.values()) >= 0;
  });
}

// The bound that Paddle's max pool starts from.
bool isLowestBound(const Adjustment& step) {
  return step.kind == ScalarOp::Max && step.isConstant() && !step.isLearned() &&
         step.values() == std::vector<double>{std::numeric_limits<float>::lowest()};
}

// The axes along which an op picks or combines elements.
Ints disturbedAxes(const Operation& op) {
  const int64_t rank = op.result()->type.rank();
  if (op.is(kGather)) return indexedAxes(op);
  if (op.is(kReduce)) return reducedAxes(op);
  if (op.is(kWindowReduce)) return sequence(rank - std::ssize(windowsOf(op)), rank);
  return op.is(kSlice) ? Ints{SliceSpec::of(op).axis} : Ints();
}

// The group of a reshape that has `axis` on one side, if that becomes a single axis on the other.
std::optional<ReshapeGroup> groupInto(const Dims& from, const Dims& to, int64_t axis) {
  for (const ReshapeGroup& group : reshapeGroups(from, to)) {
    if (contains(group.from, axis) && group.to.size() == 1 && to[group.to[0]].constant()) {
      return group;
    }
  }
  return std::nullopt;
}

// Applies a step that went with a tensor of the shape `from` to its reshaped elements.
Tensor acrossReshape(const Adjustment& step, const Dims& from, Tensor x) {
  const ReshapeGroup group = *groupInto(from, x.shape(), *step.axis);
  const Tensor amounts = alongAxis(x.builder()(step.amount), *step.axis - group.from[0],
                                   group.from.back() + 1 - group.from[0]);
  const Dims joined(from.begin() + group.from[0], from.begin() + group.from.back() + 1);
  return step.applyTo(x, broadcastTo(amounts, joined), group.to[0]);
}

// ---- Dequantising late

// Whether it repeats elements only if some size turns out to be 1.
bool rarelyRepeats(const Operation& op) {
  return op.is(kBroadcast) &&
         std::ranges::equal(op.operand(0)->type.shape, op.result()->type.shape,
                            [](DimExpr a, DimExpr b) { return a == b || !a.constant(); });
}

bool canFollow(const Adjustment& step, const Operation& move) {
  if (!step.axis) return true;
  if (move.is(kReshape)) {
    return groupInto(move.operand(0)->type.shape, move.result()->type.shape, *step.axis)
        .has_value();
  }
  if (!contains(disturbedAxes(move), *step.axis)) return true;
  return move.is(kSlice) && constantsOf({SliceSpec::of(move).start, SliceSpec::of(move).size});
}

Tensor following(const Adjustment& step, const Operation& move, Tensor x) {
  if (!step.axis) return repeated(step, x);
  if (move.is(kReshape)) return acrossReshape(step, move.operand(0)->type.shape, x);
  const Tensor amounts = x.builder()(step.amount);
  if (move.is(kTranspose)) {
    const Ints order = permutationOf(move);
    return step.applyTo(x, amounts, std::ranges::find(order, *step.axis) - order.begin());
  }
  if (!contains(disturbedAxes(move), *step.axis)) return repeated(step, x);
  return step.applyTo(x, withFirstOperand(move, alongAxis(amounts, *step.axis, x.rank())),
                      step.axis);
}

Value* moveBeforeDequantizing(Program& program, Operation& op) {
  const bool moves =
      op.is(kReshape) || op.is(kTranspose) || op.is(kSlice) || op.is(kGather) || rarelyRepeats(op);
  const auto source = moves || isReduction(op) ? Dequantized::of(op.operand(0)) : std::nullopt;
  if (!source || !std::ranges::all_of(
                     source->steps, [&](const Adjustment& step) { return canFollow(step, op); })) {
    return nullptr;
  }
  if (!moves && (!isFullMaxPool(op, program.shapes) ||
                 !keepsOrder(source->steps, source->levels->type.dtype))) {
    return nullptr;
  }
  Builder builder(program, op);
  Tensor x = cast(withFirstOperand(op, builder(source->levels)), DType::Float32);
  for (const Adjustment& step : source->steps) x = following(step, op, x);
  return x.value();
}

bool isZeros(const Value* value) {
  if (const Operation* spread = definedBy(value, kBroadcast)) return isZeros(spread->operand(0));
  return value->type.reals == std::vector{0.0};
}

// A frame of zeros becomes one of zero points.
Value* padBeforeDequantizing(Program& program, Operation& op) {
  if (!op.is(kUpdateSlice) || !isZeros(op.operand(0))) return nullptr;
  const std::optional<Dequantized> source = Dequantized::of(op.operand(1));
  if (!source) return nullptr;
  const Dims& shape = op.result()->type.shape;
  const UpdateSliceSpec spec = UpdateSliceSpec::of(op);
  const bool isShifted = source->zeroPoints().has_value();
  for (const Adjustment& step : source->steps) {
    const bool keepsZero = step.scales() ? step.isConstant() && step.isFinite()
                                         : isShifted && &step == source->steps.data();
    if (!keepsZero || (step.axis && (shape[*step.axis] != step.amount->type.count() ||
                                     spec.steps[*step.axis] != 1))) {
      return nullptr;
    }
  }
  Builder builder(program, op);
  const Tensor levels = builder(source->levels);
  Tensor zero = scalar(builder, levels.dtype(), 0);
  if (isShifted) {
    const Adjustment& shift = source->steps[0];
    const Tensor points = builder(shift.amount) * (shift.kind == ScalarOp::Sub ? 1 : -1);
    zero = cast(points, levels.dtype());
  }
  Tensor x =
      cast(updateSlice(broadcastTo(zero, shape), levels, spec.starts, spec.steps), DType::Float32);
  for (const Adjustment& step : source->steps) x = repeated(step, x);
  return x.value();
}

// A relu goes ahead of the rounding before it, where it merges with the lower bound.
Value* boundBeforeDequantizing(Program& program, Operation& op) {
  const std::optional<Adjustment> bound = Adjustment::of(op.result());
  if (!bound || bound->kind != ScalarOp::Max) return nullptr;
  const std::optional<Dequantized> source = Dequantized::of(bound->input());
  if (!source || !keepsOrder(source->steps, source->levels->type.dtype)) return nullptr;
  if (isLowestBound(*bound)) return bound->input();

  const Operation* rounding = source->levels->definingOp();
  const std::optional<Quantization> quantization = Quantization::of(rounding);
  const auto scalesAlone = [](const Adjustment& step) {
    return step.scales() && step.input()->users().size() == 1;
  };
  if (!quantization || !isZeros(bound->amount) || &rounding->block() != &op.block() ||
      source->levels->users().size() != 1 || bound->input()->users().size() != 1 ||
      !std::ranges::all_of(source->steps, scalesAlone)) {
    return nullptr;
  }
  Builder builder(program, op);
  const Tensor raised = apply(ScalarOp::Max, {0, builder(quantization->source)});
  Tensor x = cast(quantize(breakTies(raised, quantization->ties), source->levels->type.dtype),
                  DType::Float32);
  for (const Adjustment& step : source->steps) x = repeated(step, x);
  return x.value();
}

// Whether each of the op's sums has only elements that the step scales alike.
bool scalesSumsAlike(const Adjustment& step, const Operation& contraction) {
  if (!step.scales() || (step.isConstant() && !step.isFinite())) return false;
  if (!step.axis) return true;
  const DimExpr channels = contraction.operand(0)->type.shape[1];
  return isConvolution(contraction) && step.axis == 1 &&
         channels == ConvGeometry::of(contraction).groups &&
         channels == contraction.result()->type.shape[1];
}

Value* multiplyBeforeScaling(Program& program, const std::vector<Location>& exact, Operation& op) {
  if (!isContraction(op) || isPackedContraction(op) || typesOf(op).right != DType::Int8 ||
      typesOf(op).accumulator != DType::Float32 || contains(exact, op.location)) {
    return nullptr;
  }
  const std::optional<Dequantized> left = Dequantized::of(op.operand(0));
  if (!left) return nullptr;
  const auto scales = std::span(left->steps).subspan(left->zeroPoints() ? 1 : 0);
  const auto canWait = [&](const Adjustment& step) { return scalesSumsAlike(step, op); };
  if (scales.empty() || !std::ranges::all_of(scales, canWait)) return nullptr;
  Builder builder(program, op);
  Tensor sums = withFactors(op, builder(scales[0].input()), builder(op.operand(1)));
  for (const Adjustment& step : scales) sums = repeated(step, sums);
  return sums.value();
}

// ---- Quantising early

bool upsamples(const Operation& op) {
  return op.is(kGather) && std::ranges::all_of(indexedAxes(op), [&](int64_t axis) {
           const auto factor =
               exactDiv(op.result()->type.shape[axis], op.operand(0)->type.shape[axis]);
           return factor && factor->constant() > 1;
         });
}

// A `prim.quantize`, with the steps before it that serve nothing else.
class Quantizer {
 public:
  Quantizer(const Operation& op, const Quantization& quantization)
      : op_(op), source_(quantization.source), ties_(quantization.ties) {
    while (const auto step = isPrivate(source_) ? Adjustment::of(source_) : std::nullopt) {
      if (!step->isConstant()) break;
      steps_.push_back(*step);
      source_ = step->input();
    }
  }

  // Null if nothing that it commutes with comes before it.
  Value* moveUp(Builder& builder) const {
    if (!isPrivate(source_)) return nullptr;
    const Operation& move = *source_->definingOp();
    if (move.is(kConcat)) return overConcat(builder, move).value();
    // Levels are converted to other levels before they are copied many times.
    if (scalarOpOf(&move) == ScalarOp::Cast && isByte(move.operand(0)->type.dtype) &&
        isPrivate(move.operand(0))) {
      const Operation& resize = *move.operand(0)->definingOp();
      if (!upsamples(resize) || !canPrecede(resize)) return nullptr;
      return before(resize, cast(builder(resize.operand(0)), DType::Float32)).value();
    }
    const bool commutes = move.is(kReshape) || move.is(kTranspose) || upsamples(move) ||
                          (isFullMaxPool(move, builder.rules().context()) &&
                           keepsOrder(steps_, op_.result()->type.dtype));
    // A float that is stored anyway would only get another kernel.
    if (!commutes || !isPrivate(move.operand(0)) || !canPrecede(move)) return nullptr;
    return before(move, builder(move.operand(0))).value();
  }

 private:
  bool isPrivate(const Value* value) const {
    const Operation* op = value->definingOp();
    return op != nullptr && &op->block() == &op_.block() && value->users().size() == 1;
  }

  bool canPrecede(const Operation& move) const {
    return std::ranges::all_of(steps_, [&](const Adjustment& step) {
      if (!step.axis) return true;
      if (!move.is(kReshape)) return !contains(disturbedAxes(move), *step.axis);
      return groupInto(move.result()->type.shape, move.operand(0)->type.shape, *step.axis)
          .has_value();
    });
  }

  Tensor rounded(Tensor x) const { return quantize(breakTies(x, ties_), op_.result()->type.dtype); }

  Tensor before(const Operation& move, Tensor x) const {
    for (const Adjustment& step : std::views::reverse(steps_)) {
      if (isReduction(move) && isLowestBound(step)) continue;
      if (step.axis && move.is(kReshape)) {
        x = acrossReshape(step, move.result()->type.shape, x);
      } else if (step.axis && move.is(kTranspose)) {
        x = step.applyTo(x, x.builder()(step.amount), permutationOf(move)[*step.axis]);
      } else {
        x = repeated(step, x);
      }
    }
    return withFirstOperand(move, rounded(x));
  }

  Tensor overConcat(Builder& builder, const Operation& joining) const {
    const int64_t axis = axisOf(joining);
    DimExpr start = 0;
    const auto quantized = [&](Value* part) {
      Tensor x = builder(part);
      for (const Adjustment& step : std::views::reverse(steps_)) {
        Tensor amounts = builder(step.amount);
        if (step.axis == axis) {
          amounts = slice(alongAxis(amounts, 0, 1), 0, start, x.dim(axis));
        }
        x = step.applyTo(x, amounts, step.axis);
      }
      start = start + x.dim(axis);
      return rounded(x);
    };
    return concat(mapTo(joining.operands(), quantized), axis);
  }

  const Operation& op_;
  Value* source_;
  Ties ties_;
  Adjustments steps_;  // from the last to the first
};

Value* quantizeEarlier(Program& program, Operation& op) {
  const std::optional<Quantization> quantization = Quantization::of(&op);
  if (!quantization) return nullptr;
  Builder builder(program, op);
  return Quantizer(op, *quantization).moveUp(builder);
}

}  // namespace

void moveLevels(Program& program) {
  if (!isQuantized(program)) return;
  const std::vector<Location> exact = contractionsAtThresholds(program.body());
  rewriteEverywhere(
      program, {constantFolder(program), std::bind_front(moveBeforeDequantizing, std::ref(program)),
                std::bind_front(padBeforeDequantizing, std::ref(program)),
                std::bind_front(boundBeforeDequantizing, std::ref(program)),
                std::bind_front(multiplyBeforeScaling, std::ref(program), std::cref(exact)),
                std::bind_front(quantizeEarlier, std::ref(program))});
}

}  // namespace pirc
