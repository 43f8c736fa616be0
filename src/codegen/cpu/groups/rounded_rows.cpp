#include "codegen/cpu/groups/rounded_rows.h"

#include <bit>

#include "support/text.h"

namespace pirc::cpu {

using loop::Address;
using loop::Ref;
using loop::Refs;

namespace {

// A group's scale, and its starting sum.
constexpr int64_t kHeaderWords = 2;

int64_t wordsInGroup(const GroupMultiplier& multiplier) {
  return multiplier.steps() * multiplier.digits();
}

// `count` elements are left, which may be fewer than the lanes, or none.
Ref loadOrZeros(loop::Builder& builder, Address first, DimExpr stride, int lanes, int64_t count) {
  if (count <= 0) return builder.zero({DType::Float32, lanes});
  if (stride == 1) {
    return builder.load(first, DType::Float32, lanes, std::min<int64_t>(count, lanes));
  }
  return builder.pack(mapTo(sequence(0, lanes), [&](int64_t lane) {
    if (lane >= count) return builder.real(DType::Float32, 0);
    return builder.load(builder.advance(first, DType::Float32, lane * stride), DType::Float32);
  }));
}

Ref combineAll(loop::Builder& builder, const Refs& vectors, ScalarOp combiner) {
  Ref combined = vectors[0];
  for (const Ref vector : std::span(vectors).subspan(1)) {
    combined = builder.apply(combiner, {combined, vector});
  }
  return builder.reduceLanes(combined, combiner);
}

}  // namespace

int64_t RoundedRows::bytesForRow(const GroupMultiplier& multiplier) {
  const int64_t words =
      multiplier.format().groups() * (wordsInGroup(multiplier) + kHeaderWords) + 1;
  return words * prim::GroupFormat::kWordBytes;
}

RoundedRows::RoundedRows(loop::Builder& builder, const GroupMultiplier& multiplier, Ref memory,
                         int64_t capacity, DimExpr height)
    : builder_(builder),
      multiplier_(multiplier),
      memory_(memory),
      capacity_(capacity),
      height_(height) {}

void RoundedRows::round(DimExpr row, Address source, DimExpr stride, int lanes) const {
  const prim::GroupFormat& format = multiplier_.format();
  const Ref largest = builder_.variable(builder_.integer(DType::Int32, 0));
  const auto roundSome = [&](DimExpr group, int64_t count) {
    Refs inputs;
    for (int64_t done = 0; done < format.size; done += lanes) {
      const Address first =
          builder_.advance(source, DType::Float32, (group * format.size + done) * stride);
      inputs.push_back(loadOrZeros(builder_, first, stride, lanes, count - done));
    }
    const Ref own = roundGroup(group, row, inputs);
    builder_.set(largest, builder_.apply(ScalarOp::Max, {builder_.get(largest), own}));
  };
  const int64_t whole = format.depth / format.size;
  builder_.loop(0, whole, 1, [&](DimExpr group) { roundSome(group, format.size); });
  if (whole < format.groups()) roundSome(whole, format.depth % format.size);
  builder_.store(builder_.get(largest), largestAt(row));
}

Ref RoundedRows::roundGroup(DimExpr group, DimExpr row, const Refs& inputs) const {
  using enum ScalarOp;
  // Its reciprocal times any whole number here is finite.
  constexpr float kLeastMagnitude = 1e-33F;
  // Adding this rounds to a whole number, which the low bits then hold.
  constexpr float kRounder = 0x1.8p23F;
  const auto real = [&](double value) { return builder_.real(DType::Float32, value); };
  const auto integer = [&](int64_t value) { return builder_.integer(DType::Int32, value); };

  // As integers, magnitudes keep their order, and a NaN is the largest.
  const Refs magnitudes = mapTo(inputs, [&](Ref vector) {
    return builder_.apply(And, {builder_.bitcast(vector, DType::Int32), integer(INT32_MAX)});
  });
  const Ref bits = combineAll(builder_, magnitudes, Max);
  const Ref largest =
      builder_.apply(Max, {builder_.bitcast(bits, DType::Float32), real(kLeastMagnitude)});
  const double limit = multiplier_.largestInput();
  builder_.store(builder_.apply(Mul, {largest, real(1 / limit)}), headerAt(group, row, 0));

  const Ref factor = builder_.apply(Div, {real(limit), largest});
  const Refs rounded = mapTo(inputs, [&](Ref vector) {
    const Ref shifted =
        builder_.apply(Add, {builder_.apply(Mul, {vector, factor}), real(kRounder)});
    return builder_.bitcast(shifted, DType::Int32);
  });
  for (int digit = 0;
       const Ref words : multiplier_.arrangeInputs(builder_, builder_.concat(rounded))) {
    builder_.store(words, wordAt(group, row, digit++, 0), multiplier_.steps());
  }
  if (multiplier_.levelOffset() != 0) {
    const Ref sum = builder_.cast(combineAll(builder_, rounded, Add), DType::Int16);
    builder_.store(builder_.apply(Mul, {builder_.cast(sum, DType::Int32),
                                        integer(-multiplier_.levelOffset())}),
                   headerAt(group, row, 1));
  }
  return bits;
}

Ref RoundedRows::word(DimExpr group, DimExpr row, int digit, DimExpr step) const {
  return builder_.load(wordAt(group, row, digit, step), DType::Int32);
}

Ref RoundedRows::scale(DimExpr group, DimExpr row) const {
  return builder_.load(headerAt(group, row, 0), DType::Float32);
}

Ref RoundedRows::startingSum(DimExpr group, DimExpr row) const {
  if (multiplier_.levelOffset() == 0) return builder_.integer(DType::Int32, 0);
  return builder_.load(headerAt(group, row, 1), DType::Int32);
}

Condition RoundedRows::needsFloats(DimExpr row) const {
  constexpr float kHuge = 1e18F;
  const Ref bits = builder_.cast(builder_.load(largestAt(row), DType::Int32), DType::Int64);
  return atLeast(builder_.name(bits), std::bit_cast<int32_t>(kHuge));
}

Address RoundedRows::wordAt(DimExpr group, DimExpr row, int digit, DimExpr step) const {
  return builder_.address(
      memory_, DType::Int32,
      (group * height_ + row) * wordsInGroup(multiplier_) + digit * multiplier_.steps() + step);
}

Address RoundedRows::headerAt(DimExpr group, DimExpr row, int field) const {
  const int64_t before = capacity_ * multiplier_.format().groups() * wordsInGroup(multiplier_);
  return builder_.address(memory_, DType::Int32,
                          before + (group * height_ + row) * kHeaderWords + field);
}

Address RoundedRows::largestAt(DimExpr row) const {
  const int64_t words = bytesForRow(multiplier_) / prim::GroupFormat::kWordBytes;
  return builder_.address(memory_, DType::Int32, capacity_ * (words - 1) + row);
}

}  // namespace pirc::cpu
