// The inner loops of a depthwise convolution of 8-bit integers. From the outside in:
//
//   for each panel of up to 64 channels      its taps are packed into scratch memory
//     for each row
//       for each segment of the row          its input is packed too, with the padding
//         for each strip of 16 channels
//           for each tile of a few pixels    dot products, and the epilogue
//
// Packing interleaves the pixels of each block of tap_blocks.h.
#pragma once

#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/depthwise/interleave.h"
#include "codegen/cpu/depthwise/tap_blocks.h"
#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

class DepthwiseLoops {
 public:
  // Whether the kernel is such a convolution, with a window small enough to be unrolled and packed.
  static bool accepts(const Scheduling& scheduling);
  explicit DepthwiseLoops(Scheduling& scheduling);

  const Contraction& contraction() const { return contraction_; }
  int64_t panels() const;
  void packTaps(DimExpr panel);
  // Computes the columns from `begin` up to `end`. `row` has the other axes of the pixels.
  void emit(DimExpr panel, const Point& row, DimExpr begin, DimExpr end);

 private:
  // What a dot product takes: its depth, and the types to which the factors are widened first.
  struct Product {
    int64_t depth;
    DType left, right;
  };
  // Some rows of blocks, and where they start in scratch memory, counted in blocks.
  struct PackedRows : BlockRows {
    int64_t firstTaps, firstInput, inputsInRow;
  };
  struct Segment {
    Point row;
    DimExpr begin, pixels;
  };

  static Product productFor(const ContractionTypes& types, const VectorUnit& unit);
  void planScratch(const Caches& caches);
  DimExpr inputsFor(const BlockRows& rows, DimExpr pixels) const;
  Dims tapsOfRow(DimExpr row) const;
  loop::Address tapsAt(const PackedRows& rows, DimExpr row, int64_t phase);
  loop::Address inputAt(const PackedRows& rows, DimExpr row, DimExpr column);
  void withChannelsOf(DimExpr panel, const std::function<void(int64_t)>& body);

  void packInput(const PackedRows& rows, const Segment& segment, DimExpr first, int64_t channels);
  void emitTiles(const Segment& segment, DimExpr panel, const Strip& strip);
  void storeTile(const Point& channels, DimExpr first, DimExpr end,
                 std::span<const loop::Ref> sums);
  void addBlocks(const PackedRows& rows, DimExpr firstPixel, const Strip& strip,
                 const Accumulators& sums);
  loop::Ref multiplyAdd(loop::Ref sums, loop::Ref input, loop::Ref taps);

  loop::Builder& builder_;
  VectorUnit unit_;
  Contraction contraction_;
  const WindowAxis& across_;
  std::optional<int> bias_;
  BodyEmitter epilogue_;
  Product product_;
  int64_t channels_;
  int64_t blockElements_;  // for all of a panel's channels
  int64_t tilePixels_, segmentPixels_ = 0;
  Interleaver interleaver_;
  std::vector<PackedRows> rows_;
  loop::Address taps_, inputs_;
};

}  // namespace pirc::cpu
