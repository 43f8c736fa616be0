#include "analysis/levels.h"

#include <cmath>

#include "ops/prim.h"
#include "ops/prim/round_to_levels.h"
#include "support/text.h"

namespace pirc {
namespace {

// Looks back from a value over a limited number of ops.
class SignFinder {
 public:
  explicit SignFinder(const ShapeContext& shapes) : shapes_(shapes) {}

  bool hasSevenBits(const Value* levels) {
    const Operation* op = levels->definingOp();
    if (op == nullptr || !isByte(levels->type.dtype) || --budget_ < 0) return false;
    if (op->is(prim::kConstant)) {
      const auto isSmall = [](char byte) { return static_cast<uint8_t>(byte) <= INT8_MAX; };
      return !prim::isLearned(*op) &&
             std::ranges::all_of(prim::constantValue(*op).bytes(), isSmall);
    }
    if (const auto quantization = prim::Quantization::of(op)) {
      if (levels->type.dtype == DType::Int8) return isNeverNegative(quantization->source);
      const std::optional<Adjustment> high = finiteStep(quantization->source);
      return high && high->kind == ScalarOp::Min && !high->isLearned() &&
             std::ranges::max(high->values()) <= INT8_MAX;
    }
    if (prim::isReduction(*op) && !isFullMaxPool(*op, shapes_)) return false;
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(op);
    const size_t sources =
        scalarOp == ScalarOp::Cast || scalarOp == ScalarOp::Copy ? 1 : copiedOperands(*op);
    return sources > 0 &&
           std::ranges::all_of(std::span(op->operands()).first(sources),
                               [&](const Value* source) { return hasSevenBits(source); });
  }

  bool isNeverNegative(const Value* value) {
    const Operation* op = value->definingOp();
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(op);
    if (--budget_ < 0) return false;
    if (scalarOp == ScalarOp::Cast) return hasSevenBits(op->operand(0));
    const std::optional<Adjustment> step = finiteStep(value);
    if (!step) {
      return scalarOp == ScalarOp::Add && isNeverNegative(op->operand(0)) &&
             isNeverNegative(op->operand(1));
    }
    const double least = std::ranges::min(step->values());
    if (step->kind == ScalarOp::Max) {
      // On the other side it would let a NaN through.
      const bool isRelu = step->side == 1 && !step->isLearned() && least >= 0;
      return isRelu || isNeverNegative(step->input());
    }
    // A single learned factor is taken for the scale of levels, which stays positive.
    const bool keepsSign =
        step->kind == ScalarOp::Min ? least >= 0 : step->scales() && !step->axis && least > 0;
    return keepsSign && isNeverNegative(step->input());
  }

 private:
  static std::optional<Adjustment> finiteStep(const Value* value) {
    const std::optional<Adjustment> step = Adjustment::of(value);
    return step && step->isConstant() && step->isFinite() ? step : std::nullopt;
  }

  const ShapeContext& shapes_;
  int budget_ = 200;
};

}  // namespace

bool isQuantized(const Program& program) {
  bool found = false;
  walk(program.body(), [&](const Operation& op) {
    const bool isWeights = op.is(prim::kConstant) && op.result()->type.dtype == DType::Int8 &&
                           op.result()->type.rank() > 1 && prim::isLearned(op);
    found |= isWeights || prim::scalarOpOf(&op) == ScalarOp::Quantize;
  });
  return found;
}

std::optional<Adjustment> Adjustment::of(const Value* result) {
  using enum ScalarOp;
  const Operation* op = result->definingOp();
  const std::optional<ScalarOp> kind = prim::scalarOpOf(op);
  constexpr ScalarOp kKinds[] = {Add, Sub, Mul, Div, Max, Min};
  if (!kind || !contains(kKinds, *kind) || result->type.dtype != DType::Float32) {
    return std::nullopt;
  }
  for (size_t side = 0; side < (kind == Sub || kind == Div ? 1 : 2); ++side) {
    Value* amount = op->operand(1 - side);
    while (const Operation* spread = definedBy(amount, prim::kBroadcast)) {
      amount = spread->operand(0);
    }
    Adjustment found = {op, *kind, side, amount};
    const Dims& shape = amount->type.shape;
    if (!found.isConstant() && amount == op->operand(1 - side)) continue;
    if (amount->type.count() == 1) return found;
    const auto varying = std::ranges::find(shape, amount->type.count());
    if (!found.isConstant() || varying == shape.end() || *varying == 0) continue;
    found.axis = result->type.rank() - (shape.end() - varying);
    return found;
  }
  return std::nullopt;
}

bool Adjustment::isConstant() const { return definedBy(amount, prim::kConstant) != nullptr; }

bool Adjustment::isLearned() const {
  return isConstant() && prim::isLearned(*amount->definingOp());
}

std::vector<double> Adjustment::values() const {
  return prim::constantValue(*amount->definingOp()).reals();
}

bool Adjustment::isFinite() const {
  return std::ranges::all_of(
      values(), [&](double x) { return std::isfinite(x) && (kind != ScalarOp::Div || x != 0); });
}

Tensor Adjustment::applyTo(Tensor x, Tensor amounts, std::optional<int64_t> newAxis) const {
  const Tensor aligned =
      newAxis ? prim::alongAxis(amounts, *newAxis, x.rank()) : prim::reshape(amounts, {});
  return side == 0 ? prim::apply(kind, {x, aligned}) : prim::apply(kind, {aligned, x});
}

std::optional<Dequantized> Dequantized::of(const Value* value) {
  // Enough for a zero point, a scale and its range, and few enough for each reader to repeat.
  constexpr size_t kMostSteps = 4;
  std::vector<Adjustment> steps;
  while (const std::optional<Adjustment> step = Adjustment::of(value)) {
    if (steps.size() == kMostSteps || (!step->scales() && !step->shifts())) return std::nullopt;
    steps.insert(steps.begin(), *step);
    value = step->input();
  }
  const Operation* cast = value->definingOp();
  if (prim::scalarOpOf(cast) != ScalarOp::Cast || value->type.dtype != DType::Float32 ||
      !isByte(cast->operand(0)->type.dtype)) {
    return std::nullopt;
  }
  return Dequantized{cast->operand(0), std::move(steps)};
}

std::optional<Ints> Dequantized::zeroPoints() const {
  if (steps.empty() || !steps[0].shifts() || !steps[0].isConstant()) return std::nullopt;
  const Levels range = levelsOf(levels->type.dtype);
  Ints points;
  for (const double shift : steps[0].values()) {
    const double point = steps[0].kind == ScalarOp::Sub ? shift : -shift;
    if (point != std::floor(point) || point < range.lowest || point > range.highest) {
      return std::nullopt;
    }
    points.push_back(static_cast<int64_t>(point));
  }
  return points;
}

bool isFullMaxPool(const Operation& op, const ShapeContext& shapes) {
  if (!prim::isReduction(op) || prim::combinerOf(op) != ScalarOp::Max) return false;
  const Dims& shape = op.operand(0)->type.shape;
  const auto isPositive = [&](DimExpr size) { return shapes.proves(atLeast(size, 1)); };
  if (op.is(prim::kReduce)) {
    return std::ranges::all_of(prim::reducedAxes(op),
                               [&](int64_t axis) { return isPositive(shape[axis]); });
  }
  const std::vector<prim::Window> windows = prim::windowsOf(op);
  const DimExpr* size = shape.data() + shape.size() - windows.size();
  return std::ranges::all_of(windows, [&](const prim::Window& window) {
    const DimExpr input = *size++;
    return isPositive(input) && isPositive(window.size) && isPositive(window.step) &&
           isPositive(window.end(0)) && isPositive(input - window.begin(window.count - 1));
  });
}

size_t copiedOperands(const Operation& op) {
  if (op.is(prim::kConcat) || op.is(prim::kUpdateSlice)) return op.operands().size();
  const bool picks = prim::isReduction(op) && prim::combinerOf(op) == ScalarOp::Max;
  return picks || op.is(prim::kGather) || op.find<IndexMap>() != nullptr ? 1 : 0;
}

bool hasSevenBits(const Value* levels, const ShapeContext& shapes) {
  return SignFinder(shapes).hasSevenBits(levels);
}

}  // namespace pirc
