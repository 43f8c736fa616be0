// Whether a convolution of integers goes to Winograd's algorithm on some core, and in what blocks.
#pragma once

#include "codegen/cpu/contraction/tile_shape.h"
#include "target/caches.h"

namespace pirc::cpu {

// A task computes a chunk of patches for a group of output channels. A group consists of blocks,
// each as wide as a tile.
struct IntegerWinogradPlan {
  // Its pixels are patches.
  TileShape tile;
  int64_t tilesInChunk, blocksInGroup;
  // The input channels that are transformed together. It is a multiple of the filter's interleave.
  int64_t slice;
  // Whether the depth takes several slices, between which all of a group's sums are kept.
  bool keepsSums;
  // Whether a group's transformed filter is kept from one chunk to the next.
  bool keepsFilter;
  // If the whole depth could overflow the transforms, each span of this many channels goes through
  // them by itself, and the outputs are added up. It is a multiple of the slice.
  std::optional<int64_t> span;

  int64_t patchesInChunk() const { return tilesInChunk * tile.pixels; }
  int64_t channelsInGroup() const { return blocksInGroup * tile.channels(); }
  // The int16s in a vector.
  int inputLanes() const { return 2 * tile.lanes; }
  // The slice, in whole vectors.
  int64_t inputsInRow() const;

  // Scratch memory holds a matrix for each point. These are the elements from one to the next.
  int64_t inputStride() const;   // [patch, input channel]
  int64_t filterStride() const;  // [pair of input channels, channel of the block, 2]
  int64_t sumStride() const;     // [patch, channel of the block]
  // Of a block. After those of the points come those of the outputs of earlier spans.
  int64_t sumMatrices() const;

  int64_t inputBytes() const;
  int64_t filterBytes() const;
  int64_t sumBytes() const;
  // One group of the filter's interleaved rows, for a block, in int16s.
  int64_t tapBytes() const;
  int64_t scratchBytes() const { return inputBytes() + filterBytes() + sumBytes() + tapBytes(); }
};

// There is none unless it is clearly faster than the direct convolution.
std::optional<IntegerWinogradPlan> planIntegerWinograd(const Contraction& contraction,
                                                       const VectorUnit& unit,
                                                       const Caches& caches);

}  // namespace pirc::cpu
