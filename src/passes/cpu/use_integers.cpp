// The sum of (q - z) * w is that of q * w, less that of z * w, which is a constant. Outside its
// input a convolution reads z, so the constant is the same at the border. Both sums may wrap around
// in int32, as long as their difference does not.
#include "analysis/levels.h"
#include "analysis/stems.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/cpu/integers.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// So many products of a weight and a difference of two levels cannot overflow.
constexpr int64_t kMostProducts = INT32_MAX / (UINT8_MAX * -INT8_MIN);
// What the levels of uint8 exceed those of int8 by, once the top bit is flipped.
constexpr int kTopBit = 128;

// ---- The sign of the levels

DType otherSign(DType dtype) { return dtype == DType::Int8 ? DType::UInt8 : DType::Int8; }

// Gives levels the other sign. Those that both types hold keep their bits. For others the top bit
// is flipped, which moves them by 128.
class SignChange {
 public:
  SignChange(Program& program, bool flips) : program_(program), flips_(flips) {}

  // It happens in the op that makes the levels, so that they are stored just once. Their other
  // readers change them back. Either change keeps their order, so it passes through a max pool.
  Value* of(Value* levels, Operation& reader) const {
    if (Value* before = undone(levels)) return before;
    Operation* op = levels->definingOp();
    const size_t copied = op != nullptr ? copiedOperands(*op) : 0;
    if (op == nullptr || &op->block() != &reader.block() || (copied == 0 && !scalarOpOf(op))) {
      Builder builder(program_, reader);
      return changed(builder(levels)).value();
    }
    Builder builder(program_, *op);
    Tensors operands;
    for (size_t i = 0; i < op->operands().size(); ++i) {
      operands.push_back(builder(i < copied ? of(op->operand(i), *op) : op->operand(i)));
    }
    const Tensor again = builder.create(op->name(), operands, op->attributes);
    const Tensor result = copied > 0 ? again : changed(again);
    replaceOp(*op, {changed(result).value()});
    return result.value();
  }

 private:
  Tensor changed(Tensor x) const {
    const double mask = x.dtype() == DType::Int8 ? -kTopBit : kTopBit;
    if (flips_) x = apply(ScalarOp::Xor, {x, mask});
    return cast(x, otherSign(x.dtype()));
  }

  // What `changed` made these levels from, or null.
  Value* undone(const Value* levels) const {
    const Operation* op = levels->definingOp();
    if (scalarOpOf(op) != ScalarOp::Cast || !isByte(op->operand(0)->type.dtype)) return nullptr;
    if (op->operand(0)->type.dtype == levels->type.dtype) return nullptr;
    if (!flips_) return op->operand(0);
    const Operation* flip = op->operand(0)->definingOp();
    if (scalarOpOf(flip) != ScalarOp::Xor) return nullptr;
    const Operation* spread = definedBy(flip->operand(1), kBroadcast);
    const std::optional<Dims>& mask =
        (spread != nullptr ? spread : flip)->operands().back()->type.data;
    return mask == Dims{kTopBit} || mask == Dims{-kTopBit} ? flip->operand(0) : nullptr;
  }

  Program& program_;
  bool flips_;
};

// ---- The contraction

// The axis of the left factor along which the sums run.
int64_t depthAxis(const Operation& op) {
  return op.is(kMatmul) ? op.operand(0)->type.rank() - 1 : 1;
}

int64_t groupsOf(const Operation& op) { return op.is(kMatmul) ? 1 : ConvGeometry::of(op).groups; }

// K, or the input channels of one group.
int64_t depthOf(const Operation& op) {
  const Dims& weights = op.operand(1)->type.shape;
  return *weights[op.is(kMatmul) ? weights.size() - 2 : 1].constant();
}

int64_t tapsOf(const Operation& op) {
  if (op.is(kMatmul)) return 1;
  return *product(std::span(op.operand(1)->type.shape).subspan(2)).constant();
}

bool mayReadPadding(const Operation& conv) {
  const ConvGeometry geometry = ConvGeometry::of(conv);
  for (size_t i = 0; i < geometry.sizes.size(); ++i) {
    const DimExpr last = (geometry.sizes[i] - 1) * geometry.strides[i] - geometry.pads[i] +
                         (conv.operand(1)->type.shape[i + 2] - 1) * geometry.dilations[i];
    if (geometry.pads[i].range().max > 0 ||
        (conv.operand(0)->type.shape[i + 2] - last).range().min < 1) {
      return true;
    }
  }
  return false;
}

// [batch..., K, N] by a point for each K gives [batch..., 1, N].
Literal matmulCorrection(const Literal& weights, std::span<const int64_t> points) {
  Ints shape = weights.shape();
  const int64_t columns = shape.back();
  shape[shape.size() - 2] = 1;
  Ints sums(elementCount(shape));
  const auto* weight = reinterpret_cast<const int8_t*>(weights.bytes().data());
  for (int64_t* row = sums.data(); row != sums.data() + sums.size(); row += columns) {
    for (const int64_t point : points) {
      for (int64_t column = 0; column < columns; ++column) row[column] -= point * *weight++;
    }
  }
  return Literal::ofInts(DType::Int32, shape, sums);
}

// [F, C / groups, taps...] by a point for each C gives [1, F, 1...].
Literal convCorrection(const Literal& filter, std::span<const int64_t> points) {
  const int64_t filters = filter.shape()[0];
  const int64_t depth = filter.shape()[1];
  const int64_t taps = filter.count() / (filters * depth);
  const int64_t filtersPerGroup = filters / (std::ssize(points) / depth);
  Ints sums(filters);
  const auto* weight = reinterpret_cast<const int8_t*>(filter.bytes().data());
  for (int64_t f = 0; f < filters; ++f) {
    const int64_t* point = &points[f / filtersPerGroup * depth];
    int64_t sum = 0;
    for (int64_t channel = 0; channel < depth; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) sum -= point[channel] * *weight++;
    }
    sums[f] = sum;
  }
  Ints shape(filter.shape().size(), 1);
  shape[1] = filters;
  return Literal::ofInts(DType::Int32, shape, sums);
}

// How many neighbouring groups are fastest as one. Each group has its rows packed and its sums
// stored apart, which narrow groups do not repay.
int64_t groupsToJoin(int64_t groups, int64_t depth, int64_t columns) {
  // What a group costs by itself, in products for each tap and pixel.
  constexpr int64_t kGroupCost = 256;
  constexpr int64_t kMostJoined = 32;
  // A depthwise convolution has its own schedule.
  if (depth * columns == 1) return 1;
  const auto cost = [&](int64_t joined) {
    return groups / joined * (kGroupCost + joined * depth * joined * columns);
  };
  int64_t best = 1;
  for (int64_t joined = 2; joined <= std::min(groups, kMostJoined); ++joined) {
    if (groups % joined == 0 && cost(joined) < cost(best)) best = joined;
  }
  return best;
}

// Joined groups have a block-diagonal filter, whose zeros change no sum of integers.
Tensor convOfWideGroups(Factors factors, ConvGeometry geometry) {
  const Literal& filter = constantValue(*factors.right.value()->definingOp());
  Ints shape = filter.shape();
  const int64_t columns = shape[0] / geometry.groups;
  const int64_t joined = groupsToJoin(geometry.groups, shape[1], columns);
  if (joined == 1) return conv(factors, geometry);
  const Ints narrow = filter.ints();
  const int64_t length = filter.count() / shape[0];
  Ints wide(narrow.size() * joined);
  for (int64_t output = 0; output < shape[0]; ++output) {
    const int64_t block = output * joined + output / columns % joined;
    std::copy_n(narrow.begin() + output * length, length, wide.begin() + block * length);
  }
  shape[1] *= joined;
  geometry.groups /= joined;
  factors.right = learned(factors.left.builder(), Literal::ofInts(DType::Int8, shape, wide));
  return conv(factors, geometry);
}

// `points` has one for each place along the depth, or is empty if all are 0.
Tensor integerSums(const Operation& op, Tensor levels, Tensor weights,
                   std::span<const int64_t> points) {
  Builder& builder = levels.builder();
  Factors factors = {levels, weights, DType::Int32};
  if (op.is(kConv) && !points.empty() && mayReadPadding(op)) {
    factors.padding =
        learned(builder, Literal::ofInts(levels.dtype(), {std::ssize(points)}, points));
  }
  const Tensor sums =
      op.is(kConv) ? convOfWideGroups(factors, ConvGeometry::of(op)) : matmul(factors);
  if (points.empty()) return cast(sums, DType::Float32);
  const Literal& stored = constantValue(*weights.value()->definingOp());
  const Literal correction = (op.is(kConv) ? convCorrection : matmulCorrection)(stored, points);
  return cast(sums + learned(builder, correction), DType::Float32);
}

// So deep a contraction that int32 could overflow goes in slices, whose sums are added as floats.
Value* sliceDepth(Program& program, Operation& op, const Dequantized& left, int64_t depth) {
  const int64_t longest = kMostProducts / tapsOf(op);
  Builder builder(program, op);
  std::optional<Tensor> total;
  for (int64_t start = 0; start < depth; start += longest) {
    const int64_t size = std::min(longest, depth - start);
    Tensor x = cast(slice(builder(left.levels), depthAxis(op), start, size), DType::Float32);
    for (const Adjustment& shift : left.steps) {
      const Tensor points = alongAxis(builder(shift.amount), 0, 1);
      x = shift.applyTo(x, shift.axis ? slice(points, 0, start, size) : points, shift.axis);
    }
    const Tensor sums =
        withFactors(op, x, slice(builder(op.operand(1)), op.is(kConv) ? 1 : -2, start, size));
    total = total ? *total + sums : sums;
  }
  return total->value();
}

Value* multiplyInIntegers(Program& program, DType wanted, Operation& op) {
  if ((!op.is(kConv) && !op.is(kMatmul)) || !obstacleToIntegers(op).empty()) return nullptr;
  const Dequantized left = *Dequantized::of(op.operand(0));
  const int64_t depth = depthOf(op);
  if (depth * tapsOf(op) > kMostProducts) return sliceDepth(program, op, left, depth);

  Value* levels = left.levels;
  const DType given = levels->type.dtype;
  Ints points = left.zeroPoints().value_or(Ints{0});
  bool hasPoints = !left.steps.empty();
  if (given != wanted) {
    const bool flips = hasPoints || !hasSevenBits(levels, program.shapes);
    levels = SignChange(program, flips).of(levels, op);
    for (int64_t& point : points) point += !flips ? 0 : given == DType::Int8 ? kTopBit : -kTopBit;
    hasPoints |= flips;
  }
  if (hasFixedRange(given) && std::ranges::count(points, 0) == std::ssize(points)) {
    hasPoints = false;
  }
  points.resize(hasPoints ? depth * groupsOf(op) : 0, int64_t{points[0]});
  Builder builder(program, op);
  return integerSums(op, builder(levels), builder(op.operand(1)), points).value();
}

}  // namespace

std::string_view obstacleToIntegers(const Operation& op) {
  const std::optional<Dequantized> left = Dequantized::of(op.operand(0));
  if (typesOf(op).accumulator != DType::Float32) return "its sums are not float32";
  if (typesOf(op).right != DType::Int8 || definedBy(op.operand(1), kConstant) == nullptr) {
    if (definedBy(op.operand(1), kConstant) != nullptr) return "its weights are not int8 levels";
    const std::optional<Dequantized> right = Dequantized::of(op.operand(1));
    if (!right || definedBy(right->levels, kConstant) == nullptr) {
      return "its right factor is not a weight";
    }
    return "its weights have a zero point or a scale along the depth, or a threshold needs its "
           "result exactly";
  }
  if (isSmallStem(op)) return "it has so few input channels that floats are faster";
  if (op.operand(1)->type.count() == 0) return "it has no weights";
  if (!left) return "its input is not quantised to 8 bits";
  if (left->steps.size() > (left->zeroPoints() ? 1 : 0)) {
    return std::ranges::any_of(left->steps, &Adjustment::scales)
               ? "its input's scale varies along the depth, or a threshold needs its result exactly"
               : "its input's zero point is not a level";
  }
  if (!left->steps.empty() && left->steps[0].axis.value_or(depthAxis(op)) != depthAxis(op)) {
    return "its input's zero point varies along another axis than the channels";
  }
  // Only a depth without groups is sliced.
  return tapsOf(op) * (groupsOf(op) == 1 ? 1 : depthOf(op)) > kMostProducts
             ? "its sums could overflow int32"
             : "";
}

void useIntegers(Program& program, const Target& target) {
  if (!isQuantized(program)) return;
  // First alone, since lowering has left the filters of transposed convolutions to fold.
  foldConstants(program);
  rewriteEverywhere(program,
                    {constantFolder(program), std::bind_front(multiplyInIntegers, std::ref(program),
                                                              target.quantizedActivationType())});
  eraseDeadOps(program.body());
}

}  // namespace pirc
