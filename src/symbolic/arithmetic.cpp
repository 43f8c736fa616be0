// Sums and products of DimExprs, and the walks that rebuild or evaluate one.
#include <algorithm>

#include "symbolic/polynomial.h"

namespace pirc {

using namespace symbolic;

namespace {

DimExpr sum(std::span<const DimExpr> operands) {
  std::vector<Term> terms;
  for (const DimExpr operand : operands) {
    const Polynomial part = operand;
    terms.insert(terms.end(), part.terms().begin(), part.terms().end());
  }
  return Polynomial(std::move(terms)).expr();
}

DimExpr substituteShared(DimExpr expr, const Substitution& symbols, Substitution& done) {
  if (std::ranges::none_of(expr.symbols(), [&](DimExpr each) { return symbols.contains(each); })) {
    return expr;
  }
  if (expr.kind() == Kind::Symbol) return symbols.at(expr);
  if (const auto known = done.find(expr); known != done.end()) return known->second;
  Dims operands;
  for (const DimExpr operand : expr.operands()) {
    operands.push_back(substituteShared(operand, symbols, done));
  }
  return done[expr] = build(expr.kind(), operands);
}

Wide apply(Kind kind, Wide a, Wide b) {
  switch (kind) {
    case Kind::Add: return a + b;
    case Kind::Mul: return checked(a * b);
    case Kind::FloorDiv: return floorQuotient(a, b);
    case Kind::Mod: return floorRemainder(a, b);
    case Kind::Min: return std::min(a, b);
    case Kind::Max: return std::max(a, b);
    default: return a == 1 ? b : a;
  }
}

}  // namespace

DimExpr symbolic::build(Kind kind, std::span<const DimExpr> operands) {
  switch (kind) {
    case Kind::Add: return sum(operands);
    case Kind::Mul: return product(operands);
    case Kind::FloorDiv: return floorDiv(operands[0], operands[1]);
    case Kind::Mod: return mod(operands[0], operands[1]);
    default: return choose(kind, operands);
  }
}

DimExpr operator+(DimExpr a, DimExpr b) {
  if (a == 0) return b;
  if (b == 0) return a;
  if (a.constant() && b.constant()) return checked(Wide{*a.constant()} + *b.constant());
  return (Polynomial(a) + Polynomial(b)).expr();
}

DimExpr operator-(DimExpr a, DimExpr b) {
  if (a == b) return 0;
  if (b == 0) return a;
  if (a.constant() && b.constant()) return checked(Wide{*a.constant()} - *b.constant());
  return (Polynomial(a) - Polynomial(b)).expr();
}

DimExpr operator-(DimExpr a) { return 0 - a; }

DimExpr operator*(DimExpr a, DimExpr b) {
  if (a == 1) return b;
  if (b == 1) return a;
  if (a.constant() && b.constant()) return checked(Wide{*a.constant()} * *b.constant());
  return (Polynomial(a) * Polynomial(b)).expr();
}

DimExpr product(std::span<const DimExpr> factors) {
  if (std::ranges::find(factors, DimExpr(0)) != factors.end()) return 0;
  Polynomial result = 1;
  for (const DimExpr factor : factors) result = result * Polynomial(factor);
  return result.expr();
}

std::optional<DimExpr> exactDiv(DimExpr a, DimExpr b) {
  if (b == 0) return std::nullopt;
  const auto [quotient, remainder] = divide(a, b);
  if (!remainder.terms().empty()) return std::nullopt;
  return quotient.expr();
}

DimExpr substitute(DimExpr expr, const Substitution& symbols) {
  Substitution done;
  return substituteShared(expr, symbols, done);
}

int64_t evaluate(DimExpr expr, const SymbolValues& valueOf) {
  if (const auto value = expr.constant()) return *value;
  if (expr.kind() == Kind::Symbol) return valueOf(expr);
  Wide value = evaluate(expr.operands()[0], valueOf);
  for (const DimExpr next : expr.operands().subspan(1)) {
    value = apply(expr.kind(), value, evaluate(next, valueOf));
  }
  return checked(value);
}

std::optional<LinearForm> linearIn(DimExpr expr, DimExpr symbol) {
  if (!expr.dependsOn(symbol)) return LinearForm{0, expr};
  const Polynomial whole = expr;
  const auto [coefficient, remainder] =
      divide(whole.coefficientOf(atomOf(symbol)), symbol.congruence().modulus);
  if (!remainder.terms().empty()) return std::nullopt;
  const LinearForm form{coefficient.expr(), (whole - coefficient * Polynomial(symbol)).expr()};
  if (form.coefficient.dependsOn(symbol) || form.rest.dependsOn(symbol)) return std::nullopt;
  return form;
}

}  // namespace pirc
