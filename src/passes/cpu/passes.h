// The passes that only a CPU needs. All assume primitives with inferred shapes.
#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace pirc {

// MPI reduces no 16-bit floats.
//   all_reduce(x)  ->  cast(all_reduce(cast(x, float32)), float16)
void widenCollectives(Program& program);

// Makes pointwise convolutions of the linear layers around a depthwise convolution of tokens, so
// that they can form a chain with it.
//   matmul(tokens(depthwise(image(matmul(x, v)))), w)
//     ->  tokens(conv(depthwise(conv(image(x), v)), w))
void convolveTokens(Program& program);

// Makes a reduction of a matmul with one column, if that can then compute its terms as it goes.
//   matmul(tanh(x), w)  ->  reduce(tanh(x) * transpose(w))
void sumProducts(Program& program);

// A sum over a one-hot encoding counts ids, which takes one addition for each, and no comparisons.
//   reduce(cast(ids == iota))  ->  cast(scatter(zeros, ones, ids))
void scatterCounts(Program& program);

// Gives dense 3x3 convolutions to Winograd's algorithm where that is faster, unless the result is
// needed exactly. A large filter is also stored transformed, at up to four times its size. Assumes
// folded weights.
//   packed_conv(x, w)  ->  winograd_conv(x, w, planes(w), scales(w))
void useWinograd(Program& program, const Target& target);

// Finds the contractions of uint8 by int8 in which no two neighbouring products overflow an int16:
// their inputs have seven bits, or their weights were chosen so. Assumes folded weights.
//   packed_conv(x, w)  ->  packed_conv(x, w) {small_pairs = true}
void markSmallPairs(Program& program);

// Joins kernels where one reads another's result only at its own pixel, so that the result can stay
// in cache: a pointwise convolution or a concat of channels, and what leads up to it. Where that
// pays, a depthwise convolution also joins the pointwise one whose rows it reads.
//   kernel(depthwise), kernel(pointwise)  ->  kernel(kernel(depthwise), kernel(pointwise))
void chainKernels(Program& program, const Target& target);

}  // namespace pirc
