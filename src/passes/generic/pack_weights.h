#pragma once

#include "ops/builder.h"
#include "target/packed_layout.h"

namespace pirc {

// From panels without an interleave, [..., rows, columns], to those of `layout`, in row-major
// order.
Tensor interleaveRows(Tensor panels, const PackedLayout& layout);

}  // namespace pirc
