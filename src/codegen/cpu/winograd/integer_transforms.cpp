#include "codegen/cpu/winograd/integer_transforms.h"

#include "ops/prim/winograd.h"

namespace pirc::cpu {

using loop::Ref;
using loop::Refs;

int64_t IntegerTransforms::deepestInput(DType dtype) {
  constexpr int64_t kLargestOutput = (int64_t{1} << 29) - 1;
  const auto [lowest, highest] = levelsOf(dtype);
  const int64_t largestProduct = int64_t{std::max(-lowest, highest)} * -INT8_MIN;
  return kLargestOutput / (prim::kWinogradTaps * prim::kWinogradTaps * largestProduct);
}

Refs IntegerTransforms::ofInput(const Refs& inputs) {
  const auto rise = [&](size_t first) { return sub(inputs[first + 2], inputs[first]); };
  const Ref odd = rise(1);
  const Ref even = rise(2);
  const Ref atTwo = add(odd, twice(even));
  const Ref atHalf = sub(twice(odd), even);
  const Ref atZero = sub(odd, twice(add(atHalf, rise(0))));
  const Ref atInfinity = add(even, twice(sub(rise(3), atTwo)));
  const Ref low = sub(times(3, inputs[2]), twice(odd));
  const Ref high = sub(times(3, inputs[3]), twice(even));
  return {atZero, add(low, high), sub(low, high), atTwo, atHalf, atInfinity};
}

Ref IntegerTransforms::ofFilter(const Refs& taps, int64_t point) {
  const auto horner = [&](Ref last, Ref inner) { return add(last, twice(inner)); };
  switch (point) {
    case 0: return times(15, taps[0]);
    case 1: return times(5, add(add(taps[0], taps[2]), taps[1]));
    case 2: return times(5, sub(add(taps[0], taps[2]), taps[1]));
    case 3: return horner(taps[0], horner(taps[1], taps[2]));
    case 4: return horner(taps[2], sub(twice(taps[0]), taps[1]));
    default: return times(15, taps[2]);
  }
}

Refs IntegerTransforms::toOutput(const Refs& values) {
  const Ref even = add(values[1], values[2]);
  const Ref odd = sub(values[1], values[2]);
  const Ref atTwo = values[3], atHalf = values[4];
  const Ref partOfFirst = add(values[0], even);
  const Ref first = add(partOfFirst, add(atTwo, times(8, atHalf)));
  const Ref second = add(odd, twice(sub(atTwo, twice(atHalf))));
  const Ref third = add(even, twice(add(twice(atTwo), atHalf)));
  const Ref partOfLast = add(values[5], odd);
  return {first, second, third, add(partOfLast, sub(times(8, atTwo), atHalf))};
}

Ref IntegerTransforms::unscaled(Ref value) {
  constexpr uint32_t kInverse = 0x87654321;
  static_assert(kInverse * 225 == 1);
  const Ref fourfold = times(static_cast<int32_t>(kInverse), value);
  return builder_.apply(ScalarOp::ShiftRight, {fourfold, builder_.integer(DType::Int32, 2)});
}

Ref IntegerTransforms::times(int64_t factor, Ref value) {
  return builder_.apply(ScalarOp::Mul,
                        {value, builder_.integer(builder_.typeOf(value).dtype, factor)});
}

}  // namespace pirc::cpu
