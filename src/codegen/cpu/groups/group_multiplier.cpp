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
  if (product) form_ = product->form;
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

DimExpr GroupMultiplier::stepOf(DimExpr word, int part) const {
  const auto widening = static_cast<int64_t>(sizeOf(weightType_));
  return (word + part / widening * words()) * widening + part % widening;
}

Refs GroupMultiplier::unpack(loop::Builder& builder, Ref codes) const {
  using enum ScalarOp;
  // x86 shifts no bytes.
  const auto inHalves = [&](ScalarOp op, Ref bits, int64_t operand) {
    const Ref halves = builder.bitcast(bits, DType::Int16);
    return builder.bitcast(builder.apply(op, {halves, builder.integer(DType::Int16, operand)}),
                           DType::Int32);
  };
  Refs bytes = {codes};
  if (format_.bits() == 4) {
    const auto table = mapTo(
        format_.levels, [&](int64_t level) { return static_cast<int>(level + levelOffset()); });
    const auto levels = [&](Ref bits) {
      const Ref nibbles = builder.bitcast(inHalves(And, bits, 0x0f0f), DType::UInt8);
      return builder.bitcast(builder.lookup(nibbles, table, DType::Int8), DType::Int32);
    };
    bytes = {levels(codes), levels(inHalves(ShiftRight, codes, 4))};
  }
  if (weightType_ != DType::Int16) return bytes;
  Refs widened;
  for (const Ref levels : bytes) {
    widened.push_back(inHalves(ShiftRight, inHalves(ShiftLeft, levels, 8), 8));
    widened.push_back(inHalves(ShiftRight, levels, 8));
  }
  return widened;
}

Ref GroupMultiplier::multiplyAdd(loop::Builder& builder, Ref sums, const Refs& inputs,
                                 const Refs& weights) const {
  const int lanes = builder.typeOf(sums).lanes;
  const auto addPart = [&](Ref before, size_t part) {
    const Ref levels = builder.bitcast(weights[part], weightType_);
    if (weightType_ != DType::UInt8) {
      return builder.dot(before, builder.bitcast(inputs[part], inputType_), levels);
    }
    const Ref spread = builder.bitcast(builder.splat(inputs[part], lanes), inputType_);
    return builder.dot(before, levels, spread, loop::Factors::SmallPairs);
  };
  if (partsAtOnce() == 1) {
    sums = addPart(sums, 0);
  } else {
    const Ref halves = addPart(addPart(builder.zero({DType::Int16, 2 * lanes}), 0), 1);
    sums = builder.dot(sums, halves, builder.splat(builder.integer(DType::Int16, 1), 2 * lanes));
  }
  // LLVM would make all the products first, and spill them.
  return form_ == DotProduct::Form::Fused ? sums : builder.pin(sums);
}

Ref GroupMultiplier::total(loop::Builder& builder, std::span<const Ref> sums) const {
  if (digits() == 1) return sums[0];
  const Ref high = builder.apply(ScalarOp::ShiftLeft, {sums[1], builder.integer(DType::Int32, 8)});
  return builder.apply(ScalarOp::Add, {sums[0], high});
}

}  // namespace pirc::cpu
