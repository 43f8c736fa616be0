// Quantised copies of the float program.
#pragma once

#include "quantize/calibrate.h"

namespace pirc::quantizer {

// For each layer, whether it multiplies in int8.
using Choice = std::vector<bool>;

// It is float arithmetic on levels, which the passes turn into integer kernels:
//   q = quantize(x * a + z)                         for each source
//   y = conv(cast(q) - z, cast(w)) * s + bias       for each layer; `w` and `s` include 1 / a
//   (cast(q) - z) * (1 / a)                         for any other user of a source that is shared
Program quantizedProgram(const Job& job, const Calibration& calibration, const Choice& choice);

// Computes in float32 what any such program would. A further input, the last, says which.
Program simulatedProgram(const Job& job, const Calibration& calibration);
Literal switchesFor(const Graph& graph, const Calibration& calibration, const Choice& choice);
// For all the roundings that one layer can bring, even those that need other layers in int8 too.
Literal switchesForLayer(const Graph& graph, const Calibration& calibration, size_t layer);

}  // namespace pirc::quantizer
