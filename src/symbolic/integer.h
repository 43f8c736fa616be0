// Integer arithmetic with the rounding and overflow rules of DimExpr. Internal to this library.
#pragma once

#include <cstdint>
#include <limits>

#include "support/error.h"

namespace pirc::symbolic {

// Holds any sum or product of two int64 values.
__extension__ using Wide = __int128;

class DivisionByZero : public InputError {
 public:
  DivisionByZero() : InputError("a size is divided by zero") {}
};

inline bool fits(Wide value) {
  return value >= std::numeric_limits<int64_t>::min() &&
         value <= std::numeric_limits<int64_t>::max();
}

inline int64_t checked(Wide value) {
  if (!fits(value)) throw InputError("a size overflows 64 bits");
  return static_cast<int64_t>(value);
}

inline Wide floorQuotient(Wide a, Wide b) {
  if (b == 0) throw DivisionByZero();
  const Wide truncated = a / b;
  return truncated * b != a && (a < 0) != (b < 0) ? truncated - 1 : truncated;
}

inline Wide floorRemainder(Wide a, Wide b) { return a - b * floorQuotient(a, b); }

inline Wide magnitude(Wide value) { return value < 0 ? -value : value; }

// Never negative, and 0 only if both are.
inline Wide gcd(Wide a, Wide b) {
  while (b != 0) {
    const Wide rest = a % b;
    a = b;
    b = rest;
  }
  return magnitude(a);
}

}  // namespace pirc::symbolic
