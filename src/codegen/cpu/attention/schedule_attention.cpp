// A task takes some rows that share a key head. The number of rows chooses between two forms.
#include "codegen/cpu/attention/schedule_attention.h"

#include "codegen/cpu/attention/few_rows.h"
#include "codegen/cpu/attention/many_rows.h"

namespace pirc::cpu {
namespace {

// The rows in each task of a key head, as equal as whole tiles allow.
DimExpr rowsInPiece(const prim::Attention& op, const AttentionBlocking& blocking) {
  // Each task copies all the keys, so tasks are smaller only for the sake of the threads.
  constexpr int64_t kEnoughTasks = 32, kLeastRows = 128;
  const DimExpr rows = op.groupSize * op.queries;
  if (rows.range().max <= std::min(kLeastRows, blocking.rowsInTask)) return blocking.rowsInTask;
  const DimExpr share = floorDiv(op.batch * op.heads * op.queries, kEnoughTasks);
  const DimExpr pieces = max(ceilDiv(rows, min(max(share, kLeastRows), blocking.rowsInTask)), 1);
  const DimExpr tiles = max(ceilDiv(rows, pieces * blocking.wideRows()), 1);
  return min(tiles * blocking.wideRows(), blocking.rowsInTask);
}

// The batch, key head and piece of the keys for a task of few rows. Where the heads of a token lie
// together, they follow each other, since the hardware prefetches them all for the first.
Dims splitTask(const CompositeKernel& kernel, const KeySplit& split, const Dims& index) {
  if (split.pieces == 1) return {index[0], index[1], 0};
  const prim::Attention op(kernel.composite());
  const AttentionTensor key(kernel, op.key, {op.batch, op.keyHeads, op.keys, op.depth});
  if (key.hasAdjacentRows()) return index;
  loop::Builder& builder = kernel.builder;
  const DimExpr number = builder.name(index[1] * split.pieces + index[2]);
  const DimExpr heads = max(op.keyHeads, 1);
  return {index[0], builder.name(mod(number, heads)), builder.name(floorDiv(number, heads))};
}

loop::Address partialsOf(const CompositeKernel& kernel, const KeySplit& split, const Dims& task) {
  const DimExpr head = task[0] * prim::Attention(kernel.composite()).keyHeads + task[1];
  return kernel.builder.address(kernel.partials(), DType::Float32,
                                head * split.pieces * split.rows * split.floatsInPartial);
}

}  // namespace

bool acceptsAttention(const Operation& attention) {
  // With fewer keys, transposing the rows in and out outweighs what the kernel saves: with
  // AVX2, the decomposition is 1.15 times as fast for 7 keys, and 1.4 times for one.
  constexpr int64_t kFewestKeys = 16;
  const prim::Attention op(attention);
  return op.query->type.dtype != DType::Float64 && op.depth.range().max <= kMostAttentionDepth &&
         op.valueDepth.range().max <= kMostAttentionDepth && op.keys.range().max >= kFewestKeys;
}

DimExpr scheduleAttention(const CompositeKernel& kernel) {
  loop::Builder& builder = kernel.builder;
  const prim::Attention op(kernel.composite());
  const AttentionBlocking blocking(op, kernel.core);
  const KeySplit split(op);
  const DimExpr rows = split.rows, piece = rowsInPiece(op, blocking);
  // Either the rows are divided or the keys, but never both.
  const DimExpr pieces = ceilDiv(rows, piece) * split.pieces;
  return builder.forTasks({op.batch, op.keyHeads, pieces}, [&](const Dims& index) {
    const auto few = [&] {
      const Dims task = splitTask(kernel, split, index);
      attendFewRows(AttentionTask(kernel, {task[0], task[1], 0, rows}), kernel.core.unit, split,
                    task[2], [&] { return partialsOf(kernel, split, task); });
    };
    builder.when(split.applies(), few, [&] {
      const DimExpr firstRow = builder.name(index[2] * piece);
      const DimExpr count =
          nameWithin(builder, min(rows - firstRow, piece), {1, blocking.rowsInTask});
      attendManyRows(AttentionTask(kernel, {index[0], index[1], firstRow, count}), blocking);
    });
  });
}

DimExpr bytesOfPartialAttention(const Operation& attention) {
  const prim::Attention op(attention);
  const KeySplit split(op);
  return split.isSplit * op.batch * op.keyHeads * split.pieces * split.rows *
         split.floatsInPartial * static_cast<int64_t>(sizeof(float));
}

DimExpr scheduleAttentionMerge(const CompositeKernel& kernel) {
  const prim::Attention op(kernel.composite());
  const KeySplit split(op);
  return split.isSplit * kernel.builder.forTasks({op.batch, op.keyHeads}, [&](const Dims& index) {
    mergePartials(AttentionTask(kernel, {index[0], index[1], 0, split.rows}), split,
                  partialsOf(kernel, split, index));
  });
}

}  // namespace pirc::cpu
