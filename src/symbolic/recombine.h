// Joins the pieces of a split index. Internal to this library.
//
//   c * (x // c) + x % c        ->  x
//   c * ((x // c) % d) + x % c  ->  x % (c * d), for d >= 0
//
// Either may have a common cofactor and stand among other terms. Coefficients must match exactly,
// so a transposed index such as `6 * (x % 4) + x // 4` keeps its form and its tight range.
#pragma once

#include <optional>

#include "symbolic/polynomial.h"

namespace pirc::symbolic {

// Applies one of the rules, if any fits.
std::optional<Polynomial> recombineOnce(const Polynomial& sum);

}  // namespace pirc::symbolic
