// What the detection ops share. A box is its left, top, right and bottom, along the last axis.
#pragma once

#include "ops/paddle/call.h"

namespace pirc::paddle {

// Each member has an x and a y along its last axis.
struct Boxes {
  Tensor low, high;
  // 1 where coordinates count pixels, so that a box includes its far edge; otherwise 0.
  double pixel;

  static Boxes of(Tensor boxes, double pixel);
  static Boxes around(Tensor centre, Tensor size, double pixel);
  Tensor size() const;
  Tensor centre() const;
  // With a last axis of 1. A box that is inside out has none.
  Tensor area() const;
  Tensor joined() const;

  // `deltas` moves the centre in units of the size, and then has the logarithm of the growth.
  Boxes movedBy(Tensor deltas, std::optional<double> mostGrowth = {}) const;
};

// int64[rows]: the image that each row of a list of boxes belongs to, from how many each image has.
Tensor imageOfEachBox(const Call& call, std::string_view counts, DimExpr rows);

}  // namespace pirc::paddle
