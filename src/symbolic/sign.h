// Proves inequalities that ranges alone miss, such as `H // 2 <= H`. Internal to this library.
#pragma once

#include "symbolic/dim_expr.h"

namespace pirc::symbolic {

// False means only that no proof was found within a fixed number of steps.
bool provesAtMost(DimExpr a, DimExpr b);
bool provesLess(DimExpr a, DimExpr b);

}  // namespace pirc::symbolic
