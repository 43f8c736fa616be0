// exp, log, tanh and erf. In float32 they are inline vector code without branches or tables, good
// to a few units in the last place, and right for NaN and infinity. The polynomials are minimax
// fits, written from the highest degree down. Other functions, and float64, call the C library.
#include <llvm/IR/Module.h>

#include <limits>

#include "codegen/llvm/arithmetic.h"
#include "support/error.h"

namespace pirc::lowering {
namespace {

using llvm::Value;

class FloatMath {
 public:
  FloatMath(IrBuilder& ir, llvm::Type* type)
      : ir_(ir), floats_(type), integers_(type->getWithNewType(ir.getInt32Ty())) {}

  // x = n ln 2 + r. The scale is 2^(n - 1), so that the largest n still has an exponent, and the
  // smallest gives 0.
  Value* exp(Value* x) {
    constexpr double kRounder = 12582912;  // 1.5 * 2^23: adding it leaves n in the low bits
    x = op(ScalarOp::Min, {op(ScalarOp::Max, {x, real(-87.4)}), real(89)});
    Value* shifted = mulAdd(x, real(1.4426950408889634), real(kRounder));
    Value* n = ir_.CreateFSub(shifted, real(kRounder));
    Value* r = mulAdd(n, real(2.12194440e-4), mulAdd(n, real(-0.693359375), x));
    Value* twice =
        polynomial(r, {0.01658045874, 0.0837967768, 0.333352804, 0.999982894, 1.999999404, 2});
    Value* scale = ir_.CreateShl(ir_.CreateAdd(bitsOf(shifted), integer(126)), kMantissaBits);
    return ir_.CreateFMul(twice, ir_.CreateBitCast(scale, floats_));
  }

  // x = 2^e (1 + f), with 1 + f between the square roots of 1/2 and 2.
  Value* log(Value* x) {
    constexpr int kRootOfHalf = 0x3f3504f3;
    Value* e = ir_.CreateAShr(ir_.CreateSub(bitsOf(x), integer(kRootOfHalf)), kMantissaBits);
    Value* mantissa = ir_.CreateSub(bitsOf(x), ir_.CreateShl(e, kMantissaBits));
    Value* f = ir_.CreateFSub(ir_.CreateBitCast(mantissa, floats_), real(1));
    Value* curve = polynomial(f, {0.087348409, -0.143075213, 0.149179742, -0.165705085, 0.199620724,
                                  -0.250017554, 0.333339512, -0.499999911});
    Value* result = mulAdd(ir_.CreateSIToFP(e, floats_), real(0.6931471805599453),
                           mulAdd(ir_.CreateFMul(f, f), curve, f));
    result = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, real(0)), real(-kInfinity), result);
    result =
        ir_.CreateSelect(ir_.CreateFCmpOLT(x, real(0)), llvm::ConstantFP::getNaN(floats_), result);
    return ir_.CreateSelect(ir_.CreateFCmpOLT(x, real(kInfinity)), result, x);
  }

  Value* tanh(Value* x) {
    Value* square = ir_.CreateFMul(x, x);
    Value* curve =
        polynomial(square, {-0.00571704516, 0.020650588, -0.0537434965, 0.133314908, -0.333332837});
    Value* size = op(ScalarOp::Abs, {x});
    Value* gap = ir_.CreateFDiv(real(2), ir_.CreateFAdd(exp(ir_.CreateFAdd(size, size)), real(1)));
    return sigmoidal(x, 0.625, mulAdd(ir_.CreateFMul(x, square), curve, x), gap);
  }

  Value* erf(Value* x) {
    Value* slope = polynomial(ir_.CreateFMul(x, x), {-0.000563142239, 0.0049175513, -0.0267113112,
                                                     0.112801798, -0.37612325, 1.12837911});
    Value* size = op(ScalarOp::Min, {op(ScalarOp::Abs, {x}), real(4)});
    Value* logOfGap = polynomial(size, {-0.00110495882, 0.0144412769, -0.0876562819, -0.655880809,
                                        -1.11646616, -0.00293869851});
    return sigmoidal(x, 1, ir_.CreateFMul(x, slope), exp(logOfGap));
  }

 private:
  static constexpr int kMantissaBits = 23;
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  Value* real(double value) const { return llvm::ConstantFP::get(floats_, value); }
  Value* integer(int value) const { return llvm::ConstantInt::get(integers_, value); }
  Value* bitsOf(Value* x) { return ir_.CreateBitCast(x, integers_); }
  Value* op(ScalarOp which, llvm::ArrayRef<Value*> operands) {
    return apply(ir_, which, DType::Float32, operands);
  }
  Value* mulAdd(Value* a, Value* b, Value* c) { return op(ScalarOp::MulAdd, {a, b, c}); }

  Value* polynomial(Value* x, llvm::ArrayRef<double> coefficients) {
    Value* sum = real(coefficients.front());
    for (const double next : coefficients.drop_front()) sum = mulAdd(sum, x, real(next));
    return sum;
  }

  // An odd function that is `nearZero` up to `limit`, and then `gap` short of 1.
  Value* sigmoidal(Value* x, double limit, Value* nearZero, Value* gap) {
    Value* isNear = ir_.CreateFCmpOLT(op(ScalarOp::Abs, {x}), real(limit));
    return ir_.CreateCopySign(ir_.CreateSelect(isNear, nearZero, ir_.CreateFSub(real(1), gap)), x);
  }

  IrBuilder& ir_;
  llvm::Type* floats_;
  llvm::Type* integers_;
};

Value* callLibrary(IrBuilder& ir, ScalarOp op, const std::vector<Value*>& operands) {
  llvm::Type* type = operands[0]->getType();
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  if (vector == nullptr) {
    const std::string name = fmt::format("{}{}", infoOf(op).name, type->isFloatTy() ? "f" : "");
    auto* signature = llvm::FunctionType::get(type, std::vector(operands.size(), type), false);
    llvm::Module& module = *ir.GetInsertBlock()->getModule();
    return ir.CreateCall(module.getOrInsertFunction(name, signature), operands);
  }
  Value* result = operands[0];
  for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
    std::vector<Value*> scalars = operands;
    for (Value*& scalar : scalars) scalar = ir.CreateExtractElement(scalar, lane);
    result = ir.CreateInsertElement(result, callLibrary(ir, op, scalars), lane);
  }
  return result;
}

}  // namespace

Value* transcendental(IrBuilder& ir, ScalarOp op, llvm::ArrayRef<Value*> operands) {
  Value* x = operands.front();
  if (x->getType()->getScalarType()->isDoubleTy()) return callLibrary(ir, op, operands);
  FloatMath math(ir, x->getType());
  switch (op) {
    case ScalarOp::Exp: return math.exp(x);
    case ScalarOp::Log: return math.log(x);
    case ScalarOp::Tanh: return math.tanh(x);
    case ScalarOp::Erf: return math.erf(x);
    default: return callLibrary(ir, op, operands);
  }
}

}  // namespace pirc::lowering
