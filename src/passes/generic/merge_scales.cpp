// Works back from a rounding, or from the end of a run of arithmetic with constants. What has been
// passed so far is one scale and one shift, which are kept in double precision, and are applied
// where the walk can go no further.
#include <cmath>
#include <limits>
#include <ranges>

#include "analysis/exact_uses.h"
#include "analysis/levels.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "ops/prim/groups.h"
#include "ops/prim/round_to_levels.h"
#include "passes/generic/quantized.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// One number, or one for each channel.
struct Coefficient {
  Coefficient(double number) : values{number} {}
  explicit Coefficient(const Adjustment& step)
      : values(step.values()), isLearned(step.isLearned()), hasLearnedSign(isLearned) {}

  template <typename Predicate>
  bool all(const Predicate& predicate) const {
    return std::ranges::all_of(values, predicate);
  }
  // Whatever the weights are.
  bool is(double number) const {
    return !isLearned && all([&](double x) { return x == number; });
  }
  bool fitsFloat32() const {
    return all([](double x) { return std::abs(x) <= std::numeric_limits<float>::max(); });
  }

  std::vector<double> values;
  bool isLearned = false;
  // The scale of a rounding is learned too, but stays positive.
  bool hasLearnedSign = false;
};

Coefficient combined(const Coefficient& a, const Coefficient& b, double (*op)(double, double)) {
  Coefficient result = a.values.size() < b.values.size() ? b : a;
  for (size_t i = 0; i < result.values.size(); ++i) {
    result.values[i] = op(a.values[i % a.values.size()], b.values[i % b.values.size()]);
  }
  result.isLearned = a.isLearned || b.isLearned;
  result.hasLearnedSign = a.hasLearnedSign || b.hasLearnedSign;
  return result;
}

Coefficient plus(const Coefficient& a, const Coefficient& b) {
  return combined(a, b, [](double x, double y) { return x + y; });
}

Coefficient times(const Coefficient& a, const Coefficient& b) {
  if (a.is(0) || b.is(0)) return 0;
  return combined(a, b, [](double x, double y) { return x * y; });
}

Coefficient over(const Coefficient& a, const Coefficient& b) {
  return a.is(0) ? a : combined(a, b, [](double x, double y) { return x / y; });
}

// value * scale
struct ScaledTerm {
  Value* value;
  Coefficient scale = 1;
};

struct LinearForm {
  std::vector<ScaledTerm> terms;
  Coefficient shift = 0;
  // How many ops it stands for.
  int replaced = 0;
};

// clamp(value * scale + shift, low, high)
struct ClampedTerm {
  static constexpr double kUnbounded = std::numeric_limits<double>::infinity();

  ScaledTerm term;
  Coefficient shift = 0, low = -kUnbounded, high = kUnbounded;
  // Whether a NaN becomes `low`.
  bool dropsNan = false;
};

// x * clamp(x * slope + offset, low, high)
struct HardSwish {
  Value* x;
  ClampedTerm ramp;
};

bool isSumOrDifference(const Operation* op) {
  return scalarOpOf(op) == ScalarOp::Add || scalarOpOf(op) == ScalarOp::Sub;
}

// Whether it is levels, or the sums of a contraction with 8-bit weights.
bool comesFromLevels(const Value* value) {
  const Operation* op = value->definingOp();
  if (op == nullptr) return false;
  if (op->find<IndexMap>() != nullptr) return comesFromLevels(op->operand(0));
  if (isContraction(*op)) return !op->is(kGroupedMatmul) && isByte(typesOf(*op).right);
  return scalarOpOf(op) == ScalarOp::Cast && isByte(op->operand(0)->type.dtype);
}

// Whether such a value comes shortly before it.
bool followsLevels(const Value* value, int depth = 6) {
  if (comesFromLevels(value)) return true;
  const Operation* op = value->definingOp();
  const bool isArithmetic =
      isSumOrDifference(op) || scalarOpOf(op) == ScalarOp::Mul || scalarOpOf(op) == ScalarOp::Div;
  return depth > 0 && isArithmetic &&
         std::ranges::any_of(op->operands(), [&](const Value* operand) {
           return followsLevels(operand, depth - 1);
         });
}

// Whether no input makes it infinite.
bool staysFinite(const ScaledTerm& term) {
  constexpr double kHuge = 1e20;
  const Operation* op = term.value->definingOp();
  if (!comesFromLevels(term.value) ||
      !term.scale.all([](double x) { return std::abs(x) < kHuge; })) {
    return false;
  }
  if (!isContraction(*op)) return scalarOpOf(op) == ScalarOp::Cast;
  const std::optional<Dequantized> left = Dequantized::of(op->operand(0));
  return left && left->steps.size() == (left->zeroPoints() ? 1 : 0);
}

// Rebuilds one op, with all before it that it can take in.
class ScaleMerger {
 public:
  ScaleMerger(Program& program, Operation& op) : builder_(program, op), last_(op) {}

  Value* mergeQuantization(const Quantization& quantization) {
    const DType dtype = last_.result()->type.dtype;
    readsRanges_ = hasFixedRange(dtype);
    const ClampedTerm clamped = peelClamps(quantization.source, true);
    LinearForm form = {.shift = clamped.shift};
    collect(clamped.term, form);

    const Levels levels = levelsOf(dtype);
    const double least = isNeverNegative(form) ? 0 : levels.lowest;
    const bool needsLow = !holds(clamped.low, [&](double x) { return x < least + 0.5; });
    // Breaking ties would make NaN of an infinity.
    const bool needsHigh =
        !holds(clamped.high, [&](double x) { return x > levels.highest - 0.5; }) ||
        (quantization.ties != Ties::ToEven && !std::ranges::all_of(form.terms, staysFinite));
    if (Value* same = needsLow || needsHigh ? nullptr : sameLevels(form, dtype)) return same;

    Tensor x = build(form);
    if (needsLow) x = raised(x, clamped.low, clamped.dropsNan);
    if (needsHigh) x = atMost(x, tensorOf(clamped.high));
    return quantize(breakTies(x, quantization.ties), dtype).value();
  }

  // Null unless that saves an op.
  Value* mergeArithmetic() {
    LinearForm form;
    collect({last_.result()}, form);
    const auto isAfterLevels = [](const ScaledTerm& term) { return followsLevels(term.value); };
    if (std::ranges::none_of(form.terms, isAfterLevels)) return nullptr;
    int ops = static_cast<int>(form.terms.size()) - (form.shift.is(0) ? 1 : 0);
    for (const ScaledTerm& term : form.terms) {
      if (hardSwishFor(term)) {
        --ops;
      } else if (!term.scale.is(1) && !scalableFactor(term.value)) {
        ++ops;
      }
    }
    return ops < form.replaced ? build(form).value() : nullptr;
  }

 private:
  template <typename Predicate>
  bool holds(const Coefficient& coefficient, const Predicate& predicate) const {
    return (readsRanges_ || !coefficient.isLearned) && coefficient.all(predicate);
  }

  bool isPositive(const Coefficient& scale) const {
    return (readsRanges_ || !scale.hasLearnedSign) && scale.all([](double x) { return x > 0; });
  }

  // Whether the value need not be computed as well. Each reader dequantises for itself anyway.
  bool isOwn(const Value* value) const {
    const Operation* op = value->definingOp();
    if (op == nullptr || &op->block() != &last_.block()) return false;
    return op == &last_ || value->users().size() == 1 || value == shared_ || Dequantized::of(value);
  }

  // The first constant that varies fixes the channel axis.
  std::optional<Adjustment> ownStep(const Value* value) {
    const std::optional<Adjustment> step = isOwn(value) ? Adjustment::of(value) : std::nullopt;
    if (!step || !step->isConstant() || !step->isFinite()) return std::nullopt;
    if (!axis_) axis_ = step->axis;
    return !step->axis || step->axis == axis_ ? step : std::nullopt;
  }

  // Takes a step that scales or shifts into the term, if float32 can hold the outcome.
  static bool absorb(const Adjustment& step, ScaledTerm& term, Coefficient& shift) {
    if (!step.scales() && !step.shifts()) return false;
    const Coefficient amount(step);
    Coefficient merged = (step.kind == ScalarOp::Div ? over : times)(term.scale, amount);
    if (step.shifts()) merged = plus(shift, times(merged, step.kind == ScalarOp::Sub ? -1 : 1));
    if (!merged.fitsFloat32()) return false;
    (step.scales() ? term.scale : shift) = std::move(merged);
    term.value = step.input();
    return true;
  }

  // Whether a scale on the value would merge with one that it has.
  bool takesScale(const Value* value, int depth = 6) {
    if (depth == 0 || !isOwn(value)) return false;
    if (const std::optional<Adjustment> step = ownStep(value)) {
      return step->scales() || (step->shifts() && takesScale(step->input(), depth - 1));
    }
    const Operation* op = value->definingOp();
    return isSumOrDifference(op) && std::ranges::any_of(op->operands(), [&](const Value* operand) {
             return takesScale(operand, depth - 1);
           });
  }

  void collect(ScaledTerm term, LinearForm& form) {
    while (const std::optional<Adjustment> step = ownStep(term.value)) {
      if (!absorb(*step, term, form.shift)) break;
      ++form.replaced;
    }
    const Operation* op = term.value->definingOp();
    // With more, all would be live at once.
    constexpr int kMostOps = 16;
    if (!isSumOrDifference(op) || Adjustment::of(term.value) || form.replaced > kMostOps ||
        !takesScale(term.value)) {
      return form.terms.push_back(std::move(term));
    }
    ++form.replaced;
    collect({op->operand(0), term.scale}, form);
    collect({op->operand(1), times(term.scale, scalarOpOf(op) == ScalarOp::Sub ? -1 : 1)}, form);
  }

  // Takes in the steps before a value, but none before `until`. If it `isRounded`, its last scale
  // is the rounding's own.
  ClampedTerm peelClamps(Value* value, bool isRounded, const Value* until = nullptr) {
    ClampedTerm result = {{value}};
    auto& [term, shift, low, high, dropsNan] = result;
    while (const auto step = term.value != until ? ownStep(term.value) : std::nullopt) {
      if (absorb(*step, term, shift)) {
        if (step->scales() && std::exchange(isRounded, false)) term.scale.hasLearnedSign = false;
        continue;
      }
      const bool keepsNan = step->side == 0;
      const bool isBound = step->kind == ScalarOp::Max || (step->kind == ScalarOp::Min && keepsNan);
      if (!isBound || !isPositive(term.scale)) break;
      const Coefficient bound = plus(times(Coefficient(*step), term.scale), shift);
      if (step->kind == ScalarOp::Max) {
        low = combined(low, bound, std::fmax);
        dropsNan |= !keepsNan;
      } else {
        high = combined(high, combined(low, bound, std::fmax), std::fmin);
      }
      term.value = step->input();
    }
    return result;
  }

  // As where levels after a relu are rounded again. `hasSevenBits` sees that of the new levels too.
  bool isNeverNegative(const LinearForm& form) const {
    return form.shift.is(0) && std::ranges::all_of(form.terms, [&](const ScaledTerm& term) {
             const std::optional<Dequantized> read = Dequantized::of(term.value);
             return read && read->steps.empty() && term.scale.values.size() == 1 &&
                    term.scale.values[0] > 0 &&
                    hasSevenBits(read->levels, builder_.rules().context());
           });
  }

  // The levels that the form reads, if rounding it gives them back.
  Value* sameLevels(const LinearForm& form, DType dtype) const {
    const std::optional<Dequantized> read = Dequantized::of(form.terms[0].value);
    if (form.terms.size() != 1 || !read || !read->steps.empty()) return nullptr;
    // Together these stay far from half a level.
    const bool isSame =
        holds(form.terms[0].scale, [](double x) { return std::abs(x - 1) < 1e-4; }) &&
        holds(form.shift, [](double x) { return std::abs(x) < 0.1; });
    return isSame && read->levels->type.dtype == dtype ? read->levels : nullptr;
  }

  // Which factor of a product a scale would merge into.
  std::optional<size_t> scalableFactor(const Value* value) {
    const Operation* op = value->definingOp();
    if (scalarOpOf(op) != ScalarOp::Mul || !isOwn(value) || Adjustment::of(value)) {
      return std::nullopt;
    }
    for (const size_t side : {0, 1}) {
      if (takesScale(op->operand(side))) return side;
    }
    return std::nullopt;
  }

  std::optional<HardSwish> hardSwishFor(const ScaledTerm& term) {
    const Operation* op = term.value->definingOp();
    if (scalarOpOf(op) != ScalarOp::Mul || !isOwn(term.value) || !isPositive(term.scale)) {
      return std::nullopt;
    }
    for (const size_t side : {0, 1}) {
      Value* x = op->operand(side);
      if (x->users().size() != 2 && !Dequantized::of(x)) continue;
      const ClampedTerm ramp = peelClamps(op->operand(1 - side), false, x);
      const auto isFinite = [](double bound) { return std::isfinite(bound); };
      if (ramp.term.value != x || !isPositive(ramp.term.scale) || !ramp.low.all(isFinite) ||
          !ramp.high.all(isFinite)) {
        continue;
      }
      const Value* outer = std::exchange(shared_, x);
      const bool gains = takesScale(x);
      shared_ = outer;
      if (gains) return HardSwish{x, ramp};
    }
    return std::nullopt;
  }

  // With u = x * sqrt(scale * slope), neither the ramp nor the result needs a multiplication.
  Tensor build(const HardSwish& swish, const Coefficient& scale) {
    const ClampedTerm& ramp = swish.ramp;
    const Coefficient root =
        combined(scale, ramp.term.scale, [](double x, double y) { return std::sqrt(x * y); });
    LinearForm form;
    const Value* outer = std::exchange(shared_, swish.x);
    collect({swish.x, root}, form);
    shared_ = outer;
    const Tensor u = build(form);
    const Coefficient stretch = over(root, ramp.term.scale);
    const Tensor rising =
        raised(u + tensorOf(times(ramp.shift, stretch)), times(ramp.low, stretch), ramp.dropsNan);
    return u * atMost(rising, tensorOf(times(ramp.high, stretch)));
  }

  Tensor build(const ScaledTerm& term) {
    if (const std::optional<HardSwish> swish = hardSwishFor(term)) return build(*swish, term.scale);
    if (term.scale.is(1)) return builder_(term.value);
    const std::optional<size_t> side = scalableFactor(term.value);
    if (!side) return builder_(term.value) * tensorOf(term.scale);
    const Operation& product = *term.value->definingOp();
    LinearForm form;
    collect({product.operand(*side), term.scale}, form);
    return build(form) * builder_(product.operand(1 - *side));
  }

  Tensor build(const LinearForm& form) {
    Tensor sum = build(form.terms[0]);
    for (const ScaledTerm& term : std::span(form.terms).subspan(1)) sum = sum + build(term);
    const bool isShifted = !holds(form.shift, [](double x) { return x == 0; });
    return isShifted ? sum + tensorOf(form.shift) : sum;
  }

  Tensor raised(Tensor x, const Coefficient& low, bool dropsNan) {
    const Tensor bound = tensorOf(low);
    return dropsNan ? apply(ScalarOp::Max, {bound, x}) : atLeast(x, bound);
  }

  Tensor tensorOf(const Coefficient& coefficient) {
    Ints shape;
    if (coefficient.values.size() > 1) {
      shape.assign(last_.result()->type.rank(), 1);
      shape[*axis_] = std::ssize(coefficient.values);
    }
    return (coefficient.isLearned ? learned : constant)(
        builder_, Literal::ofReals(DType::Float32, shape, coefficient.values));
  }

  Builder builder_;
  const Operation& last_;
  std::optional<int64_t> axis_;
  bool readsRanges_ = false;
  // The input of the hard-swish at hand, both of whose uses are being rebuilt.
  const Value* shared_ = nullptr;
};

// Backwards, so that each run of ops is met at its end. By then what has replaced its later users
// is in place, and they are gone.
void mergeScalesIn(Program& program, Block& block, const ExactValues& exact) {
  const std::vector<Operation*> ops = block.snapshot();
  for (Operation* op : std::views::reverse(ops)) {
    if (!op->info().has(Trait::Pure)) continue;
    if (op->isUnused()) {
      op->erase();
      continue;
    }
    Value* merged = nullptr;
    if (const std::optional<Quantization> quantization = Quantization::of(op)) {
      merged = ScaleMerger(program, *op).mergeQuantization(*quantization);
    } else if (scalarOpOf(op) && op->result()->type.dtype == DType::Float32 &&
               !exact.contains(op->result())) {
      merged = ScaleMerger(program, *op).mergeArithmetic();
    }
    if (merged != nullptr) replaceOp(*op, {merged});
  }
}

}  // namespace

void mergeScales(Program& program) {
  if (!isQuantized(program)) return;
  eraseDeadOps(program.body());
  // Only values that are older than the pass are looked up in it.
  const ExactValues exact = valuesNeededExactly(program.body(), jumpsAtThreshold);
  forEachBlock(program, [&](Block& block) { mergeScalesIn(program, block, exact); });
  eraseDeadOps(program.body());
}

}  // namespace pirc
