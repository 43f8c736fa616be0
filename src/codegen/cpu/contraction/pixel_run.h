// A contraction's tiles follow one another along a run of pixels. The run is the innermost pixel
// axes, flattened into one; loops over the other pixel axes go around it.
#pragma once

#include "codegen/body/contraction.h"
#include "codegen/cpu/chain_stage.h"

namespace pirc::cpu {

struct PixelRun {
  // It merges the axes of `body` and `contraction` that are contiguous in memory. The run of a
  // chain's stage stays within one image.
  PixelRun(Contraction& contraction, ScalarBody& body, bool isInChain, bool mustBeRow = false);

  std::vector<Axis> outerAxes, axes;
  DimExpr length;
  // Whether each pixel of a tile needs a pointer of its own.
  bool isScattered;

  bool isRow() const { return axes.size() == 1; }
  // `indices` starts with one for each outer axis.
  Point outerPoint(const Dims& indices) const;
  // `count` neighbouring pixels of the run.
  std::vector<Point> pixelsFrom(loop::Builder& builder, const Point& outer, DimExpr first,
                                int count) const;

  // In a chain, the run is a whole image or one row. So a band covers a part of one or of several.
  struct Part {
    Point outer;
    DimExpr begin, end;
    DimExpr pixelsBefore;  // in the band
  };
  void forPartsOf(loop::Builder& builder, const Band& band,
                  const std::function<void(const Part&)>& body) const;
  // The first pixel of the band that follows.
  Point pixelAfter(const Band& band) const;

 private:
  bool isImage() const { return outerAxes.size() == 1; }
  void chooseAxes(Contraction& contraction, ScalarBody& body, bool isInChain, bool mustBeRow);
  bool hasFixedPixelStride(const Contraction& contraction) const;
  void stepOn(loop::Builder& builder, Dims& position) const;
};

}  // namespace pirc::cpu
