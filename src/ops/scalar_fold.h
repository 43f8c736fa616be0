// The scalar ops at compile time.
#pragma once

#include <optional>
#include <span>

#include "ops/scalar_op.h"
#include "support/literal.h"
#include "symbolic/dim_expr.h"

namespace pirc {

// Element by element, over operands of one shape.
Literal evaluateElementwise(ScalarOp op, DType result, std::span<const Literal> operands);

// On integers that do not overflow; nothing if a DimExpr cannot express the result.
std::optional<DimExpr> applySymbolically(ScalarOp op, DType result, std::span<const DimExpr> args);

}  // namespace pirc
