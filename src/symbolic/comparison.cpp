#include "symbolic/comparison.h"

#include <algorithm>

#include "symbolic/sign.h"

namespace pirc::symbolic {
namespace {

using enum Condition::Kind;

bool isInequality(const Condition& condition) {
  return condition.kind == LessEqual || condition.kind == GreaterEqual;
}

Polynomial withoutPositiveFactors(Polynomial margin) {
  const DimExpr common = margin.commonMonomial();
  for (const DimExpr atom : factorsOf(common)) {
    if (atom.range().min >= 1) margin = margin.dividedBy({1, atom});
  }
  return margin;
}

Condition forEach(std::span<const DimExpr> exprs, Condition::Kind kind, DimExpr bound) {
  std::vector<Condition> parts;
  for (const DimExpr expr : exprs) parts.push_back({kind, expr, bound, {}});
  return allOf(std::move(parts));
}

std::optional<Condition> peelAtLeast(DimExpr expr, DimExpr bound) {
  const auto operands = expr.operands();
  const auto isNatural = [](DimExpr factor) { return factor.range().min >= 0; };
  if (expr.kind() == Kind::FloorDiv && operands[1].constant()) {
    return atLeast(operands[0], bound * operands[1]);
  }
  if (expr.kind() == Kind::Min ||
      (expr.kind() == Kind::Mul && bound == 1 && std::ranges::all_of(operands, isNatural))) {
    return forEach(operands, GreaterEqual, bound);
  }
  return std::nullopt;
}

std::optional<Condition> peelAtMost(DimExpr expr, DimExpr bound) {
  const auto operands = expr.operands();
  if (expr.kind() == Kind::FloorDiv && operands[1].constant()) {
    return atMost(operands[0], (bound + 1) * operands[1] - 1);
  }
  if (expr.kind() == Kind::Max) return forEach(operands, LessEqual, bound);
  return std::nullopt;
}

// Whether `known >= 0` gives `goal >= gap`.
bool bounds(const Polynomial& known, const Polynomial& goal, int gap) {
  return provesAtMost(gap, (goal - known).expr());
}

}  // namespace

Polynomial marginOf(const Condition& comparison) {
  const Polynomial left = comparison.left;
  const Polynomial right = comparison.right;
  Polynomial margin =
      withoutPositiveFactors(comparison.kind == LessEqual ? right - left : left - right);
  if (margin.withoutConstant().terms().empty()) return margin;
  if (isInequality(comparison)) return margin.asLeastMargin();
  const int sign = margin.terms()[0].coefficient < 0 ? -1 : 1;
  return margin.dividedBy({checked(sign * margin.content()), 1});
}

std::optional<Condition> peel(const Condition& comparison) {
  if (!comparison.isComparison()) return std::nullopt;
  const Polynomial margin = marginOf(comparison);
  const Polynomial varying = margin.withoutConstant();
  if (varying.terms().size() != 1) return std::nullopt;
  const auto [coefficient, expr] = varying.terms()[0];
  if (isUnit(expr) || magnitude(coefficient) != 1) return std::nullopt;
  // A bound this large cannot be scaled by a divisor safely.
  const Wide value = -Wide{coefficient} * margin.constantTerm();
  const Wide divisor =
      expr.kind() == Kind::FloorDiv ? expr.operands()[1].constant().value_or(1) : 1;
  if (!fits((magnitude(value) + 2) * divisor)) return std::nullopt;
  const DimExpr bound = checked(value);

  if (isInequality(comparison)) {
    return coefficient > 0 ? peelAtLeast(expr, bound) : peelAtMost(expr, bound);
  }
  if (comparison.kind == NotEqual && expr.kind() == Kind::Mul && bound == 0) {
    return forEach(expr.operands(), NotEqual, 0);
  }
  return std::nullopt;
}

bool mentions(const Condition& condition, DimExpr part) {
  return contains(condition.left, part) || contains(condition.right, part) ||
         std::ranges::any_of(condition.parts,
                             [&](const Condition& each) { return mentions(each, part); });
}

bool implies(const Condition& known, const Condition& goal) {
  const Polynomial have = marginOf(known);
  const Polynomial want = marginOf(goal);
  if (known.kind == NotEqual) return goal.kind == NotEqual && have == want;
  if (goal.kind == Equal) return known.kind == Equal && have == want;
  const auto reaches = [&](const Polynomial& margin, int gap) {
    return bounds(have, margin, gap) ||
           (known.kind == Equal && bounds(Polynomial() - have, margin, gap));
  };
  if (goal.kind == NotEqual) return reaches(want, 1) || reaches(Polynomial() - want, 1);
  return reaches(want, 0);
}

}  // namespace pirc::symbolic
