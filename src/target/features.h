// What a CPU can do, as far as a schedule or a lowering depends on it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "target/contraction_types.h"

namespace pirc {

enum class Feature {
  Sse2,
  Avx2,
  AvxVnni,
  Avx512,
  Avx512Vnni,
  Avx512Bf16,
  Fma,
  HalfConversion,
  Neon,
  NeonDotProduct,
  NeonInt8Matrices,
  NeonBf16,
};

// An instruction that adds `depth` products to each lane of its sums.
struct DotProduct {
  enum class Form {
    Fused,
    // The products of a lane are summed into a register of their own, which a second one adds.
    TwoSteps,
    // Before that, pairs of products are summed in int16, and saturate.
    ThreeSteps,
    // Its four sums are those of two rows by two columns.
    Matrices,
  };
  Feature feature;
  ContractionTypes types;
  int64_t depth;
  Form form = Form::Fused;
};

class Features {
 public:
  constexpr Features(std::initializer_list<Feature> features = {}) {
    for (const Feature feature : features) add(feature);
  }
  constexpr void add(Feature feature) { bits_ |= bitOf(feature); }
  constexpr bool has(Feature feature) const { return (bits_ & bitOf(feature)) != 0; }
  bool operator==(const Features&) const = default;

  // The best instruction for the loop IR's `Dot` on just these types, and that for its `MatrixDot`.
  // None saturates, unless the products are known to come in `smallPairs` that fit an int16.
  std::optional<DotProduct> dotProductFor(const ContractionTypes& types,
                                          bool smallPairs = false) const;
  std::optional<DotProduct> matrixProductFor(const ContractionTypes& types) const;

 private:
  static constexpr uint64_t bitOf(Feature feature) {
    return uint64_t{1} << static_cast<int>(feature);
  }
  uint64_t bits_ = 0;
};

}  // namespace pirc
