#pragma once

#include "ops/builder.h"
#include "target/packed_layout.h"

namespace pirc {

Tensor rowMajor(Tensor x);

// Whether the op gathers from a matrix along this axis alone, and by the same index all the way
// across.
bool gathersWholeSlices(const Operation& op, int64_t axis);
// Those of such a gather, as a vector, and clamped as the gather clamps them.
Tensor clampedIndices(const Operation& gather, Builder& builder);
// Gathers by a vector from panels, which lie along the first axis and have their columns along
// `laneAxis`. The result has the gathered columns along its first axis, and one lane. In place of
// the vector, indices of the panels' rank may name several lanes.
Tensor gatherColumns(Tensor panels, Tensor columns, int64_t laneAxis);

// From panels without an interleave, [..., rows, columns], to those of `layout`, in row-major
// order.
Tensor interleaveRows(Tensor panels, const PackedLayout& layout);

}  // namespace pirc
