// The passes that every target runs on a quantised program. They leave any other program alone.
#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace pirc {

// Gives the levels of simulated quantisation the type int8: those of weights, and on a CPU those of
// activations too, if there are int8 weights. Assumes that composites are still whole.
//   round_to_levels(x)  ->  cast(quantize(clamp(x)))
void quantizeLevels(Program& program, const Target& target);

// Merges the constants between a quantised layer's sums and the next rounding, through sums,
// clamps and hard-swish, and drops the bounds that saturation keeps. Results change by rounding, so
// it skips those that a threshold needs exactly. Assumes folded constants.
//   quantize(max(0, (sums * s + b) * g + h) * a)  ->  quantize(sums * (s*g*a) + (b*g + h)*a)
//   quantize((cast(q) - z) * (1 / a) * a + z)  ->  q
void mergeScales(Program& program);

}  // namespace pirc
