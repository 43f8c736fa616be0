// A depthwise convolution has no depth for a dot product to run along, so its taps take that place.
// The input is cut into blocks of neighbouring pixels, and one dot product multiplies a block with
// the taps that fall on it. With four factors to a lane, a 5x5 window meets these seven blocks:
//
//   a b c d e
//   a b c d e
//   a b c d e
//   a b c d e
//   f f f f g g g g
//
// Neighbouring outputs share blocks. Where a window covers only a part of one, the taps are 0.
#pragma once

#include "codegen/body/contraction.h"

namespace pirc::cpu {

// In a window of more than two axes, the rows count through all but the last.
struct BlockShape {
  int64_t height, width;
  // Each column at which a block with taps can start, counted from the window's first.
  Ints phases;

  // How many such blocks, one below the other, help to cover so many rows. The tallest go from the
  // top, and the last of them may have three rows of four. Any other takes the rest.
  DimExpr countFor(DimExpr rows) const;
};

// `depth` is 1, 2 or 4. The first output's window starts where a block does.
std::vector<BlockShape> blockShapes(const WindowAxis& across, int64_t depth);

// The column counts from the window's first.
Condition hasTapAt(const WindowAxis& window, DimExpr column);

}  // namespace pirc::cpu
