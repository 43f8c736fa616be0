#include "codegen/llvm/arithmetic.h"

#include <cmath>

#include "support/error.h"

namespace pirc::lowering {
namespace {

using llvm::CmpInst;
using llvm::ConstantFP;
using llvm::ConstantInt;
using llvm::Value;

Value* compare(IrBuilder& ir, ScalarOp op, DType dtype, Value* a, Value* b) {
  const auto choose = [&](auto floats, auto signedIntegers, auto unsignedIntegers) {
    if (isFloat(dtype)) return ir.CreateCmp(floats, a, b);
    return ir.CreateCmp(isSigned(dtype) ? signedIntegers : unsignedIntegers, a, b);
  };
  switch (op) {
    case ScalarOp::Equal: return choose(CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, CmpInst::ICMP_EQ);
    case ScalarOp::NotEqual: return choose(CmpInst::FCMP_UNE, CmpInst::ICMP_NE, CmpInst::ICMP_NE);
    case ScalarOp::Less: return choose(CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, CmpInst::ICMP_ULT);
    default: return choose(CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, CmpInst::ICMP_ULE);
  }
}

// The two divisors that can trap, 0 and -1, multiply instead.
Value* divideIntegers(IrBuilder& ir, DType dtype, Value* a, Value* b, bool floors) {
  const auto number = [&](int64_t value) { return ConstantInt::getSigned(a->getType(), value); };
  Value* traps = ir.CreateICmpEQ(b, number(0));
  if (isSigned(dtype)) traps = ir.CreateOr(traps, ir.CreateICmpEQ(b, number(-1)));
  Value* divisor = ir.CreateSelect(traps, number(1), b);
  Value* quotient = isSigned(dtype) ? ir.CreateSDiv(a, divisor) : ir.CreateUDiv(a, divisor);
  if (floors && isSigned(dtype)) {
    Value* inexact = ir.CreateICmpNE(ir.CreateMul(quotient, divisor), a);
    Value* negative = ir.CreateICmpSLT(ir.CreateXor(a, divisor), number(0));
    quotient = ir.CreateSub(quotient, ir.CreateZExt(ir.CreateAnd(inexact, negative), a->getType()));
  }
  return ir.CreateSelect(traps, ir.CreateMul(a, b), quotient);
}

Value* shift(IrBuilder& ir, ScalarOp op, DType dtype, Value* a, Value* count) {
  Value* most = ConstantInt::get(a->getType(), 8 * sizeOf(dtype) - 1);
  Value* within = ir.CreateICmpULE(count, most);
  count = ir.CreateSelect(within, count, most);
  if (op == ScalarOp::ShiftRight && isSigned(dtype)) return ir.CreateAShr(a, count);
  Value* shifted = op == ScalarOp::ShiftLeft ? ir.CreateShl(a, count) : ir.CreateLShr(a, count);
  return ir.CreateSelect(within, shifted, ConstantInt::get(a->getType(), 0));
}

// By integer arithmetic, since few CPUs have instructions for it. No step meets a subnormal
// float32, which kernels take for 0.
class HalfConversion {
 public:
  HalfConversion(IrBuilder& ir, const Value* like)
      : ir_(ir),
        words_(like->getType()->getWithNewType(ir.getInt32Ty())),
        floats_(like->getType()->getWithNewType(ir.getFloatTy())) {}

  Value* widen(Value* stored, DType dtype) {
    Value* bits = ir_.CreateZExt(stored, words_);
    if (dtype == DType::BFloat16) return ir_.CreateBitCast(ir_.CreateShl(bits, 16), floats_);
    Value* size = ir_.CreateAnd(bits, 0x7fff);
    Value* special = ir_.CreateICmpSGE(size, word(kHalfInfinity));
    Value* normal = ir_.CreateAdd(ir_.CreateShl(size, kDroppedBits),
                                  ir_.CreateSelect(special, word(2 * kRebias), word(kRebias)));
    Value* small = ir_.CreateFMul(ir_.CreateSIToFP(size, floats_), real(0x1p-24));
    Value* result = ir_.CreateSelect(ir_.CreateICmpSLT(size, word(0x400)), bitsOf(small), normal);
    Value* sign = ir_.CreateShl(ir_.CreateAnd(bits, 0x8000), 16);
    return ir_.CreateBitCast(ir_.CreateOr(result, sign), floats_);
  }

  Value* narrow(Value* value, DType dtype) {
    llvm::Type* halves = words_->getWithNewBitWidth(16);
    Value* isNan = ir_.CreateFCmpUNO(value, value);
    if (dtype == DType::BFloat16) {
      Value* quiet = ir_.CreateOr(bitsOf(value), kQuietBit);
      Value* result = ir_.CreateSelect(isNan, quiet, plusHalfUnit(bitsOf(value), 16));
      return ir_.CreateTrunc(ir_.CreateLShr(result, 16), halves);
    }
    Value* size = ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value);
    Value* rebiased = ir_.CreateSub(bitsOf(size), word(kRebias));
    Value* result = ir_.CreateLShr(plusHalfUnit(rebiased, kDroppedBits), kDroppedBits);
    result = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, result, word(kHalfInfinity));
    // The last place of 0.5 is the step between subnormal halves.
    Value* small = ir_.CreateSub(bitsOf(ir_.CreateFAdd(size, real(0.5))), bitsOf(real(0.5)));
    result = ir_.CreateSelect(ir_.CreateFCmpOLT(size, real(0x1p-14)), small, result);
    result = ir_.CreateSelect(isNan, word(0x7fff), result);
    Value* sign = ir_.CreateAnd(ir_.CreateLShr(bitsOf(value), 16), 0x8000);
    return ir_.CreateTrunc(ir_.CreateOr(result, sign), halves);
  }

 private:
  static constexpr int kDroppedBits = 13;
  static constexpr int kHalfInfinity = 0x7c00;
  static constexpr int kQuietBit = 1 << 22;
  static constexpr int kRebias = (127 - 15) << 23;

  Value* word(int value) const { return ConstantInt::get(words_, value); }
  Value* real(double value) const { return ConstantFP::get(floats_, value); }
  Value* bitsOf(Value* x) { return ir_.CreateBitCast(x, words_); }

  // Dropping `count` bits then rounds to nearest, and a tie to even.
  Value* plusHalfUnit(Value* bits, int count) {
    Value* odd = ir_.CreateAnd(ir_.CreateLShr(bits, count), 1);
    Value* half = ir_.CreateAdd(odd, word((1 << (count - 1)) - 1));
    return ir_.CreateAdd(bits, half);
  }

  IrBuilder& ir_;
  llvm::Type* words_;
  llvm::Type* floats_;
};

Value* applyToFloats(IrBuilder& ir, ScalarOp op, llvm::ArrayRef<Value*> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  switch (op) {
    case ScalarOp::Add: return ir.CreateFAdd(a, b);
    case ScalarOp::Sub: return ir.CreateFSub(a, b);
    case ScalarOp::Mul: return ir.CreateFMul(a, b);
    case ScalarOp::Div: return ir.CreateFDiv(a, b);
    case ScalarOp::MulAdd:
      return ir.CreateIntrinsic(llvm::Intrinsic::fmuladd, {a->getType()}, operands);
    case ScalarOp::Abs: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, a);
    case ScalarOp::Sqrt: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, a);
    case ScalarOp::Floor: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::floor, a);
    case ScalarOp::RoundEven: return ir.CreateUnaryIntrinsic(llvm::Intrinsic::rint, a);
    default: bug("not an instruction on floats");
  }
}

Value* applyToIntegers(IrBuilder& ir, ScalarOp op, DType dtype, llvm::ArrayRef<Value*> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  switch (op) {
    case ScalarOp::Add: return ir.CreateAdd(a, b);
    case ScalarOp::Sub: return ir.CreateSub(a, b);
    case ScalarOp::Mul: return ir.CreateMul(a, b);
    case ScalarOp::MulAdd: return ir.CreateAdd(ir.CreateMul(a, operands[1]), b);
    case ScalarOp::Div:
    case ScalarOp::FloorDiv: return divideIntegers(ir, dtype, a, b, op == ScalarOp::FloorDiv);
    case ScalarOp::And: return ir.CreateAnd(a, b);
    case ScalarOp::Or: return ir.CreateOr(a, b);
    case ScalarOp::Xor: return ir.CreateXor(a, b);
    case ScalarOp::ShiftLeft:
    case ScalarOp::ShiftRight: return shift(ir, op, dtype, a, b);
    case ScalarOp::Abs:
      return isSigned(dtype) ? ir.CreateBinaryIntrinsic(llvm::Intrinsic::abs, a, ir.getFalse()) : a;
    default: bug("not an op on integers");
  }
}

// As x86 does it, on every target. Integers narrower than 32 bits go by way of int32.
Value* truncateFloat(IrBuilder& ir, Value* value, llvm::Type* to) {
  const unsigned bits = std::max(to->getScalarSizeInBits(), 32U);
  llvm::Type* wide = to->getWithNewBitWidth(bits);
  Value* limit = ConstantFP::get(value->getType(), std::ldexp(1.0, static_cast<int>(bits) - 1));
  Value* fits = ir.CreateFCmpOLT(ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value), limit);
  Value* lowest = ConstantInt::get(wide, llvm::APInt::getSignedMinValue(bits));
  return ir.CreateTrunc(ir.CreateSelect(fits, ir.CreateFPToSI(value, wide), lowest), to);
}

llvm::Type* elementType(llvm::LLVMContext& context, DType dtype) {
  invariant(isComputable(dtype), "a kernel computes in a type that is only named");
  if (dtype == DType::Float32 || isHalf(dtype)) return llvm::Type::getFloatTy(context);
  if (dtype == DType::Float64) return llvm::Type::getDoubleTy(context);
  return llvm::Type::getIntNTy(context, dtype == DType::Bool ? 1 : 8 * sizeOf(dtype));
}

}  // namespace

llvm::Type* typeFor(llvm::LLVMContext& context, DType dtype, int lanes) {
  llvm::Type* element = elementType(context, dtype);
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

Value* apply(IrBuilder& ir, ScalarOp op, DType dtype, llvm::ArrayRef<Value*> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  if (op == ScalarOp::Select) return ir.CreateSelect(a, operands[1], b);
  if (op == ScalarOp::Max || op == ScalarOp::Min) {
    Value* takesB = op == ScalarOp::Max ? compare(ir, ScalarOp::Less, dtype, a, b)
                                        : compare(ir, ScalarOp::Less, dtype, b, a);
    Value* result = ir.CreateSelect(takesB, b, a);
    // Otherwise LLVM turns x * min(y, 1) into three instructions, with a mask.
    return isFloat(dtype) ? ir.CreateArithmeticFence(result, result->getType()) : result;
  }
  if (infoOf(op).givesBool) return compare(ir, op, dtype, a, b);
  return isFloat(dtype) ? applyToFloats(ir, op, operands)
                        : applyToIntegers(ir, op, dtype, operands);
}

Value* convert(IrBuilder& ir, Value* value, DType from, DType to) {
  if (to == DType::Bool) {
    Value* zero = llvm::Constant::getNullValue(value->getType());
    return compare(ir, ScalarOp::NotEqual, from, value, zero);
  }
  if (isHalf(to)) {
    return fromStored(ir, toStored(ir, convert(ir, value, from, DType::Float32), to), to);
  }
  llvm::Type* type = value->getType()->getWithNewType(elementType(ir.getContext(), to));
  if (isFloat(from)) {
    return isFloat(to) ? ir.CreateFPCast(value, type) : truncateFloat(ir, value, type);
  }
  if (!isFloat(to)) return ir.CreateIntCast(value, type, isSigned(from));
  return isSigned(from) ? ir.CreateSIToFP(value, type) : ir.CreateUIToFP(value, type);
}

DType storedAs(DType dtype) {
  if (dtype == DType::Bool) return DType::UInt8;
  return isHalf(dtype) ? DType::Int16 : dtype;
}

Value* toStored(IrBuilder& ir, Value* value, DType dtype) {
  if (dtype == DType::Bool) return convert(ir, value, dtype, storedAs(dtype));
  return isHalf(dtype) ? HalfConversion(ir, value).narrow(value, dtype) : value;
}

Value* fromStored(IrBuilder& ir, Value* stored, DType dtype) {
  if (dtype == DType::Bool) return convert(ir, stored, storedAs(dtype), dtype);
  return isHalf(dtype) ? HalfConversion(ir, stored).widen(stored, dtype) : stored;
}

}  // namespace pirc::lowering
