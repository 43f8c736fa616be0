// The working form of a DimExpr: a sum of products of atoms. Internal to this library.
//
// An atom is a symbol, a division, a remainder, a min, a max or a broadcast. A symbol that has a
// congruence, such as H with H % 32 == 0, is written here as 32 times its *unit*, the atom
// `H // 32`. Exact fractions of it are then plain multiples, so `2 * (H // 32)` and `H // 16` are
// one polynomial. `expr()` turns whole multiples of a unit back into the symbol.
#pragma once

#include <optional>
#include <vector>

#include "symbolic/integer.h"
#include "symbolic/node.h"

namespace pirc::symbolic {

struct Term {
  int64_t coefficient = 0;
  DimExpr monomial = 1;  // 1, an atom, or a product of atoms
  bool operator==(const Term&) const = default;

  bool isConstant() const { return monomial.kind() == Kind::Constant; }
};

// Of an expression that is not a sum.
Term termOf(DimExpr expr);
// The atoms of a monomial, in order. The result may refer to the argument.
std::span<const DimExpr> factorsOf(const DimExpr& monomial);
std::optional<DimExpr> divideMonomial(DimExpr monomial, DimExpr divisor);
bool isUnit(DimExpr atom);
// The atom that stands for `symbol` in a polynomial: its unit, or itself.
DimExpr atomOf(DimExpr symbol);

class Polynomial {
 public:
  Polynomial() = default;
  Polynomial(DimExpr expr);
  Polynomial(int64_t value) : Polynomial(Term{value, 1}) {}
  Polynomial(Term term);
  // In any order; like terms are merged.
  explicit Polynomial(std::vector<Term> terms);

  // In normal form.
  DimExpr expr() const;

  // Highest degree first, so the constant is last. No coefficient is 0.
  const std::vector<Term>& terms() const { return terms_; }
  int64_t constantTerm() const;
  Polynomial withoutConstant() const;
  // Each atom once, in the order of first use.
  Dims atoms() const;
  // The greatest common divisor of the coefficients; 0 if there are none.
  Wide content() const;
  // Not negative exactly where this is not: over the integers, `g * x + k >= 0` is `x + k // g >=
  // 0`.
  Polynomial asLeastMargin() const;
  // The atoms that every term has.
  DimExpr commonMonomial() const;
  Range range() const;
  bool has(const Term& term) const;
  // The `c` of `c * monomial + rest`, where no term of `rest` is a multiple of the monomial.
  Polynomial coefficientOf(DimExpr monomial) const;
  // `divisor` must divide every term.
  Polynomial dividedBy(const Term& divisor) const;

  template <typename Predicate>
  Polynomial termsWhere(const Predicate& keep) const {
    Polynomial kept;
    for (const Term& term : terms_) {
      if (keep(term)) kept.terms_.push_back(term);
    }
    return kept;
  }

  bool operator==(const Polynomial&) const = default;

 private:
  std::vector<Term> terms_;
};

Polynomial operator+(const Polynomial& a, const Polynomial& b);
Polynomial operator-(const Polynomial& a, const Polynomial& b);
Polynomial operator*(const Polynomial& a, const Polynomial& b);
DimExpr commonMonomial(DimExpr a, DimExpr b);

// `dividend == quotient * divisor + remainder`, by long division.
struct LongDivision {
  Polynomial quotient;
  Polynomial remainder;
};
LongDivision divide(const Polynomial& dividend, const Polynomial& divisor);

}  // namespace pirc::symbolic
