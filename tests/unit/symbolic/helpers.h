// What the tests of the symbolic library share.
#pragma once

#include <doctest/doctest.h>

#include <map>
#include <ostream>
#include <string>

#include "support/error.h"
#include "symbolic/parse.h"

namespace pirc {

inline std::ostream& operator<<(std::ostream& out, DimExpr expr) { return out << expr.str(); }

namespace symbolic_test {

// Finds symbols by name among those given.
inline SymbolResolver among(const Dims& symbols) {
  return [symbols](std::string_view name) {
    for (const DimExpr symbol : symbols) {
      if (symbol.name() == name) return symbol;
    }
    fail("no symbol is named {}", name);
  };
}

using Point = std::map<std::string, int64_t>;

inline SymbolValues at(const Point& point) {
  return [&point](DimExpr symbol) { return point.at(symbol.name()); };
}

}  // namespace symbolic_test
}  // namespace pirc
