#include "symbolic/bounds.h"

#include <algorithm>

namespace pirc::symbolic {
namespace {

using Kind = DimExpr::Kind;

// Just outside what a Range can state, so that a product with it is unbounded too, unless it is 0.
constexpr Wide kInfinity = Wide{1} << 63U;

Wide lowest(Range range) { return range.min; }
Wide highest(Range range) { return range.max == Range::kNoMax ? kInfinity : range.max; }

Range between(Wide low, Wide high) {
  return {fits(low) ? static_cast<int64_t>(low) : Range::kNoMin,
          fits(high) ? static_cast<int64_t>(high) : Range::kNoMax};
}

Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }
Range negated(Range range) { return multiplyRanges(range, {-1, -1}); }

Range quotientByPositive(Range dividend, Range divisor) {
  const Wide nearest = std::max<int64_t>(divisor.min, 1);
  const Wide farthest = std::max(highest(divisor), nearest);
  Range result;
  if (dividend.min != Range::kNoMin) {
    result.min = checked(floorQuotient(dividend.min, dividend.min < 0 ? nearest : farthest));
  }
  if (dividend.max != Range::kNoMax) {
    result.max = checked(floorQuotient(dividend.max, dividend.max < 0 ? farthest : nearest));
  }
  return result;
}

Range quotientRange(Range dividend, Range divisor) {
  if (divisor.min >= 0) return quotientByPositive(dividend, divisor);
  const Range byNegative = quotientByPositive(negated(dividend), negated(divisor));
  return divisor.max <= 0 ? byNegative : hull(byNegative, quotientByPositive(dividend, divisor));
}

Range remainderRange(Range dividend, Range divisor) {
  Range result{0, 0};
  if (divisor.min < 0) result.min = divisor.min == Range::kNoMin ? divisor.min : divisor.min + 1;
  if (divisor.max > 0) result.max = divisor.max == Range::kNoMax ? divisor.max : divisor.max - 1;
  if (dividend.min >= 0) result.max = std::min(result.max, dividend.max);
  return result;
}

Range combineRanges(Kind kind, Range a, Range b) {
  switch (kind) {
    case Kind::Add: return addRanges(a, b);
    case Kind::Mul: return multiplyRanges(a, b);
    case Kind::FloorDiv: return quotientRange(a, b);
    case Kind::Mod: return remainderRange(a, b);
    case Kind::Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Kind::Max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    default: return hull(a, b);
  }
}

Congruence combineCongruences(Kind kind, Congruence a, Congruence b) {
  const Wide modulusA = a.modulus;
  const Wide modulusB = b.modulus;
  const Wide restA = a.remainder;
  const Wide restB = b.remainder;
  switch (kind) {
    case Kind::Add: return normalCongruence(gcd(modulusA, modulusB), restA + restB);
    case Kind::Mul:
      return normalCongruence(gcd(modulusA * modulusB, gcd(modulusA * restB, modulusB * restA)),
                              restA * restB);
    case Kind::FloorDiv:
      if (modulusB != 0 || restB == 0 || modulusA % restB != 0) return {};
      return normalCongruence(magnitude(modulusA / restB), floorQuotient(restA, restB));
    case Kind::Mod: return normalCongruence(gcd(modulusA, gcd(modulusB, restB)), restA);
    default: return normalCongruence(gcd(gcd(modulusA, modulusB), restA - restB), restA);
  }
}

}  // namespace

Range addRanges(Range a, Range b) {
  Range sum = between(lowest(a) + lowest(b), highest(a) + highest(b));
  if (a.min == Range::kNoMin || b.min == Range::kNoMin) sum.min = Range::kNoMin;
  if (a.max == Range::kNoMax || b.max == Range::kNoMax) sum.max = Range::kNoMax;
  return sum;
}

Range multiplyRanges(Range a, Range b) {
  const auto [low, high] = std::minmax({lowest(a) * lowest(b), lowest(a) * highest(b),
                                        highest(a) * lowest(b), highest(a) * highest(b)});
  return between(low, high);
}

Range rangeOf(Kind kind, std::span<const DimExpr> operands) {
  Range range = operands[0].range();
  for (const DimExpr next : operands.subspan(1)) range = combineRanges(kind, range, next.range());
  return range;
}

Congruence normalCongruence(Wide modulus, Wide remainder) {
  if (modulus != 0) remainder = floorRemainder(remainder, modulus);
  if (!fits(modulus) || !fits(remainder)) return {};
  return {static_cast<int64_t>(modulus), static_cast<int64_t>(remainder)};
}

Congruence congruenceOf(Kind kind, std::span<const DimExpr> operands) {
  Congruence congruence = operands[0].congruence();
  for (const DimExpr next : operands.subspan(1)) {
    congruence = combineCongruences(kind, congruence, next.congruence());
  }
  return congruence;
}

Range tighten(Range range, Congruence congruence) {
  const auto [modulus, remainder] = congruence;
  if (modulus == 1) return range;
  if (modulus == 0) return {remainder, remainder};
  Wide low = range.min;
  Wide high = range.max;
  if (low != Range::kNoMin) low += floorRemainder(remainder - low, modulus);
  if (high != Range::kNoMax) high -= floorRemainder(high - remainder, modulus);
  return between(low, high);
}

Wide alignmentOf(DimExpr expr) {
  return gcd(expr.congruence().modulus, expr.congruence().remainder);
}

bool mayEqual(DimExpr expr, int64_t value) {
  if (value < expr.range().min || value > expr.range().max) return false;
  const auto [modulus, remainder] = expr.congruence();
  return modulus == 0 ? remainder == value : floorRemainder(value, modulus) == remainder;
}

}  // namespace pirc::symbolic
