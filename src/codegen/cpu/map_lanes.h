// How wide the vectors of a kernel without a contraction are, and the blocks that make its tasks.
#pragma once

#include "codegen/body/scalar_body.h"
#include "codegen/cpu/loop/builder.h"
#include "target/vector_unit.h"

namespace pirc::cpu {

// The lanes for vectors along `axis`. A result of narrow integers may get more than one of float32.
int lanesAlong(const ScalarBody& body, const Axis& axis, const VectorUnit& unit);

struct AxisBlock {
  DimExpr begin, end;
};

// The `number`th block of `size` values. The last may be shorter.
AxisBlock blockOf(loop::Builder& builder, DimExpr extent, int64_t size, DimExpr number);

}  // namespace pirc::cpu
