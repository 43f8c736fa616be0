// A dense contraction of 8-bit or bfloat16 factors, as a product of two matrices. A row of the left
// one is all that a pixel reads, tap after tap. From the outside in:
//
//   for each outer pixel index, and each group of channels
//     for each chunk of the run of pixels
//       for each span of blocks               one, unless the depth is sliced
//         for each slice of the depth
//           pack the chunk's rows             unless they can be read where they lie
//           for each block of the span        as wide as a tile
//             pack the block's weights        likewise
//             for each tile of the chunk
//
// Packing resolves the padding, and brings the factors into the form that the CPU multiplies. So
// one copy of the weights serves every instruction set, and the innermost loop only multiplies.
#pragma once

#include "codegen/cpu/contraction/pixel_run.h"
#include "codegen/cpu/contraction/tile_shape.h"
#include "codegen/cpu/gemm/multiplier.h"
#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

// A part of the rows: some whole taps, or a part of one.
struct Slice {
  DimExpr start, length;
};

// How the tiles of one height get their factors.
struct TileForm {
  int pixels;
  Multiplier multiplier;
  bool packsInput, packsWeights;
};

struct GemmPlan {
  GemmPlan(Scheduling& scheduling, bool isInChain);

  Contraction contraction;
  // The node that the sums start from.
  std::optional<int> bias;
  // The same pixels twice. The results' axes may be merged where those of the windows are not.
  PixelRun inputs, results;
  int64_t channels;
  // With the rows of zeros that fill up a tap's last group of weights.
  int64_t tapDepth, rowDepth;
  TileShape tile;
  TileForm form;
  // For fewer pixels than a tile has.
  TileForm single;
  int64_t sliceDepth = 0, blocksInSpan = 0, tilesInChunk = 0;
  // From one packed row to the next, in elements.
  int64_t rowStride = 0;
  bool blockFitsFirstLevel = true, weightsExceedCache = false;

  int64_t blocks() const;
  bool isSliced() const { return sliceDepth < rowDepth; }
  int64_t pixelsInChunk() const { return tilesInChunk * tile.pixels; }
  int64_t weightBytes() const;
  void forSlices(loop::Builder& builder, const std::function<void(const Slice&)>& body) const;

  // The parts of its scratch memory.
  int64_t packedInputBytes() const;
  int64_t packedWeightBytes() const;
  int64_t partialSumBytes() const;

 private:
  TileForm formFor(int pixels, const VectorUnit& unit, bool mayUseMatrices) const;
  void chooseSlices(int64_t budget);
  void chooseChunk(int64_t budget, const Scheduling& scheduling);
};

}  // namespace pirc::cpu
