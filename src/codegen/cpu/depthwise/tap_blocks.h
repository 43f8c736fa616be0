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

// Rows of the window whose blocks have one shape. In a window of more than two axes, the rows count
// through all but the last.
struct BlockRows {
  int64_t firstRow;
  int64_t count;  // of blocks, one below the other
  // A block's rows are in the window, but for the last of four if there are only three.
  int64_t height, width, rowsInWindow;
  // Each column at which a block with taps can start, counted from the window's first.
  Ints phases;
};

// `depth` is 1, 2 or 4. The first output's window starts where a block does.
std::vector<BlockRows> cutIntoBlocks(std::span<const WindowAxis> windows, int64_t depth);

// The tap at this column of the window, if there is one.
std::optional<int64_t> tapAt(const WindowAxis& window, int64_t column);

}  // namespace pirc::cpu
