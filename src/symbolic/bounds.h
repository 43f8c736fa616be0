// The range and congruence of a node, from those of its operands. Internal to this library.
//
// Both speak only of points where the node is defined, so a divisor is taken not to be 0.
#pragma once

#include "symbolic/dim_expr.h"
#include "symbolic/integer.h"

namespace pirc::symbolic {

Range addRanges(Range a, Range b);
Range multiplyRanges(Range a, Range b);
Range rangeOf(DimExpr::Kind kind, std::span<const DimExpr> operands);

// With the remainder in [0, modulus). Says nothing if the numbers leave int64.
Congruence normalCongruence(Wide modulus, Wide remainder);
Congruence congruenceOf(DimExpr::Kind kind, std::span<const DimExpr> operands);

// Moves each bound inwards to the nearest value that has the congruence.
Range tighten(Range range, Congruence congruence);
// The largest number known to divide every value; 0 for the constant 0.
Wide alignmentOf(DimExpr expr);
// False if the range or the congruence excludes `value`.
bool mayEqual(DimExpr expr, int64_t value);

}  // namespace pirc::symbolic
