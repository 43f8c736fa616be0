#include "codegen/cpu/attention/online_softmax.h"

#include <numbers>

#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {

using loop::Ref;
using loop::Refs;

constexpr int kFloatMantissaBits = 23;

ScratchWords::ScratchWords(loop::Builder& builder, int64_t& used, int64_t count)
    : builder_(&builder), first_(used) {
  constexpr int64_t kWordBytes = 4, kLineWords = kCacheLineBytes / kWordBytes;
  used += piecesOf(count, kLineWords) * kLineWords;
  memory_ = builder.sharedScratch(used * kWordBytes);
}

loop::Address ScratchWords::at(DimExpr offset) const {
  return builder_->address(memory_, DType::Float32, first_ + offset);
}

Ref ScratchWords::load(DimExpr offset, int lanes, DType dtype) const {
  return builder_->load(at(offset), dtype, lanes, lanes);
}

void ScratchWords::store(Ref value, DimExpr offset) const {
  builder_->store(value, at(offset), builder_->typeOf(value).lanes);
}

void ScratchWords::fill(double value, DimExpr offset, int lanes) const {
  store(builder_->splat(builder_->real(DType::Float32, value), lanes), offset);
}

Ref multiplyAdd(loop::Builder& builder, Ref a, Ref b, Ref sums) {
  if (builder.typeOf(a).dtype == DType::Float32) {
    return builder.apply(ScalarOp::MulAdd, {a, b, sums});
  }
  return builder.dot(sums, builder.bitcast(a, DType::Int16), builder.bitcast(b, DType::Int16),
                     loop::Factors::Bfloat16Bits);
}

TileSums::TileSums(loop::Builder& builder, int lanes, int count) : builder_(builder) {
  for (int i = 0; i < count; ++i) {
    sums_.push_back(builder.variable(builder.zero({DType::Float32, lanes})));
  }
}

void TileSums::add(const Refs& vectors, const std::function<Ref(int column)>& columnAt) const {
  auto sum = sums_.begin();
  for (int column = 0; sum != sums_.end(); ++column) {
    const Ref factor = columnAt(column);
    for (const Ref vector : vectors) {
      builder_.set(*sum, builder_.pin(multiplyAdd(builder_, factor, vector, builder_.get(*sum))));
      ++sum;
    }
  }
}

Refs TileSums::results() const {
  return mapTo(sums_, [&](Ref sum) { return builder_.get(sum); });
}

Ref OnlineSoftmax::masked(Ref scores, Ref condition, Ref values) const {
  using enum ScalarOp;
  if (condition == loop::kNone) return builder_.apply(Add, {scores, values});
  return builder_.apply(Select, {builder_.apply(Less, {real(0), condition}), values, scores});
}

Ref OnlineSoftmax::hidden(Ref scores) const {
  const Ref fill = real(op_.causal->fill);
  return op_.causal->adds ? builder_.apply(ScalarOp::Add, {scores, fill}) : fill;
}

// The reference moves only when a score exceeds it by more than 1. Were it to follow slowly rising
// scores, the totals would gather the rounding error of one factor for each block.
Ref OnlineSoftmax::follow(Ref reference, Ref largest) const {
  using enum ScalarOp;
  const Ref moves = builder_.apply(Less, {real(1), builder_.apply(Sub, {largest, reference})});
  return builder_.apply(Select, {moves, largest, reference});
}

Ref OnlineSoftmax::rescaling(Ref before, Ref after) const {
  using enum ScalarOp;
  Ref exponent = builder_.apply(Sub, {before, after});
  // Where no weight is 0, an infinite total stays infinite.
  if (op_.clips) exponent = builder_.apply(Max, {exponent, real(op_.kLeastExponent)});
  return builder_.apply(Exp, {exponent});
}

// A score that equals the reference has a power of two as its weight, and this is its biased
// exponent. All weights then sum to less than 1, so no total overflows where the result does not.
Ref OnlineSoftmax::unitExponent() const {
  using enum ScalarOp;
  constexpr int kBias = 127;
  const auto integer = [&](int value) { return builder_.integer(DType::Int32, value); };
  const Ref keys = builder_.cast(builder_.index(max(op_.keys, 1)), DType::Float32);
  const Ref exponent = builder_.apply(
      ShiftRight, {builder_.bitcast(keys, DType::Int32), integer(kFloatMantissaBits)});
  return builder_.apply(Sub, {integer(2 * kBias - 3), exponent});
}

// This takes a sixth of the time at a depth of 32, so it is cheaper than `Exp`. No exponent is over
// 1, and the error of one step of reduction grows only as the weight vanishes.
Ref OnlineSoftmax::weights(Ref scores, Ref references) const {
  using enum ScalarOp;
  constexpr double kRounder = 0x1.8p23;  // adding it leaves a whole number in the low bits
  // A minimax fit of 2^x from -1/2 to 1/2, from the highest degree down.
  constexpr double kPowerOfTwo[] = {0.001326459, 0.009671619, 0.055507351,
                                    0.240222398, 0.693146974, 1};
  const Ref unit = builder_.cast(unitExponent(), DType::Float32);
  const Ref least =
      op_.clips ? real(op_.kLeastExponent) : builder_.apply(Mul, {unit, real(-std::numbers::ln2)});
  const Ref exponents = builder_.apply(Max, {builder_.apply(Sub, {scores, references}), least});
  const Ref offset = builder_.apply(Add, {unit, real(kRounder)});
  const Ref log2e = real(std::numbers::log2e);
  const Ref whole = builder_.apply(MulAdd, {exponents, log2e, offset});
  const Ref rest = builder_.apply(MulAdd, {exponents, log2e, builder_.apply(Sub, {offset, whole})});
  Ref power = real(kPowerOfTwo[0]);
  for (const double next : std::span(kPowerOfTwo).subspan(1)) {
    power = builder_.apply(MulAdd, {power, rest, real(next)});
  }
  const Ref scale = builder_.apply(ShiftLeft, {builder_.bitcast(whole, DType::Int32),
                                               builder_.integer(DType::Int32, kFloatMantissaBits)});
  return builder_.apply(Mul, {power, builder_.bitcast(scale, DType::Float32)});
}

Ref OnlineSoftmax::normalizer(Ref sumOfWeights) const {
  using enum ScalarOp;
  const Ref unitBits = builder_.apply(
      ShiftLeft, {unitExponent(), builder_.integer(DType::Int32, kFloatMantissaBits)});
  const Ref half = builder_.apply(Mul, {builder_.bitcast(unitBits, DType::Float32), real(0.5)});
  // Then all scores are minus infinity, or there are none.
  const Ref isEmpty = builder_.apply(Less, {sumOfWeights, half});
  const Ref nan = real(std::numeric_limits<double>::quiet_NaN());
  const Ref ofEmpty =
      op_.clips ? builder_.apply(Select, {builder_.holds(atLeast(op_.keys, 1)), nan, real(1)})
                : real(1);
  return builder_.apply(Select, {isEmpty, ofEmpty, builder_.apply(Div, {real(1), sumOfWeights})});
}

void OnlineSoftmax::ifLong(const loop::Builder::Body& body) const {
  builder_.when(atLeast(op_.keys, kMostPlainKeys + 1), body);
}

void OnlineSoftmax::carry(const ScratchWords& totals, const ScratchWords& carried, DimExpr offset,
                          Ref rescaling, int lanes) const {
  using enum ScalarOp;
  const Ref term = totals.load(offset, lanes);
  const Ref before = builder_.apply(Mul, {carried.load(offset, lanes), rescaling});
  const Ref after = builder_.apply(Add, {before, term});
  carried.store(after, offset);
  // Beside a total that is not finite, nothing was rounded off.
  const Ref lost = builder_.apply(Add, {builder_.apply(Sub, {before, after}), term});
  totals.store(builder_.apply(Select, {builder_.apply(Equal, {lost, lost}), lost, real(0)}),
               offset);
}

}  // namespace pirc::cpu
