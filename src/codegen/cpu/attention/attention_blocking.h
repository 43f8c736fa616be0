// The sizes of the tiles and blocks of attention over many rows.
#pragma once

#include "ops/prim/attention.h"
#include "target/instruction_set.h"

namespace pirc::cpu {

// With deeper heads, too few rows and keys would fit in scratch memory.
inline constexpr int64_t kMostAttentionDepth = 256;

// A register tile is some vectors of rows, by some columns. A row is one query of one head. A
// column is a key in the first product, and an element of the value in the second.
struct AttentionTile {
  int vectors;
  int columns;
};

struct AttentionBlocking {
  AttentionBlocking(const prim::Attention& op, const Core& core);

  int lanes;
  // The factors in a 32-bit word: a float32, or two bfloat16s for a dot product.
  int factorsInWord;
  // The narrow tile takes the rows that do not fill a wide one.
  AttentionTile wide, narrow;
  int64_t rowsInTask;   // at most; a multiple of the wide tile's rows
  int64_t keysInBlock;  // a multiple of both tiles' columns
  // The words of a key and of a value in scratch memory, with room for whole vectors and tiles.
  int64_t keyStride, valueStride;

  int64_t wideRows() const { return int64_t{wide.vectors} * lanes; }
  // A row's totals are those of the value's elements, and then the sum of the weights.
  int64_t totalsInRow() const { return valueStride + 1; }
};

// The least positive multiple of `step` that holds any value of `size`.
int64_t roomFor(DimExpr size, int64_t step);

}  // namespace pirc::cpu
