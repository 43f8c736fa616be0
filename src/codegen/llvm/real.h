// Floats in LLVM IR, scalars or vectors, with operators, so that a formula reads as one.
#pragma once

#include <limits>

#include "codegen/llvm/arithmetic.h"

namespace pirc::lowering {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr int kMantissaBits = 23;
// Adding this to a float32 below 2^22 rounds it, and leaves the integer in the low bits.
inline constexpr double kRounder = 0x1.8p23;

struct Real {
  IrBuilder& ir;
  llvm::Value* value;

  Real with(llvm::Value* other) const { return {ir, other}; }
  llvm::Type* typeOf(llvm::Type* element) const {
    return value->getType()->getWithNewType(element);
  }
  Real widened() const { return with(ir.CreateFPExt(value, typeOf(ir.getDoubleTy()))); }
  Real narrowed() const { return with(ir.CreateFPTrunc(value, typeOf(ir.getFloatTy()))); }

  llvm::Value* bits() const {
    return ir.CreateBitCast(value, typeOf(ir.getIntNTy(value->getType()->getScalarSizeInBits())));
  }
  Real withBits(llvm::Value* bits) const { return with(ir.CreateBitCast(bits, value->getType())); }
};

// An operand, which may be a number. It then takes the type of the Real that it meets.
class RealOperand {
 public:
  RealOperand(Real real) : value_(real.value) {}
  RealOperand(double number) : number_(number) {}
  llvm::Value* like(Real other) const {
    return value_ != nullptr ? value_ : llvm::ConstantFP::get(other.value->getType(), number_);
  }

 private:
  llvm::Value* value_ = nullptr;
  double number_ = 0;
};

inline Real constantLike(Real x, double number) { return x.with(RealOperand(number).like(x)); }

inline Real operator+(Real a, RealOperand b) { return a.with(a.ir.CreateFAdd(a.value, b.like(a))); }
inline Real operator-(Real a, RealOperand b) { return a.with(a.ir.CreateFSub(a.value, b.like(a))); }
inline Real operator*(Real a, RealOperand b) { return a.with(a.ir.CreateFMul(a.value, b.like(a))); }
inline Real operator/(Real a, RealOperand b) { return a.with(a.ir.CreateFDiv(a.value, b.like(a))); }
inline Real operator-(double a, Real b) { return constantLike(b, a) - b; }
inline Real operator/(double a, Real b) { return constantLike(b, a) / b; }
inline Real operator-(Real a) { return a.with(a.ir.CreateFNeg(a.value)); }

// These are false for a NaN.
inline llvm::Value* isLess(Real a, RealOperand b) { return a.ir.CreateFCmpOLT(a.value, b.like(a)); }
inline llvm::Value* isMore(Real a, RealOperand b) { return a.ir.CreateFCmpOGT(a.value, b.like(a)); }
inline llvm::Value* isEqual(Real a, RealOperand b) {
  return a.ir.CreateFCmpOEQ(a.value, b.like(a));
}
inline llvm::Value* hasSignBit(Real x) { return x.ir.CreateIsNeg(x.bits()); }

inline Real select(llvm::Value* condition, RealOperand a, Real b) {
  return b.with(b.ir.CreateSelect(condition, a.like(b), b.value));
}

// These keep a NaN in `x`.
inline Real atMost(Real x, RealOperand limit) {
  return x.with(apply(x.ir, ScalarOp::Min, DType::Float32, {x.value, limit.like(x)}));
}
inline Real atLeast(Real x, RealOperand limit) {
  return x.with(apply(x.ir, ScalarOp::Max, DType::Float32, {x.value, limit.like(x)}));
}

inline Real abs(Real x) {
  return x.with(x.ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x.value));
}
inline Real sqrt(Real x) {
  return x.with(x.ir.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x.value));
}
inline Real copySign(Real size, Real sign) {
  return size.with(size.ir.CreateCopySign(size.value, sign.value));
}

// Fused where the CPU can.
inline Real mulAdd(Real a, RealOperand b, RealOperand c) {
  return a.with(apply(a.ir, ScalarOp::MulAdd, DType::Float32, {a.value, b.like(a), c.like(a)}));
}

// The coefficients go from the highest degree down.
inline Real polynomial(Real x, llvm::ArrayRef<double> coefficients) {
  llvm::Value* sum = constantLike(x, coefficients.front()).value;
  for (const double next : coefficients.drop_front()) sum = mulAdd(x.with(sum), x, next).value;
  return x.with(sum);
}

// x + x^3 p(x^2)
inline Real oddSeries(Real x, llvm::ArrayRef<double> coefficients) {
  const Real square = x * x;
  return mulAdd(x, square * polynomial(square, coefficients), x);
}

}  // namespace pirc::lowering
