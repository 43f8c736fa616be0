#include "codegen/cpu/groups/group_multiplier.h"

#include "support/text.h"

namespace pirc::cpu {

using loop::Ref;
using loop::Refs;

GroupMultiplier::GroupMultiplier(prim::GroupFormat format, const VectorUnit& unit)
    : format_(std::move(format)) {
  using enum DType;
  if (unit.features.dotProductFor({Int8, Int8, Int32})) {
    inputType_ = weightType_ = Int8;
  } else if (format_.bits() == 4 && unit.features.dotProductFor({UInt8, Int8, Int32}, true)) {
    inputType_ = Int8;
    weightType_ = UInt8;
  }
  const auto product = unit.features.dotProductFor({weightType_, inputType_, Int32}, true);
  needsTemporary_ = product && product->form != DotProduct::Form::Fused;
}

Refs GroupMultiplier::arrangeInputs(loop::Builder& builder, Ref inputs) const {
  using enum ScalarOp;
  const auto words = [&](Ref values) {
    return builder.bitcast(builder.cast(values, inputType_), DType::Int32);
  };
  if (digits() == 2) {
    // The low digit is signed too, so it borrows from the high one.
    const Ref raised = builder.apply(Add, {inputs, builder.integer(DType::Int32, 128)});
    return {words(inputs),
            words(builder.apply(ShiftRight, {raised, builder.integer(DType::Int32, 8)}))};
  }
  if (inputType_ == DType::Int8) return {words(inputs)};
  // Of each four, the even ones and then the odd ones, as `unpack` takes the weights.
  std::vector<int> picks(builder.typeOf(inputs).lanes);
  for (int i = 0; i < std::ssize(picks); ++i) picks[i] = i / 4 * 4 + i % 2 * 2 + i % 4 / 2;
  const Ref narrow = builder.cast(inputs, inputType_);
  return {words(builder.shuffle(narrow, narrow, picks))};
}

std::vector<GroupMultiplier::Operand> GroupMultiplier::unpack(loop::Builder& builder, Ref codes,
                                                              int64_t number) const {
  using enum ScalarOp;
  // x86 shifts no bytes.
  const auto inHalves = [&](ScalarOp op, Ref words, int64_t operand) {
    const Ref halves = builder.bitcast(words, DType::Int16);
    return builder.bitcast(builder.apply(op, {halves, builder.integer(DType::Int16, operand)}),
                           DType::Int32);
  };
  std::vector<Operand> bytes = {{number, codes}};
  if (format_.bits() == 4) {
    const auto table = mapTo(
        format_.levels, [&](int64_t level) { return static_cast<int>(level + levelOffset()); });
    const auto levels = [&](Ref words) {
      const Ref nibbles = builder.bitcast(inHalves(And, words, 0x0f0f), DType::UInt8);
      return builder.bitcast(builder.lookup(nibbles, table, DType::Int8), DType::Int32);
    };
    bytes = {{number, levels(codes)},
             {number + format_.size / 8, levels(inHalves(ShiftRight, codes, 4))}};
  }
  if (weightType_ != DType::Int16) return bytes;
  std::vector<Operand> widened;
  for (const auto& [step, words] : bytes) {
    widened.push_back({2 * step, inHalves(ShiftRight, inHalves(ShiftLeft, words, 8), 8)});
    widened.push_back({2 * step + 1, inHalves(ShiftRight, words, 8)});
  }
  return widened;
}

Ref GroupMultiplier::multiplyAdd(loop::Builder& builder, Ref sums, Ref input, Ref weights) const {
  weights = builder.bitcast(weights, weightType_);
  if (weightType_ == DType::UInt8) {
    const Ref inputs = builder.splat(input, builder.typeOf(sums).lanes);
    sums =
        builder.dot(sums, weights, builder.bitcast(inputs, inputType_), loop::Factors::SmallPairs);
  } else {
    sums = builder.dot(sums, builder.bitcast(input, inputType_), weights);
  }
  // LLVM would make all the products first, and spill them.
  return needsTemporary_ ? builder.pin(sums) : sums;
}

Ref GroupMultiplier::total(loop::Builder& builder, std::span<const Ref> sums) const {
  if (digits() == 1) return sums[0];
  const Ref high = builder.apply(ScalarOp::ShiftLeft, {sums[1], builder.integer(DType::Int32, 8)});
  return builder.apply(ScalarOp::Add, {sums[0], high});
}

}  // namespace pirc::cpu
