// From a float model to the text of a program whose matrices are stored in 8 or 4 bits.
#pragma once

#include "quantize/quantize.h"

namespace pirc {

// Needs no samples, and ignores `options.maxError`. Writes `options.output`, whole or not at all.
WeightsReport quantizeWeights(const QuantizeOptions& options, int bits, Progress& progress);

}  // namespace pirc
