// The rounding of simulated quantisation, whose levels are whole numbers in float32.
#pragma once

#include "ops/builder.h"

namespace pirc::prim {

// A composite: the nearest whole number from `lowest` to `highest`, which int8 holds. A NaN stays.
inline constexpr std::string_view kRoundToLevels = "prim.round_to_levels";

enum class Ties : uint8_t { ToEven, AwayFromZero };

struct RoundingSpec {
  Levels levels;
  Ties ties;

  static RoundingSpec of(const Operation& op);
};
Tensor roundToLevels(Tensor x, const RoundingSpec& spec);
void defineRoundToLevels(OpRegistry& registry);

// A float32 below 2^22 that rounds to even as `x` rounds with these ties. To send a tie away from
// zero, it sets the last bit: a tie has 0 there and its neighbours have 1, so only a tie crosses
// over. An infinity then becomes NaN.
Tensor breakTies(Tensor x, Ties ties);

// What a `prim.quantize` rounds, seen through `breakTies`.
struct Quantization {
  Value* source;
  Ties ties;

  // None for any other op, or for null.
  static std::optional<Quantization> of(const Operation* op);
};

}  // namespace pirc::prim
