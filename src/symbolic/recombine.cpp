#include "symbolic/recombine.h"

#include <algorithm>

namespace pirc::symbolic {
namespace {

bool isDivision(DimExpr atom) {
  return atom.kind() == Kind::Mod || (atom.kind() == Kind::FloorDiv && !isUnit(atom));
}

int countTermsWith(const Polynomial& sum, bool (&wanted)(DimExpr)) {
  return static_cast<int>(std::ranges::count_if(sum.terms(), [&](const Term& term) {
    return std::ranges::any_of(factorsOf(term.monomial), wanted);
  }));
}

bool isRemainder(DimExpr atom) { return atom.kind() == Kind::Mod; }

// Replaces `cofactor * pieces` by `cofactor * whole`, which has the same value, if `sum` holds all
// the divisions that this is meant to remove.
std::optional<Polynomial> join(const Polynomial& sum, const Polynomial& cofactor,
                               const Polynomial& pieces, const Polynomial& whole) {
  const Dims surviving = whole.atoms();
  const Polynomial removed = pieces.termsWhere([&](const Term& term) {
    return std::ranges::any_of(factorsOf(term.monomial), [&](DimExpr atom) {
      return isDivision(atom) && std::ranges::find(surviving, atom) == surviving.end();
    });
  });
  if (removed.terms().size() < 2) return std::nullopt;

  std::vector<Polynomial> candidates{cofactor};
  if (cofactor.terms().size() > 1) {
    candidates.insert(candidates.end(), cofactor.terms().begin(), cofactor.terms().end());
  }
  for (const Polynomial& candidate : candidates) {
    const Polynomial needed = candidate * removed;
    if (std::ranges::all_of(needed.terms(), [&](const Term& term) { return sum.has(term); })) {
      return sum + candidate * (whole - pieces);
    }
  }
  return std::nullopt;
}

std::optional<Polynomial> joinAtRemainder(const Polynomial& sum, DimExpr remainder,
                                          const Dims& atoms) {
  const DimExpr dividend = remainder.operands()[0];
  const DimExpr divisor = remainder.operands()[1];
  const DimExpr quotient = floorDiv(dividend, divisor);
  const Polynomial cofactor = sum.coefficientOf(remainder);
  const auto withUpperPart = [&](DimExpr upper) {
    return Polynomial(divisor) * Polynomial(upper) + Polynomial(remainder);
  };
  if (auto joined = join(sum, cofactor, withUpperPart(quotient), dividend)) return joined;

  for (const DimExpr other : atoms) {
    if (other == remainder || !isRemainder(other)) continue;
    const DimExpr count = other.operands()[1];
    // Only a true next digit is tried: building others would call this function on ever new sums.
    if (count.range().min < 0 || other.node().depth <= remainder.node().depth) continue;
    const DimExpr digit = mod(quotient, count);
    if (!contains(digit, other)) continue;
    if (auto joined = join(sum, cofactor, withUpperPart(digit), mod(dividend, divisor * count))) {
      return joined;
    }
  }
  return std::nullopt;
}

// Finds the pairs whose remainder has been simplified too far to lead back to the quotient.
std::optional<Polynomial> joinAtQuotient(const Polynomial& sum, DimExpr quotient) {
  const DimExpr dividend = quotient.operands()[0];
  const DimExpr divisor = quotient.operands()[1];
  const Polynomial cofactor = divide(sum.coefficientOf(quotient), divisor).quotient;
  if (cofactor.terms().empty()) return std::nullopt;
  const Polynomial pieces =
      Polynomial(divisor) * Polynomial(quotient) + Polynomial(mod(dividend, divisor));
  return join(sum, cofactor, pieces, dividend);
}

}  // namespace

std::optional<Polynomial> recombineOnce(const Polynomial& sum) {
  if (countTermsWith(sum, isRemainder) == 0 || countTermsWith(sum, isDivision) < 2) {
    return std::nullopt;
  }
  const Dims atoms = sum.atoms();
  for (const DimExpr atom : atoms) {
    if (!isDivision(atom)) continue;
    try {
      auto joined =
          isRemainder(atom) ? joinAtRemainder(sum, atom, atoms) : joinAtQuotient(sum, atom);
      if (joined) return joined;
    } catch (const InputError&) {
      continue;  // a pattern too large to build is not in the sum
    }
  }
  return std::nullopt;
}

}  // namespace pirc::symbolic
