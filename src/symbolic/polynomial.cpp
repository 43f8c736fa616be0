#include "symbolic/polynomial.h"

#include <algorithm>
#include <iterator>

#include "symbolic/bounds.h"
#include "symbolic/recombine.h"

namespace pirc::symbolic {
namespace {

// Graded lexicographic order, which multiplication preserves: long division relies on that.
bool comesBefore(const Term& a, const Term& b) {
  const auto left = factorsOf(a.monomial);
  const auto right = factorsOf(b.monomial);
  if (left.size() != right.size()) return left.size() > right.size();
  return std::lexicographical_compare(left.begin(), left.end(), right.begin(), right.end());
}

DimExpr monomialOf(Dims factors) {
  if (factors.empty()) return 1;
  return factors.size() == 1 ? factors[0] : makeNode(Kind::Mul, std::move(factors));
}

DimExpr multiplyMonomials(DimExpr a, DimExpr b) {
  const auto left = factorsOf(a);
  const auto right = factorsOf(b);
  if (left.empty()) return b;
  if (right.empty()) return a;
  Dims factors;
  std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(factors));
  return monomialOf(std::move(factors));
}

DimExpr nodeOf(const Term& term) {
  if (term.isConstant()) return term.coefficient;
  if (term.coefficient == 1) return term.monomial;
  Dims operands{term.coefficient};
  std::ranges::copy(factorsOf(term.monomial), std::back_inserter(operands));
  return makeNode(Kind::Mul, std::move(operands));
}

bool hasUnit(DimExpr atom) { return atom.kind() == Kind::Symbol && atom.congruence().modulus > 1; }

void appendInUnits(const Term& term, std::vector<Term>& terms) {
  const auto factors = factorsOf(term.monomial);
  if (std::ranges::none_of(factors, hasUnit)) {
    if (term.coefficient != 0) terms.push_back(term);
    return;
  }
  Polynomial expanded = term.coefficient;
  for (const DimExpr factor : factors) {
    const auto [modulus, remainder] = hasUnit(factor) ? factor.congruence() : Congruence{};
    expanded = expanded * (Polynomial(Term{modulus, atomOf(factor)}) + Polynomial(remainder));
  }
  std::ranges::copy(expanded.terms(), std::back_inserter(terms));
}

void appendInSymbols(const Term& term, std::vector<Term>& terms) {
  Dims units;
  std::ranges::copy_if(factorsOf(term.monomial), std::back_inserter(units), isUnit);
  if (units.empty()) {
    terms.push_back(term);
    return;
  }
  // The coefficient may not suffice for all. Loop indices, whose steps are small, go first.
  const auto modulusOf = [](DimExpr unit) { return *unit.operands()[1].constant(); };
  std::ranges::stable_sort(units, {}, modulusOf);
  Term rest = term;
  Polynomial symbols = 1;
  for (const DimExpr unit : units) {
    if (rest.coefficient % modulusOf(unit) != 0) continue;
    rest = {rest.coefficient / modulusOf(unit), *divideMonomial(rest.monomial, unit)};
    const DimExpr symbol = unit.operands()[0];
    symbols = symbols * (Polynomial(Term{1, symbol}) - Polynomial(symbol.congruence().remainder));
  }
  const Polynomial result = symbols * rest;
  std::ranges::copy(result.terms(), std::back_inserter(terms));
}

Polynomial addScaled(const Polynomial& a, const Polynomial& b, int sign) {
  std::vector<Term> terms = a.terms();
  for (const Term& term : b.terms()) {
    terms.push_back({checked(Wide{term.coefficient} * sign), term.monomial});
  }
  return Polynomial(std::move(terms));
}

}  // namespace

Term termOf(DimExpr expr) {
  if (const auto value = expr.constant()) return {*value, 1};
  if (const auto monomial = expr.node().monomial) {
    return {*expr.operands()[0].constant(), *monomial};
  }
  return {1, expr};
}

std::span<const DimExpr> factorsOf(const DimExpr& monomial) {
  const DimExpr::Node& node = monomial.node();
  if (node.kind == Kind::Constant || node.kind == Kind::Mul) return node.operands;
  return {&monomial, 1};
}

std::optional<DimExpr> divideMonomial(DimExpr monomial, DimExpr divisor) {
  if (monomial == divisor) return 1;
  const auto all = factorsOf(monomial);
  const auto removed = factorsOf(divisor);
  if (removed.empty()) return monomial;
  if (removed.size() >= all.size()) return std::nullopt;
  Dims rest;
  std::set_difference(all.begin(), all.end(), removed.begin(), removed.end(),
                      std::back_inserter(rest));
  if (rest.size() + removed.size() != all.size()) return std::nullopt;
  return monomialOf(std::move(rest));
}

DimExpr commonMonomial(DimExpr a, DimExpr b) {
  const auto left = factorsOf(a);
  const auto right = factorsOf(b);
  Dims common;
  std::set_intersection(left.begin(), left.end(), right.begin(), right.end(),
                        std::back_inserter(common));
  return monomialOf(std::move(common));
}

bool isUnit(DimExpr atom) {
  if (atom.kind() != Kind::FloorDiv) return false;
  const DimExpr dividend = atom.operands()[0];
  return hasUnit(dividend) && atom.operands()[1].constant() == dividend.congruence().modulus;
}

DimExpr atomOf(DimExpr symbol) {
  return hasUnit(symbol) ? makeNode(Kind::FloorDiv, {symbol, symbol.congruence().modulus}) : symbol;
}

Polynomial::Polynomial(Term term) {
  if (term.coefficient != 0) terms_.push_back(term);
}

Polynomial::Polynomial(DimExpr expr) {
  std::vector<Term> terms;
  if (expr.kind() == Kind::Add) {
    for (const DimExpr operand : expr.operands()) appendInUnits(termOf(operand), terms);
  } else {
    appendInUnits(termOf(expr), terms);
  }
  *this = Polynomial(std::move(terms));
}

Polynomial::Polynomial(std::vector<Term> terms) : terms_(std::move(terms)) {
  std::ranges::sort(terms_, comesBefore);
  size_t kept = 0;
  for (size_t next = 0; next < terms_.size();) {
    const DimExpr monomial = terms_[next].monomial;
    Wide sum = 0;
    while (next < terms_.size() && terms_[next].monomial == monomial) {
      sum += terms_[next++].coefficient;
    }
    if (sum != 0) terms_[kept++] = {checked(sum), monomial};
  }
  terms_.resize(kept);
}

DimExpr Polynomial::expr() const {
  if (const auto joined = recombineOnce(*this)) return joined->expr();
  std::vector<Term> terms;
  for (const Term& term : terms_) appendInSymbols(term, terms);
  const Polynomial inSymbols(std::move(terms));
  if (inSymbols.terms_.empty()) return 0;
  if (inSymbols.terms_.size() == 1) return nodeOf(inSymbols.terms_[0]);
  Dims operands;
  std::ranges::transform(inSymbols.terms_, std::back_inserter(operands), nodeOf);
  return makeNode(Kind::Add, std::move(operands));
}

int64_t Polynomial::constantTerm() const {
  return !terms_.empty() && terms_.back().isConstant() ? terms_.back().coefficient : 0;
}

Polynomial Polynomial::asLeastMargin() const {
  const Polynomial varying = withoutConstant();
  const Wide factor = varying.content();
  if (factor <= 1) return *this;
  return varying.dividedBy({checked(factor), 1}) + checked(floorQuotient(constantTerm(), factor));
}

Polynomial Polynomial::withoutConstant() const {
  return termsWhere([](const Term& term) { return !term.isConstant(); });
}

Dims Polynomial::atoms() const {
  Dims atoms;
  for (const Term& term : terms_) {
    for (const DimExpr factor : factorsOf(term.monomial)) {
      if (std::ranges::find(atoms, factor) == atoms.end()) atoms.push_back(factor);
    }
  }
  return atoms;
}

Wide Polynomial::content() const {
  Wide content = 0;
  for (const Term& term : terms_) content = gcd(content, term.coefficient);
  return content;
}

DimExpr Polynomial::commonMonomial() const {
  DimExpr common = terms_.empty() ? DimExpr(1) : terms_[0].monomial;
  for (const Term& term : terms_) common = symbolic::commonMonomial(common, term.monomial);
  return common;
}

Range Polynomial::range() const {
  Range range{0, 0};
  for (const auto& [coefficient, monomial] : terms_) {
    range = addRanges(range, multiplyRanges({coefficient, coefficient}, monomial.range()));
  }
  return range;
}

bool Polynomial::has(const Term& term) const {
  return std::ranges::find(terms_, term) != terms_.end();
}

Polynomial Polynomial::coefficientOf(DimExpr monomial) const {
  Polynomial coefficient;
  for (const Term& term : terms_) {
    if (const auto rest = divideMonomial(term.monomial, monomial)) {
      coefficient.terms_.push_back({term.coefficient, *rest});
    }
  }
  return coefficient;
}

Polynomial Polynomial::dividedBy(const Term& divisor) const {
  Polynomial quotient = coefficientOf(divisor.monomial);
  for (Term& term : quotient.terms_) {
    term.coefficient = checked(Wide{term.coefficient} / divisor.coefficient);
  }
  return quotient;
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) { return addScaled(a, b, 1); }
Polynomial operator-(const Polynomial& a, const Polynomial& b) { return addScaled(a, b, -1); }

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  if (std::ssize(a.terms()) * std::ssize(b.terms()) > kMaxExpressionSize) {
    fail("a size expression is too large: a product has more than {} terms", kMaxExpressionSize);
  }
  std::vector<Term> terms;
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      terms.push_back({checked(Wide{left.coefficient} * right.coefficient),
                       multiplyMonomials(left.monomial, right.monomial)});
    }
  }
  return Polynomial(std::move(terms));
}

LongDivision divide(const Polynomial& dividend, const Polynomial& divisor) {
  if (divisor.terms().empty()) throw DivisionByZero();
  const Term& leading = divisor.terms()[0];
  const auto isMultiple = [&](const Term& term) {
    return Wide{term.coefficient} % leading.coefficient == 0 &&
           divideMonomial(term.monomial, leading.monomial);
  };
  LongDivision result{{}, dividend};
  try {
    while (true) {
      const auto next = std::ranges::find_if(result.remainder.terms(), isMultiple);
      if (next == result.remainder.terms().end()) return result;
      const Polynomial step = Polynomial(*next).dividedBy(leading);
      result = {result.quotient + step, result.remainder - step * divisor};
      if (std::ssize(result.quotient.terms()) > kMaxExpressionSize / 16) return {{}, dividend};
    }
  } catch (const InputError&) {
    // An inexact division can swell its coefficients, which is no fault of the operands.
    return {{}, dividend};
  }
}

}  // namespace pirc::symbolic
