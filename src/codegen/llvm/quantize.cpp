#include "codegen/llvm/quantize.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "codegen/llvm/vectors.h"

namespace pirc::lowering {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

// To the nearest int32, in the default rounding mode. Out of range, x86 gives the lowest. Arm
// saturates, and makes 0 of a NaN.
Value* nearestIntegers(IrBuilder& ir, const InstructionSet& set, Value* floats) {
  const auto part = [&](int first, int lanes) -> Value* {
    Value* x = partOf(ir, floats, first, lanes);
    llvm::Type* words = x->getType()->getWithNewType(ir.getInt32Ty());
    if (set.features.has(Feature::Neon)) {
      return ir.CreateIntrinsic(words, Intrinsic::aarch64_neon_fcvtns, {x});
    }
    if (lanes == 4) return ir.CreateIntrinsic(words, Intrinsic::x86_sse2_cvtps2dq, {x});
    if (lanes == 8) return ir.CreateIntrinsic(words, Intrinsic::x86_avx_cvt_ps2dq_256, {x});
    constexpr int kCurrentMode = 4;
    return ir.CreateIntrinsic(
        words, Intrinsic::x86_avx512_mask_cvtps2dq_512,
        {x, llvm::PoisonValue::get(words), ir.getInt16(0xffff), ir.getInt32(kCurrentMode)});
  };
  return byParts(ir, lanesIn(floats), 4, set.vectorUnit().bytes / 4, part);
}

Value* saturated(IrBuilder& ir, Value* value, int64_t lowest, int64_t highest, unsigned bits) {
  llvm::Type* type = value->getType();
  value =
      ir.CreateBinaryIntrinsic(Intrinsic::smax, value, llvm::ConstantInt::getSigned(type, lowest));
  value =
      ir.CreateBinaryIntrinsic(Intrinsic::smin, value, llvm::ConstantInt::getSigned(type, highest));
  return ir.CreateTrunc(value, type->getWithNewBitWidth(bits));
}

}  // namespace

Value* quantize(IrBuilder& ir, const InstructionSet& set, Value* value, DType to) {
  const auto [lowest, highest] = levelsOf(to);
  const auto real = [&](int level) { return llvm::ConstantFP::get(value->getType(), level); };
  if (!set.features.has(Feature::Neon)) {
    value = apply(ir, ScalarOp::Min, DType::Float32, {value, real(highest)});
  } else if (lowest != 0) {
    value = apply(ir, ScalarOp::Max, DType::Float32, {real(lowest), value});
  }
  value = nearestIntegers(ir, set, value);
  // Only AVX-512 saturates to a quarter of the width at once.
  if (!set.features.has(Feature::Avx512)) value = saturated(ir, value, INT16_MIN, INT16_MAX, 16);
  return saturated(ir, value, lowest, highest, 8);
}

}  // namespace pirc::lowering
