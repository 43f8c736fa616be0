// The square patches that cover the result of a Winograd convolution, numbered row by row.
#pragma once

#include "codegen/body/contraction.h"
#include "codegen/cpu/loop/builder.h"

namespace pirc::cpu {

// A patch's corner is its first output pixel: an image, a row and a column.
class PatchGrid {
 public:
  // `patch` is the number of pixels along a side.
  PatchGrid(loop::Builder& builder, const Contraction& contraction, int64_t patch);

  DimExpr count() const { return product(extents_); }
  Dims cornerOf(DimExpr patch);
  // Gives each patch's number, counted from `first`, and its corner.
  void forPatches(DimExpr first, DimExpr count,
                  const std::function<void(DimExpr, const Dims&)>& body);

  // Of a pixel among those that a patch reads, in a slice of the contraction.
  DimExpr inputOffset(const Contraction& slice, const Dims& corner, DimExpr row,
                      DimExpr column) const;
  // Points at each pixel in a column of those, or at `padding` if it is outside the input.
  loop::Refs inputColumn(const Contraction& slice, const Dims& corner, DimExpr column,
                         loop::Ref padding);

 private:
  loop::Builder& builder_;
  int64_t patch_;
  Dims extents_;
};

}  // namespace pirc::cpu
