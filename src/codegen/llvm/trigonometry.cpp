// The periodic functions, and the inverses of the trigonometric ones.
#include <numbers>

#include "codegen/llvm/float_functions.h"

namespace pirc::lowering {
namespace {

using llvm::Value;
using std::numbers::pi;

// Up to here, the rounding of x / pi leaves the rest within 0.1 of its ideal interval. The
// polynomials are fitted that far.
constexpr double kLargestAngle = 0x1p20;

// a * b + c, without rounding the product.
Real exactMulAdd(Real a, Real b, Real c, bool hasFma) {
  return hasFma ? mulAdd(a, b, c) : mulAdd(a.widened(), b.widened(), c.widened()).narrowed();
}

// x - count * pi * unit, where the unit is a power of two. Three floats hold 72 bits of pi.
Real withoutPeriods(Real x, Real count, double unit, bool hasFma) {
  Value* rest = x.value;
  for (const double part : {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49}) {
    rest = exactMulAdd(count, constantLike(x, -part * unit), x.with(rest), hasFma).value;
  }
  return x.with(rest);
}

// It has the parity of a number that kRounder was added to as its sign bit, and no other bit.
Value* parityOf(Real shifted) { return shifted.ir.CreateShl(shifted.bits(), 31); }
Value* signOf(Real x) { return x.ir.CreateAnd(x.bits(), uint64_t{1} << 31); }
Real flipped(Real x, Value* sign) { return x.withBits(x.ir.CreateXor(x.bits(), sign)); }

Real sineOfRest(Real rest) {
  return oddSeries(rest, {2.58681052e-06, -0.000198010297, 0.00833295099, -0.166666552});
}

// From 0 to 1.
Real atanOfFraction(Real x) {
  return oddSeries(x, {0.00292035984, -0.0163665209, 0.0432094261, -0.0755199343, 0.106658928,
                       -0.142110243, 0.199937686, -0.333331525});
}

// Below 1/2 this is the arcsine of the size. From there on it is half of the arccosine.
Real foldedAsin(Real size) {
  const Real folded = select(isLess(size, 0.5), size, sqrt(mulAdd(size, -0.5, 0.5)));
  return oddSeries(folded, {0.042157013, 0.0241855029, 0.0454690196, 0.0749531016, 0.166667521});
}

}  // namespace

Real asin(Real x) {
  const Real size = abs(x), angle = foldedAsin(size);
  return copySign(select(isLess(size, 0.5), angle, mulAdd(angle, -2, pi / 2)), x);
}

Real acos(Real x) {
  const Real size = abs(x), angle = foldedAsin(size);
  const Real nearEnds = select(isLess(x, 0), mulAdd(angle, -2, pi), angle + angle);
  return select(isLess(size, 0.5), pi / 2 - copySign(angle, x), nearEnds);
}

Real atan(Real x) {
  const Real size = abs(x);
  Value* isSteep = isMore(size, 1);
  const Real angle = atanOfFraction(select(isSteep, 1 / size, size));
  return copySign(select(isSteep, pi / 2 - angle, angle), x);
}

Real atan2(Real y, Real x) {
  const Real rise = abs(y), run = abs(x);
  Value* isSteep = isMore(rise, run);
  // Two zeros count as flat, and two infinities as a diagonal.
  const Real ofEquals = select(isEqual(run, 0), 0, constantLike(x, 1));
  const Real slope =
      select(isEqual(rise, run), ofEquals, select(isSteep, run, rise) / select(isSteep, rise, run));
  const Real flat = atanOfFraction(slope);
  const Real angle = select(isSteep, pi / 2 - flat, flat);
  return copySign(select(hasSignBit(x), pi - angle, angle), y);
}

Periodic sin(Real x, bool hasFma) {
  const Real size = abs(x), shifted = mulAdd(size, 1 / pi, kRounder);
  const Real sine = sineOfRest(withoutPeriods(size, shifted - kRounder, 1, hasFma));
  return {flipped(sine, x.ir.CreateXor(parityOf(shifted), signOf(x))), isMore(size, kLargestAngle)};
}

// cos x = sin(x + pi / 2)
Periodic cos(Real x, bool hasFma) {
  const Real size = abs(x), shifted = mulAdd(size, 1 / pi, 0.5) + kRounder;
  const Real sine = sineOfRest(withoutPeriods(size, shifted - kRounder - 0.5, 1, hasFma));
  return {flipped(sine, parityOf(shifted)), isMore(size, kLargestAngle)};
}

Periodic tan(Real x, bool hasFma) {
  const Real size = abs(x), shifted = mulAdd(size, 2 / pi, kRounder);
  const Real tangent = oddSeries(withoutPeriods(size, shifted - kRounder, 0.5, hasFma),
                                 {0.00618536118, -0.00399435312, 0.014433614, 0.0197279882,
                                  0.0543977283, 0.133293107, 0.333334595});
  const Real ofSize = select(x.ir.CreateIsNeg(parityOf(shifted)), -1 / tangent, tangent);
  return {flipped(ofSize, signOf(x)), isMore(size, kLargestAngle)};
}

// Every step is exact, unless the divisor is so small that a rest could be subnormal.
Periodic fmod(Real x, Real y, bool hasFma) {
  IrBuilder& ir = x.ir;
  const Real size = abs(x), period = abs(y), quotient = size / period;
  const Real nearest = exactMulAdd(kRounder - (quotient + kRounder), period, size, hasFma);
  const Real rest = select(isLess(nearest, 0), nearest + period, nearest);
  Value* isTiny = ir.CreateAnd(isLess(period, 0x1p-100), isMore(period, 0));
  return {copySign(select(isLess(size, period), size, rest), x),
          ir.CreateOr(isMore(quotient, 0x1p21), isTiny)};
}

}  // namespace pirc::lowering
