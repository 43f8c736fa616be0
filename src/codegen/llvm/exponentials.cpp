// The exponential, the logarithm, and the functions that are made of them.
#include <numbers>

#include "codegen/llvm/float_functions.h"

namespace pirc::lowering {
namespace {

using llvm::Value;
using std::numbers::ln2;

// x = n ln 2 + rest
struct Exponent {
  Real rest;
  Real scale;  // 2^(n - halvings), or 0 if that is just below the smallest normal float
};

// The halvings let the largest n still have an exponent.
Exponent splitExponent(Real x, int halvings) {
  const double rounder = kRounder + 127 - halvings;
  const Real shifted = mulAdd(x, std::numbers::log2e, rounder);
  const Real n = shifted - rounder;
  return {mulAdd(n, 2.12194440e-4, mulAdd(n, -0.693359375, x)),
          x.withBits(x.ir.CreateShl(shifted.bits(), kMantissaBits))};
}

Real twiceExp(Real rest) {
  return polynomial(rest, {0.01658045874, 0.0837967768, 0.333352804, 0.999982894, 1.999999404, 2});
}

// Of a size. It is finite for a little longer than the exponential, as sinh and cosh are.
Real halfExp(Real size) {
  const auto [rest, scale] = splitExponent(atMost(size, 89.5), 2);
  return twiceExp(rest) * scale;
}

// x = 2^exponent * mantissa, where that is between the square roots of 1/2 and 2.
struct Mantissa {
  Real exponent, mantissa;
};

Mantissa splitMantissa(Real x) {
  constexpr int kRootOfHalf = 0x3f3504f3;
  IrBuilder& ir = x.ir;
  Value* bits = x.bits();
  Value* exponent = ir.CreateAShr(
      ir.CreateSub(bits, llvm::ConstantInt::get(bits->getType(), kRootOfHalf)), kMantissaBits);
  return {x.with(ir.CreateSIToFP(exponent, x.value->getType())),
          x.withBits(ir.CreateSub(bits, ir.CreateShl(exponent, kMantissaBits)))};
}

// Of a positive and finite number.
Real plainLog(Real x) {
  const auto [exponent, mantissa] = splitMantissa(x);
  const Real f = mantissa - 1;
  const Real curve = polynomial(f, {0.087348409, -0.143075213, 0.149179742, -0.165705085,
                                    0.199620724, -0.250017554, 0.333339512, -0.499999911});
  return mulAdd(exponent, ln2, mulAdd(f * f, curve, f));
}

// `plain` is the logarithm wherever x is positive and finite.
Real withSpecialLogs(Real x, Real plain) {
  const Real finite = select(isLess(x, 0), kNan, select(isEqual(x, 0), -kInfinity, plain));
  return select(x.ir.CreateFCmpUGE(x.value, constantLike(x, kInfinity).value), x, finite);
}

// From here on, asinh and acosh are log(2x), and their usual forms would soon overflow.
constexpr double kLargeArgument = 0x1p12;

Real inverseHyperbolic(Real size, Real growth) {
  Value* isLarge = isMore(size, kLargeArgument);
  return log1p(select(isLarge, size - 1, growth)) + select(isLarge, ln2, constantLike(size, 0));
}

// It works in float64, so that a power which float32 can hold comes out exactly.
Real powerOfSize(Real size, Real y) {
  IrBuilder& ir = size.ir;
  const auto [plainExponent, mantissa] = splitMantissa(size);
  const Real exponent = withSpecialLogs(size, plainExponent).widened();
  const Real s = (mantissa.widened() - 1) / (mantissa.widened() + 1);
  const Real slope = polynomial(s * s, {0.340743701242542, 0.411671961223674, 0.577083597985587,
                                        0.961796673273037, 2.88539008179013});
  const Real binary = atMost(atLeast(mulAdd(s, slope, exponent) * y.widened(), -200), 200);
  constexpr double kWideRounder = 0x1.8p52 + 1023;
  const Real shifted = binary + kWideRounder;
  const Real fraction = polynomial(
      binary - (shifted - kWideRounder),
      {1.51961554941472e-05, 0.000154667564336954, 0.00133339350608631, 0.00961803813162586,
       0.0555041036598394, 0.240226510665648, 0.693147180704535, 1});
  return (fraction * shifted.withBits(ir.CreateShl(shifted.bits(), 52))).narrowed();
}

// x p(x^2) / q(x^2), which takes far fewer instructions than the forms with an exponential. Beyond
// `limit` it grows with x, so the clamp gives exactly 1. A leading coefficient of 1 turns a
// multiply-add into an addition.
Real sigmoidal(Real x, double limit, llvm::ArrayRef<double> p, llvm::ArrayRef<double> q) {
  const Real square = atMost(x * x, limit * limit);
  const Real above = x * polynomial(square, p);
  return atMost(atLeast(above / polynomial(square, q), -1), 1);
}

}  // namespace

Real exp(Real x) {
  const auto [rest, scale] = splitExponent(atMost(atLeast(x, -87.4), 89), 1);
  return twiceExp(rest) * scale;
}

// Half of a tiny result could be subnormal.
Real expm1(Real x) {
  const auto [r, scale] = splitExponent(atMost(atLeast(x, -20), 89), 1);
  const Real curve =
      polynomial(r, {0.00138721941, 0.00836687349, 0.0416674279, 0.16666542, 0.49999997});
  const Real half = mulAdd(mulAdd(r * r, curve, r), scale, scale - 0.5);
  return select(isLess(abs(x), 0x1p-25), x, half + half);
}

Real log(Real x) { return withSpecialLogs(x, plainLog(x)); }

// The second term makes up for the rounding of the sum.
Real log1p(Real x) {
  const Real sum = x + 1;
  return withSpecialLogs(sum, copySign(plainLog(sum) + (x - (sum - 1)) / sum, x));
}

Real pow(Real x, Real y) {
  IrBuilder& ir = x.ir;
  const Real size = abs(x);
  Value* isOne = ir.CreateOr(isEqual(y, 0), isEqual(x, 1));
  isOne = ir.CreateOr(isOne, ir.CreateAnd(isEqual(size, 1), isEqual(abs(y), kInfinity)));
  // Every float from 2^24 on is even. A NaN counts as that too.
  const Real count = select(isLess(abs(y), 0x1p24), abs(y), constantLike(y, 0));
  Value* whole = ir.CreateFPToSI(count.value, y.typeOf(ir.getInt32Ty()));
  Value* isWhole = isEqual(count, y.with(ir.CreateSIToFP(whole, y.value->getType())));
  Value* sign = ir.CreateAnd(x.bits(), ir.CreateShl(whole, 31));
  const Real power = powerOfSize(size, y);
  const Real ofWhole = x.withBits(ir.CreateOr(power.bits(), sign));
  const Real ofFraction = select(ir.CreateAnd(isLess(x, 0), isLess(size, kInfinity)), kNan, power);
  return select(isOne, 1, select(isWhole, ofWhole, ofFraction));
}

Real erf(Real x) {
  return sigmoidal(x, 3.85,
                   {0.0544324431, 7.37572938, 94.8567913, 1354.95415, 4851.27701, 29133.1225},
                   {1, 29.5754535, 381.72706, 2920.83864, 12905.5068, 25818.5589});
}

Real sinh(Real x) {
  const Real size = abs(x), half = halfExp(size);
  const Real nearZero = oddSeries(size, {0.000203729389, 0.00833027344, 0.166667163});
  return copySign(select(isLess(size, 1), nearZero, half - 0.25 / half), x);
}

Real cosh(Real x) {
  const Real half = halfExp(abs(x));
  return half + 0.25 / half;
}

Real tanh(Real x) {
  return sigmoidal(x, 8.25, {0.0177143626, 25.8640003, 4253.95996, 160685.797, 1196339.62},
                   {1, 404.944763, 31230.6621, 559465.625, 1196339.62});
}

Real asinh(Real x) {
  const Real size = abs(x), square = x * x;
  return copySign(inverseHyperbolic(size, size + square / (sqrt(square + 1) + 1)), x);
}

Real acosh(Real x) {
  const Real excess = select(isLess(x, 1), kNan, x - 1);
  return inverseHyperbolic(x, excess + sqrt(excess * (x + 1)));
}

Real atanh(Real x) {
  const Real size = abs(x);
  return copySign(log1p((size + size) / (1 - size)) * 0.5, x);
}

}  // namespace pirc::lowering
