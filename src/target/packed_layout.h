// How a contraction's right operand, usually its weights, is arranged for register tiles.
#pragma once

#include "symbolic/dim_expr.h"

namespace pirc {

// The columns of a matrix are cut into panels, and each panel is stored by itself. Within a panel,
// the rows come in groups of `interleave`, and a group is stored column by column. So a vector
// holds just what a dot-product instruction multiplies for each of its lanes.
//
// With a width of 4 and an interleave of 2, a panel starts with these (row, column):
//   (0,0) (1,0)  (0,1) (1,1)  (0,2) (1,2)  (0,3) (1,3)    (2,0) (3,0)  (2,1) (3,1) ...
struct PackedLayout {
  // Both are powers of two, within the limits below. Rows of zeros fill up the last group.
  int64_t panelWidth;
  int64_t interleave = 1;

  static constexpr int64_t kNarrowestPanel = 4, kWidestPanel = 64, kLargestInterleave = 8;
  // The sums in the widest vector of any CPU. Narrower vectors divide it.
  static constexpr int64_t kCpuPanel = 16;

  DimExpr panelsFor(DimExpr columns) const { return ceilDiv(columns, panelWidth); }
  // Where an element lies, if the panels are `panelStride` elements apart.
  DimExpr offsetOf(DimExpr row, DimExpr column, DimExpr panelStride) const {
    return floorDiv(column, panelWidth) * panelStride +
           (floorDiv(row, interleave) * panelWidth + mod(column, panelWidth)) * interleave +
           mod(row, interleave);
  }
};

}  // namespace pirc
