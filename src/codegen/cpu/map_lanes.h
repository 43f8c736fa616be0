// How wide the vectors of a kernel without a contraction are.
#pragma once

#include "codegen/body/scalar_body.h"
#include "target/vector_unit.h"

namespace pirc::cpu {

// The lanes for vectors along `axis`. A result of narrow integers may get more than one of float32.
int lanesAlong(const ScalarBody& body, const Axis& axis, const VectorUnit& unit);

}  // namespace pirc::cpu
