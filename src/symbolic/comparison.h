// Rewrites a comparison into equivalent forms that are easier to learn from. Internal to this
// library.
#pragma once

#include <optional>

#include "symbolic/condition.h"
#include "symbolic/polynomial.h"

namespace pirc::symbolic {

// What the comparison says is 0, is not 0, or is at least 0, with common factors that do not affect
// this taken out.
Polynomial marginOf(const Condition& comparison);

// An equivalent condition with one monotone operation undone, if there is one:
// `(H + 1) // 2 >= 3` is `H + 1 >= 6`, and `min(N, M) >= 1` is `N >= 1 and M >= 1`.
std::optional<Condition> peel(const Condition& comparison);

// Whether `part` occurs anywhere in the condition.
bool mentions(const Condition& condition, DimExpr part);

// Whether a comparison follows from another one and the ranges of their symbols.
bool implies(const Condition& known, const Condition& goal);

}  // namespace pirc::symbolic
