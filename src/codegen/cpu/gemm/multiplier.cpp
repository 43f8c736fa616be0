#include "codegen/cpu/gemm/multiplier.h"

#include "support/text.h"

namespace pirc::cpu {

using loop::Ref;
using loop::Refs;

Multiplier::Multiplier(const Contraction& contraction, const VectorUnit& unit, bool mayUseMatrices)
    : stored_(contraction.roundedTypes()),
      operands_(stored_),
      interleave_(static_cast<int>(sizeof(int32_t) / sizeOf(stored_.right))),
      picksLanes_(unit.features.has(Feature::Neon)) {
  std::optional<DotProduct> product;
  if (mayUseMatrices) product = unit.features.matrixProductFor(stored_);
  if (!product) product = unit.features.dotProductFor(stored_, contraction.hasSmallPairs);
  if (!product && isInteger(stored_.left)) {
    operands_.left = isSigned(stored_.left) ? DType::UInt8 : DType::Int8;
    product = unit.features.dotProductFor(operands_);
  }
  if (!product) {
    operands_.left = operands_.right = isFloat(stored_.right) ? DType::Float32 : DType::Int16;
    product = unit.features.dotProductFor(operands_);
  }
  if (!product) return;
  depth_ = static_cast<int>(product->depth);
  form_ = product->form;
}

Ref Multiplier::convertInput(loop::Builder& builder, Ref input) const {
  if (flipsSign()) {
    input = builder.apply(ScalarOp::Xor, {input, builder.integer(stored_.left, INT8_MIN)});
  }
  return builder.cast(input, operands_.left);
}

Refs Multiplier::arrange(loop::Builder& builder, const Refs& words) const {
  const auto typed = [&](Ref vector) { return builder.bitcast(vector, weightType()); };
  if (ofMatrices()) {
    return {typed(builder.shuffle(words[0], words[1], {0, 4, 1, 5})),
            typed(builder.shuffle(words[0], words[1], {2, 6, 3, 7}))};
  }
  if (!widens()) return {typed(words[0])};
  return mapTo(sequence(0, interleave_ / depth_), [&](int64_t part) {
    return widenedPart(builder, words[0], static_cast<int>(part));
  });
}

// Each factor stays within its word, so no lane crosses a register.
Ref Multiplier::widenedPart(loop::Builder& builder, Ref words, int part) const {
  using enum ScalarOp;
  const auto with = [&](ScalarOp op, Ref value, int64_t number) {
    return builder.apply(op, {value, builder.integer(builder.typeOf(value).dtype, number)});
  };
  if (isFloat(stored_.right)) {
    return builder.bitcast(part == 0 ? with(ShiftLeft, words, 16) : with(And, words, -(1 << 16)),
                           DType::Float32);
  }
  if (depth_ == 1) {
    const Ref bytes = builder.cast(with(ShiftRight, words, int64_t{8} * part), stored_.right);
    return builder.cast(bytes, DType::Int16);
  }
  // Each byte fills both halves of an int16, and one half is then shifted or masked away.
  std::vector<int> picks(size_t{4} * builder.typeOf(words).lanes);
  for (int i = 0; i < std::ssize(picks); ++i) picks[i] = i / 4 * 4 + 2 * part + i % 4 / 2;
  const Ref bytes = builder.bitcast(words, stored_.right);
  const Ref doubled = builder.bitcast(builder.shuffle(bytes, bytes, picks), DType::Int16);
  return isSigned(stored_.right) ? with(ShiftRight, doubled, 8) : with(And, doubled, UINT8_MAX);
}

// As whole words, which LLVM broadcasts best.
Refs Multiplier::loadInputs(loop::Builder& builder, loop::Address at, int count) const {
  const int each = ofMatrices() ? 4 : 1, lanes = each * count;
  const Ref all = builder.load(at, depth_ == 1 ? inputType() : DType::Int32, lanes, lanes);
  return mapTo(sequence(0, count), [&](int64_t i) {
    return builder.bitcast(builder.extract(all, static_cast<int>(i), each), inputType());
  });
}

Ref Multiplier::multiplyAdd(loop::Builder& builder, Ref sums, Ref input, Ref weights) const {
  using enum loop::Factors;
  const loop::Factors factors = isHalf(operands_.right)                 ? Bfloat16Bits
                                : form_ == DotProduct::Form::ThreeSteps ? SmallPairs
                                                                        : Plain;
  if (ofMatrices()) return builder.matrixDot(sums, input, weights, factors);
  if (depth_ > 1) return builder.dot(sums, input, weights, factors);
  const DType sum = operands_.accumulator;
  input = builder.splat(input, builder.typeOf(sums).lanes);
  return builder.apply(ScalarOp::MulAdd,
                       {builder.cast(input, sum), builder.cast(weights, sum), sums});
}

}  // namespace pirc::cpu
