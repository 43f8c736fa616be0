// The form of attention for a few rows, as one query against a cache has, which is bound by memory.
#pragma once

#include "codegen/cpu/attention/attention_task.h"

namespace pirc::cpu {

// When this form is used, and how it makes tasks. It depends on the sizes alone, so the results do
// not depend on the threads.
struct KeySplit {
  explicit KeySplit(const prim::Attention& op);

  int64_t mostRows;
  DimExpr rows;  // of one key head
  // Where the key heads are too few for the threads, several tasks divide the keys of each. Then
  // each stores a partial result for each row: its totals, their sum of weights and its reference.
  DimExpr pieces, keysInPiece;
  DimExpr floatsInPartial;
  DimExpr isSplit;  // 0 or 1

  Condition applies() const { return atMost(rows, mostRows); }
};

// The task has all rows of a key head, whose partial results begin at `partials`.
void attendFewRows(const AttentionTask& task, const VectorUnit& unit, const KeySplit& split,
                   DimExpr piece, const std::function<loop::Address()>& partials);
void mergePartials(const AttentionTask& task, const KeySplit& split, loop::Address partials);

}  // namespace pirc::cpu
