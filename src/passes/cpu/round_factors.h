#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace pirc {

// For `--precision bf16`, rounds the right factor of each matmul and dense convolution that is
// faster for it, and lets the back end round the left one. Assumes packed weights, layouts, and
// that Winograd's algorithm has taken its share.
//   packed_conv(x, w)  ->  packed_conv(x, interleave(cast(w, bfloat16))) {rounds_left = true}
void roundFactors(Program& program, const Target& target);

// How many times as fast a large product then is, on the target's CPU that gains the least.
double speedupFromRounding(const Target& target);

}  // namespace pirc
