#include "codegen/cpu/lane_product.h"

namespace pirc::cpu {

LaneProduct LaneProduct::of(const ContractionTypes& types, const VectorUnit& unit,
                            bool smallPairs) {
  using enum DType;
  if (!types.areNarrow() || isFloat(types.left)) return {1, types.accumulator, types.accumulator};
  auto dot = unit.features.dotProductFor(types, smallPairs);
  if (!dot) dot = unit.features.dotProductFor({Int16, Int16, Int32});
  // Without any dot product, Arm still multiplies int16s into int32s with one instruction.
  if (!dot) return {1, Int16, Int16};
  if (dot->form == DotProduct::Form::ThreeSteps) {
    return {dot->depth, types.left, types.right, 3, loop::Factors::SmallPairs};
  }
  return {dot->depth, dot->types.left, dot->types.right,
          dot->form == DotProduct::Form::TwoSteps ? 2 : 1};
}

loop::Ref LaneProduct::addTo(loop::Builder& builder, loop::Ref sums, loop::Ref a,
                             loop::Ref b) const {
  if (depth > 1) return builder.dot(sums, a, b, factors);
  const DType dtype = builder.typeOf(sums).dtype;
  return builder.apply(ScalarOp::MulAdd, {builder.cast(a, dtype), builder.cast(b, dtype), sums});
}

}  // namespace pirc::cpu
