// A narrow weight reaches its users through a cast, and perhaps through scales: it is dequantised.
// Folding leaves those ops alone, so as they stand each run would widen the whole weight.
#include <cmath>

#include "analysis/exact_uses.h"
#include "analysis/weights.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// An elementwise op between the weights and a constant that is broadcast to them.
struct Scaling {
  ScalarOp op;
  Value* constant;
};

struct Dequantization {
  Value* weights;
  DType dtype;
  std::vector<Scaling> scalings;  // in order

  static std::optional<Dequantization> of(const Value* value, int mostScalings = 4) {
    const Operation* op = value->definingOp();
    const std::optional<ScalarOp> scalarOp = scalarOpOf(op);
    // Folding has left the cast of any constant that is to stay narrow.
    if (scalarOp == ScalarOp::Cast && definedBy(op->operand(0), kConstant) != nullptr) {
      return Dequantization{op->operand(0), value->type.dtype};
    }
    const bool commutes = scalarOp == ScalarOp::Mul || scalarOp == ScalarOp::Add;
    if (mostScalings == 0 ||
        (!commutes && scalarOp != ScalarOp::Div && scalarOp != ScalarOp::Sub)) {
      return std::nullopt;
    }
    for (size_t side = 0; side < (commutes ? 2 : 1); ++side) {
      Value* other = op->operand(1 - side);
      if (const Operation* spread = definedBy(other, kBroadcast)) other = spread->operand(0);
      if (definedBy(other, kConstant) == nullptr) continue;
      std::optional<Dequantization> result = of(op->operand(side), mostScalings - 1);
      if (!result) continue;
      result->scalings.push_back({*scalarOp, other});
      return result;
    }
    return std::nullopt;
  }

  // That of a constant, with the rank of the weights.
  Dims shapeOf(const Scaling& scaling) const {
    Dims shape = scaling.constant->type.shape;
    shape.insert(shape.begin(), weights->type.shape.size() - shape.size(), 1);
    return shape;
  }
};

DimExpr countAlong(const Dims& shape, const Ints& axes) {
  return product(mapTo(axes, [&](int64_t axis) { return shape[axis]; }));
}

// The shape of a constant that goes with the result of a reshape as it went with its operand. There
// is none if the reshape joins an axis along which the constant varies with one where it does not.
std::optional<Dims> afterReshape(const Dims& constant, const Operation& op) {
  const Dims& from = op.operand(0)->type.shape;
  Dims to = op.result()->type.shape;
  for (const ReshapeGroup& group : reshapeGroups(from, to)) {
    const DimExpr count = countAlong(constant, group.from);
    if (count == countAlong(from, group.from)) continue;
    if (count != 1) return std::nullopt;
    for (const int64_t axis : group.to) to[axis] = 1;
  }
  return to;
}

// Moves the weights while they are narrow.
Value* moveFirst(Program& program, Operation& op) {
  if (!op.is(kTranspose) && !op.is(kReshape) && !op.is(kSlice) && !op.is(kGather)) return nullptr;
  const std::optional<Dequantization> source = Dequantization::of(op.operand(0));
  if (!source) return nullptr;
  const auto survives = [&](const Scaling& scaling) {
    return !op.is(kReshape) || afterReshape(source->shapeOf(scaling), op);
  };
  if (!std::ranges::all_of(source->scalings, survives)) return nullptr;

  Builder builder(program, op);
  const auto moved = [&](Tensor x) {
    Tensors operands = mapTo(op.operands(), std::ref(builder));
    operands[0] = x;
    return builder.create(op.name(), operands, op.attributes);
  };
  const auto movedConstant = [&](Tensor constant) {
    if (op.is(kReshape)) return reshape(constant, *afterReshape(constant.shape(), op));
    const Ints axes = op.is(kGather)  ? indexedAxes(op)
                      : op.is(kSlice) ? Ints{SliceSpec::of(op).axis}
                                      : sequence(0, constant.rank());
    if (countAlong(constant.shape(), axes) == 1) return constant;
    return moved(op.is(kGather) ? broadcastTo(constant, op.operand(0)->type.shape) : constant);
  };
  Tensor result = cast(moved(builder(source->weights)), source->dtype);
  for (const Scaling& scaling : source->scalings) {
    const Tensor constant = reshape(builder(scaling.constant), source->shapeOf(scaling));
    result = apply(scaling.op, {result, movedConstant(constant)});
  }
  return result.value();
}

// The axis of the right factor along which the output channels run. A transposed convolution has
// those of one group there.
int64_t outputAxis(const Operation& contraction) {
  if (contraction.is(kMatmul)) return contraction.operand(1)->type.rank() - 1;
  return contraction.is(kConv) ? 0 : 1;
}

// Whether scaling the sums is the same as scaling the weights. In 16 bits they could overflow, and
// an infinite factor must still meet a zero weight.
bool canScaleSums(const Operation& contraction, const Dequantization& right,
                  const Scaling& scaling) {
  if (scaling.op != ScalarOp::Mul && scaling.op != ScalarOp::Div) return false;
  if (!isFloat(right.dtype) || isHalf(right.dtype)) return false;
  const Dims shape = right.shapeOf(scaling);
  if (product(shape) != shape[outputAxis(contraction)]) return false;
  return std::ranges::all_of(constantValue(*scaling.constant->definingOp()).reals(), [&](double x) {
    return std::isfinite(scaling.op == ScalarOp::Div ? 1 / x : x);
  });
}

// What the factor was before a cast that changed no value.
Value* beforeWidening(Value* factor) {
  const Operation* op = factor->definingOp();
  const bool widens = scalarOpOf(op) == ScalarOp::Cast &&
                      convertsExactly(op->operand(0)->type.dtype, factor->type.dtype);
  return widens ? op->operand(0) : factor;
}

Value* scaleAfterwards(Program& program, const std::vector<Location>& exact, Operation& op) {
  if (!isContraction(op) || isPackedContraction(op)) return nullptr;
  const std::optional<Dequantization> right = Dequantization::of(op.operand(1));
  if (!right || right->dtype != typesOf(op).accumulator ||
      !convertsExactly(right->weights->type.dtype, right->dtype) ||
      !std::ranges::all_of(right->scalings, std::bind_front(canScaleSums, std::cref(op), *right))) {
    return nullptr;
  }
  // 127 times its reciprocal may be 1 where a multiple of 127 does not give a whole number.
  if (!right->scalings.empty() && contains(exact, op.location)) return nullptr;
  Builder builder(program, op);
  Tensor result = withFactors(op, builder(op.operand(0)), builder(right->weights));
  const int64_t channels = op.is(kMatmul) ? result.rank() - 1 : 1;
  for (const Scaling& scaling : right->scalings) {
    Tensor factors = reshape(builder(scaling.constant), {scaling.constant->type.count()});
    if (op.is(kConvTranspose) && factors.dim(0) != 1) {
      factors = broadcastTo(factors, {ConvGeometry::of(op).groups, factors.dim(0)});
    }
    result = apply(scaling.op, {result, alongAxis(factors, channels, result.rank())});
  }
  return result.value();
}

// A tile would widen an activation again for each block of channels, unless it has no need to.
Value* dropCasts(Program& program, const Target& target, Operation& op) {
  if (!isContraction(op) || isPackedContraction(op) || paddingOf(op) != nullptr) return nullptr;
  Value* left = beforeWidening(op.operand(0));
  Value* right = beforeWidening(op.operand(1));
  const ContractionTypes types = {left->type.dtype, right->type.dtype, typesOf(op).accumulator};
  if (!target.isCpu() || !types.areNarrow()) {
    if (!isWeightMatrix(left)) left = op.operand(0);
    right = op.operand(1);
  }
  if (left == op.operand(0) && right == op.operand(1)) return nullptr;
  Builder builder(program, op);
  return withFactors(op, builder(left), builder(right)).value();
}

}  // namespace

void narrowFactors(Program& program, const Target& target) {
  const std::vector<Location> exact = contractionsAtThresholds(program.body());
  rewriteEverywhere(program,
                    {constantFolder(program), std::bind_front(moveFirst, std::ref(program)),
                     std::bind_front(scaleAfterwards, std::ref(program), std::cref(exact)),
                     std::bind_front(dropCasts, std::ref(program), std::cref(target))});
}

}  // namespace pirc
