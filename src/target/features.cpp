#include "target/features.h"

namespace pirc {
namespace {

std::optional<DotProduct> bestProduct(Features features, const ContractionTypes& types,
                                      bool ofMatrices, bool smallPairs) {
  using enum DType;
  using enum DotProduct::Form;
  using enum Feature;
  static constexpr DotProduct kProducts[] = {
      {Avx512Vnni, {UInt8, Int8, Int32}, 4},
      {Avx512Vnni, {Int16, Int16, Int32}, 2},
      {Avx512Bf16, {BFloat16, BFloat16, Float32}, 2},
      {AvxVnni, {UInt8, Int8, Int32}, 4},
      {AvxVnni, {Int16, Int16, Int32}, 2},
      {Avx2, {UInt8, Int8, Int32}, 4, ThreeSteps},
      {Avx2, {UInt8, Int8, Int16}, 2, ThreeSteps},
      {Sse2, {Int16, Int16, Int32}, 2, TwoSteps},
      {NeonDotProduct, {Int8, Int8, Int32}, 4},
      {NeonDotProduct, {UInt8, UInt8, Int32}, 4},
      {NeonInt8Matrices, {UInt8, Int8, Int32}, 4},
      {NeonInt8Matrices, {Int8, Int8, Int32}, 8, Matrices},
      {NeonInt8Matrices, {UInt8, UInt8, Int32}, 8, Matrices},
      {NeonInt8Matrices, {UInt8, Int8, Int32}, 8, Matrices},
      {NeonBf16, {BFloat16, BFloat16, Float32}, 2},
      {NeonBf16, {BFloat16, BFloat16, Float32}, 4, Matrices},
  };
  for (const DotProduct& product : kProducts) {
    if (product.types == types && (product.form == Matrices) == ofMatrices &&
        (smallPairs || product.form != ThreeSteps) && features.has(product.feature)) {
      return product;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<DotProduct> Features::dotProductFor(const ContractionTypes& types,
                                                  bool smallPairs) const {
  return bestProduct(*this, types, false, smallPairs);
}

std::optional<DotProduct> Features::matrixProductFor(const ContractionTypes& types) const {
  return bestProduct(*this, types, true, false);
}

}  // namespace pirc
