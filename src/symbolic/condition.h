// Statements about DimExprs: comparisons, joined by `and` and `or`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symbolic/dim_expr.h"

namespace pirc {

// A plain tree. Building one simplifies nothing, so a check means just what it says.
struct Condition {
  enum class Kind { Equal, NotEqual, LessEqual, GreaterEqual, And, Or };
  Kind kind = Kind::And;
  DimExpr left, right;           // of a comparison
  std::vector<Condition> parts;  // of And (true if empty) and Or (false if empty)

  bool isComparison() const { return kind != Kind::And && kind != Kind::Or; }
  // Python syntax, such as `H <= 4 or H % 32 == 0`.
  std::string str() const;
  bool operator==(const Condition&) const = default;
};

Condition equal(DimExpr a, DimExpr b);
Condition notEqual(DimExpr a, DimExpr b);
Condition atMost(DimExpr a, DimExpr b);
Condition atLeast(DimExpr a, DimExpr b);
Condition allOf(std::vector<Condition> parts);
Condition anyOf(std::vector<Condition> parts);
// The opposite, with the negation pushed into the comparisons: `not a <= b` is `a >= b + 1`.
Condition negate(const Condition& condition);

// Each symbol once, in the order of DimExpr's `operator<`.
Dims symbolsOf(const Condition& condition);
// `and` and `or` stop at the first part that decides them.
bool evaluate(const Condition& condition, const SymbolValues& valueOf);
// The truth of a condition, where its symbols' own ranges and congruences settle it.
std::optional<bool> decide(const Condition& condition);

}  // namespace pirc
