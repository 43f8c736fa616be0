// Convolutions in which each pixel of the result depends on that pixel of the input alone.
#pragma once

#include "ops/contractions.h"
#include "ops/prim.h"

namespace pirc {

// A `conv` or a `packed_conv`, without groups.
inline bool isPointwiseConv(const Operation& op) {
  if (!op.is(prim::kConv) && !op.is(prim::kPackedConv)) return false;
  const prim::ConvGeometry geometry = prim::ConvGeometry::of(op);
  for (size_t i = 0; i < geometry.sizes.size(); ++i) {
    // Both kinds of filter have two axes before the taps. Only the sizes in types are simplified,
    // and so can be compared.
    if (op.operand(1)->type.shape[i + 2] != 1 || geometry.strides[i] != 1 ||
        geometry.pads[i] != 0 ||
        op.result()->type.shape[i + 2] != op.operand(0)->type.shape[i + 2]) {
      return false;
    }
  }
  return geometry.groups == 1;
}

}  // namespace pirc
