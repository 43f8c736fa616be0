// The inner loops of a depthwise convolution of 8-bit integers. From the outside in:
//
//   for each panel of up to 64 channels
//     for each row                           its taps are packed, unless the last row's serve
//       for each segment of the row          its input is packed too, with the padding
//         for each strip of 16 channels
//           for each tile of a few pixels    dot products, and the epilogue
//
// Packing interleaves the pixels of each block of tap_blocks.h, in scratch memory. Rows of taps
// that lie in the padding are skipped, which on an image of two or three rows is half of the work.
#pragma once

#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/depthwise/interleave.h"
#include "codegen/cpu/depthwise/tap_blocks.h"
#include "codegen/cpu/lane_product.h"
#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

class DepthwiseLoops {
 public:
  // Whether the kernel is such a convolution, with a window small enough to be unrolled and packed.
  static bool accepts(const Scheduling& scheduling);
  explicit DepthwiseLoops(Scheduling& scheduling);

  const Contraction& contraction() const { return contraction_; }
  int64_t panels() const;

  // The columns from `begin` up to `end`. `row` has the other axes of the pixels.
  using RowBody = std::function<void(const Point& row, DimExpr begin, DimExpr end)>;
  // Computes one panel of the rows that `forRows` loops over.
  void emit(DimExpr panel, const std::function<void(const RowBody&)>& forRows);

 private:
  // Where the blocks of one shape are in scratch memory, counted in blocks.
  struct PackedBlocks : BlockShape {
    int64_t mostRows, firstTaps = 0, firstInput = 0, inputsInRow = 0;
  };
  // Those that one row of outputs uses: `count` rows of them, from this row of the window on.
  struct BlockRows : PackedBlocks {
    DimExpr firstRow, count;
  };
  struct Segment {
    Point row;
    DimExpr begin, pixels;
    std::span<const BlockRows> blocks;
  };

  void planScratch(const Caches& caches);
  DimExpr inputsFor(const BlockShape& shape, DimExpr pixels) const;
  Dims tapsOfRow(DimExpr row) const;
  DimExpr windowStart(const Point& row, size_t axis) const;
  std::vector<BlockRows> blocksFor(TapRange rows);
  loop::Address weightsAt(DimExpr row, DimExpr tap, DimExpr channel);
  loop::Address tapsAt(const PackedBlocks& blocks, DimExpr row, DimExpr phase);
  loop::Address inputAt(const PackedBlocks& blocks, DimExpr row, DimExpr column);
  void withChannelsOf(DimExpr panel, const std::function<void(int64_t)>& body);
  void forStripsOf(DimExpr panel, const std::function<void(DimExpr panel, const Strip&)>& body);

  void packTaps(DimExpr panel, TapRange used, std::span<const BlockRows> blocks);
  void sumSkippedRows(DimExpr panel, TapRange used);
  void packInput(const BlockRows& rows, const Segment& segment, DimExpr first, int64_t channels);

  void emitRow(DimExpr panel, const Point& row, DimExpr begin, DimExpr end,
               std::span<const BlockRows> blocks);
  void emitTiles(const Segment& segment, DimExpr panel, const Strip& strip);
  void storeTile(const Point& channels, DimExpr first, DimExpr end,
                 std::span<const loop::Ref> sums);
  void addBlocks(const BlockRows& rows, DimExpr firstPixel, const Strip& strip,
                 const Accumulators& sums);
  loop::Ref multiplyAdd(loop::Ref sums, loop::Ref input, loop::Ref taps);

  loop::Builder& builder_;
  VectorUnit unit_;
  Contraction contraction_;
  const WindowAxis& across_;
  std::optional<int> bias_;
  BodyEmitter epilogue_;
  LaneProduct product_;
  int64_t channels_;
  int64_t blockElements_;  // for all of a panel's channels
  int64_t tilePixels_, segmentPixels_ = 0;
  Interleaver interleaver_;
  int64_t windowRows_;
  bool skipsRows_;
  std::vector<PackedBlocks> packed_;
  // In scratch memory. The first holds what the skipped rows add to each sum, if that is not 0.
  std::optional<loop::Address> skipped_;
  loop::Address taps_, inputs_;
};

}  // namespace pirc::cpu
