// Copies what some pixels of a contraction read into rows of scratch memory.
#pragma once

#include "codegen/cpu/gemm/gemm_plan.h"

namespace pirc::cpu {

// Some neighbouring pixels of the run, for one group of channels.
struct Chunk {
  Point outer;
  DimExpr group, first, pixels;
};

class RowPacker {
 public:
  RowPacker(Scheduling& scheduling, const GemmPlan& plan, const TileForm& form, loop::Ref rows);

  // The chunk's first pixel gets the row of the number `firstRow`.
  void pack(const Chunk& chunk, const Slice& slice, DimExpr firstRow);
  // Where a row starts. For a product of matrices two rows alternate, a depth at a time.
  loop::Address rowAt(DimExpr row) const;

 private:
  // Pixels from `begin` to `end` along the run's last axis, whose rows are `shift` further on.
  struct Line {
    Point point;
    DimExpr begin, end, shift;
  };
  void forLines(const Chunk& chunk, const std::function<void(const Line&)>& body);
  // Where one tap of a pixel reads, along each axis of the window. Taps count through all the axes.
  Dims positionsOf(const Point& pixel, DimExpr tap);
  loop::Address inputAt(const Point& pixel, const Dims& positions, DimExpr channel);
  void packTap(const Point& pixel, DimExpr tap, DimExpr channel, int64_t count, loop::Address to);
  int64_t neighbouringTaps() const;
  void packNeighbours(const Point& pixel, DimExpr firstTap, loop::Address to);
  loop::Ref converted(loop::Ref input);
  void copy(loop::Address from, loop::Address to, int64_t count);

  loop::Builder& builder_;
  const GemmPlan& plan_;
  const Contraction& contraction_;
  const Multiplier& multiplier_;
  loop::Ref rows_;
  // Of the input as it is loaded, and as it is stored.
  DType stored_, packed_;
  int lanes_;
};

}  // namespace pirc::cpu
