// Indices are int64, which takes twice the registers, and which few CPUs can convert or compare
// well in vectors. Most of them fit int32, or matter only as far as they do.
#pragma once

#include "codegen/body/scalar_body.h"

namespace pirc::cpu {

// Computes comparisons, conversions and the indices of gathers in int32, where that gives the same.
void narrowIndices(ScalarBody& body);

}  // namespace pirc::cpu
