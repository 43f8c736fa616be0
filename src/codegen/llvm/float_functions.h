// Functions of the C library in float32, as vector code without branches or tables. They are good
// to a few units in the last place, and have C's special values. The polynomials are minimax fits.
#pragma once

#include "codegen/llvm/real.h"

namespace pirc::lowering {

// ---- In exponentials.cpp

Real exp(Real x);
Real expm1(Real x);
Real log(Real x);
Real log1p(Real x);
Real pow(Real x, Real y);
Real erf(Real x);
Real sinh(Real x);
Real cosh(Real x);
Real tanh(Real x);
Real asinh(Real x);
Real acosh(Real x);
Real atanh(Real x);

// ---- In trigonometry.cpp

Real asin(Real x);
Real acos(Real x);
Real atan(Real x);
Real atan2(Real y, Real x);

// The functions below take off a whole number of periods, which they can do for up to about a
// million of them.
struct Periodic {
  Real value;
  llvm::Value* isOutOfRange;  // the lanes in which the value is wrong
};

Periodic sin(Real x, bool hasFma);
Periodic cos(Real x, bool hasFma);
Periodic tan(Real x, bool hasFma);
Periodic fmod(Real x, Real y, bool hasFma);

}  // namespace pirc::lowering
