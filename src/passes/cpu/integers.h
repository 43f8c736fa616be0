// The passes that make a quantised program run in integers on a CPU. They leave any other program
// alone. None changes a result by more than the rounding of floats, and none of their results
// depends on the kind of CPU.
#pragma once

#include <string_view>

#include "ir/program.h"
#include "target/target.h"

namespace pirc {

// Quantises early and dequantises late, so that whatever only moves or picks elements works on
// bytes, and a layer with int8 weights meets its input's levels. Assumes `narrowFactors`.
//   quantize(max_pool(x) * a)  ->  max_pool(quantize(x * a))
//   reshape(cast(q) * s)  ->  cast(reshape(q)) * s      conv(cast(q) * s, w)  ->  conv(cast(q), w)
//   * s
void moveLevels(Program& program);

// Multiplies levels by int8 weights in integers. The levels take the sign that the target's dot
// products want, where they are made. Assumes `moveLevels` and `lowerConvTranspose`.
//   conv(cast(q) - z, w)  ->  cast(conv(q, w, padding = z) - sum(z * w))
void useIntegers(Program& program, const Target& target);
// What keeps `useIntegers` from a contraction of floats, for the user. Empty if nothing does.
std::string_view obstacleToIntegers(const Operation& contraction);

// Levels that never leave their kernel need not become bytes. Assumes kernels.
//   cast(quantize(x))  ->  round_even(clamp(x))
void roundInFloats(Program& program);

}  // namespace pirc
