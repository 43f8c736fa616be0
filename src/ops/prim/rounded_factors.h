// A `packed_matmul` or `packed_conv` of float32 by bfloat16 may have `rounds_left = true`. Each
// element of the left factor is then either taken as it is, or first rounded to the nearest
// bfloat16, whichever is faster on the CPU that runs it. All elements are treated alike.
#pragma once

#include "ops/contractions.h"

namespace pirc::prim {

bool roundsLeft(const Operation& op);

// The same packed contraction with that attribute, and with `right`, which is packed in `layout`.
Tensor withRoundedFactors(const Operation& contraction, Tensor right, const PackedLayout& layout);

}  // namespace pirc::prim
