// The passes of every target, which driver/pass_list.cpp puts in order. All assume inferred shapes,
// and all but `decompose` assume primitives.
#pragma once

#include "ir/program.h"
#include "ir/rewriter.h"
#include "target/target.h"

namespace pirc {

// Replaces Paddle's ops by primitives, and dissolves lists and the branches that are sure to run.
// It leaves the composites among the primitives to `keepComposites`.
//   relu(x)  ->  max(x, broadcast(0))
void decompose(Program& program);

// Makes each condition a bool of rank 0, and puts zeros of the right type where a branch or loop
// passes on a variable that has not been set.
void completeControlFlow(Program& program);

// Computes ops whose operands are all constant, unless the result would dwarf them or would store a
// weight in a wider type.
//   reshape(constant)  ->  constant
void foldConstants(Program& program);
// The same as a pattern, for passes that build constant expressions as they go.
Pattern constantFolder(Program& program);

// Drops identities, and joins chains of one index map.
//   x * 1  ->  x          reshape(reshape(x))  ->  reshape(x)
void simplify(Program& program);

// Keeps the first of equal pure ops.
void eliminateCommonSubexpressions(Program& program);

// Drops the pure ops that nothing uses. The rules that they needed stay in force.
void eliminateDeadCode(Program& program);

// Lets contractions and gathers read narrow weights as they are stored, and scales their results
// instead, unless a threshold needs those exactly. An activation's cast goes too, where the target
// can multiply the narrow types.
//   conv(x, cast(w) * s)  ->  conv(x, w) {accumulator = float32} * s
//   gather(cast(w) * s, i)  ->  cast(gather(w, i)) * gather(s, i)
void narrowFactors(Program& program, const Target& target);

// Moves constant per-channel factors into constant weights, which is how batch norms vanish.
// A result that is needed exactly is left alone, as is a scale that float16 weights could not hold.
//   (conv(x, w) + b) * s + t  ->  conv(x, w * s) + (b * s + t)
void foldScales(Program& program, const Target& target);

// Moves a slice or a gather that keeps at most half of its operand ahead of the matmuls, reductions
// and elementwise ops that nothing else uses, as where a classifier reads one token.
//   slice(relu(matmul(x, w)))  ->  relu(matmul(slice(x), w))
void selectEarly(Program& program);

// Applies a pointwise convolution to an enlarged image before it is enlarged.
//   conv(concat(resize(a), b), w)  ->  resize(conv(a, w[:n])) + conv(b, w[n:])
void resizeLate(Program& program);

// Makes one layer of two that have no activation between them, if that saves a quarter.
//   matmul(matmul(x, v) + b, w)  ->  matmul(x, matmul(v, w)) + matmul(b, w)
void composeLayers(Program& program);

// Computes before a loop whatever is costly, and the same in all its iterations.
//   while { h = tanh(matmul(x, w) + h) }  ->  y = matmul(x, w); while { h = tanh(y + h) }
void hoistInvariants(Program& program);

// Joins the products of one tensor with several constant matrices, as for a query, a key and a
// value. It takes only those whose users can read a slice at no cost.
//   matmul(x, a) + c, matmul(x, b) + d  ->  two slices of matmul(x, concat(a, b)) + concat(c, d)
void mergeMatmuls(Program& program);
// The same for grouped weights alone. On a CPU, those gain by rounding their input only once.
void mergeGroupedMatmuls(Program& program);

// Where a pointwise convolution adds channels, sums over pixels and broadcasts that only the run
// decides go before it. They then move less, and do not stand between it and its epilogue.
//   sum(conv(x, w))  ->  conv(sum(x), w)       broadcast(relu(conv(x, w)))  ->
//   relu(conv(broadcast(x), w))
void widenLate(Program& program, const Target& target);

// Each phase of a transposed convolution's output is an ordinary convolution over some of the taps.
//   conv_transpose(x, w), stride 2  ->  four phases, interleaved by reshape and transpose
void lowerConvTranspose(Program& program);

// Lets matmuls and gathers read a matrix that is stored in groups as it is, from one packed copy.
// It comes before the composites are decomposed, which any other use of such a matrix is left to.
//   matmul(x, transpose(dequantize_groups(c, s)))  ->  grouped_matmul(x, pack(c), pack(s))
//   gather(dequantize_groups(c, s), i)  ->  dequantize_groups(gather(c, i), gather(s, i))
void packGroups(Program& program, const Target& target);

// Where a matmul reads the transpose of a table, as with a tied embedding, lets the gathers read
// that too. `packWeights` then makes them read the packed matrix, which is so stored only once.
// Transposes of weights leave branches and loops, so that all blocks share them.
//   gather(w, i), matmul(x, transpose(w))  ->  transpose(gather(transpose(w), i)), the same
void tieEmbeddings(Program& program);

// Chooses each contraction's algorithm, and rearranges its weights for it. Constant weights are
// then folded; others are packed by a kernel.
//   conv(x, w)  ->  packed_conv(copy(x), pack(w)), or depthwise_conv
void packWeights(Program& program, const Target& target);

// Chooses the order of each value's axes in memory: channels last around convolutions, row-major
// at the outputs. Copies that then change nothing are dropped.
void assignLayouts(Program& program);

// Reduces an image along its rows first, so that there is work for many threads and each row is
// read while it is in cache. It also keeps long float sums accurate. Assumes layouts.
//   reduce(x, [2, 3])  ->  reduce(reduce(x, [3]), [2])
void splitReductions(Program& program);

// Groups ops into `kernel.fused`. What remains outside is constants, control flow, sizes, calls,
// concats (whose operands are computed in place), and reshapes and transposes that move nothing.
void fuse(Program& program, const Target& target);
// The same form without fusion: a kernel for each op.
void outline(Program& program);

// Where the target's precision has 16 bits, stores activations and the weights of contractions and
// tables in that type, as far as analysis/narrow_values.h allows. On a CPU, `roundFactors` has
// seen to the weights, and cpu_storage.h says which activations gain. Assumes kernels.
//   kernel(x) {relu(matmul(x, w))}  ->  kernel(x) {cast(relu(matmul(x, w) {accumulator}))}
void narrowStorage(Program& program, const Target& target);

// Lets an elementwise kernel that gives the next value of some state write over the old one, if
// nothing reads that later. Assumes kernels.
//   state.write(kernel(old, x))  ->  state.write(kernel(old, x) {in_place = 0})
void updateStateInPlace(Program& program);

}  // namespace pirc
