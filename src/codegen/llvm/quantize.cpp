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

// Four registers of int32s to one of bytes. The packs work within 16-byte chunks, whose order is
// mended just once.
Value* packedOnX86(IrBuilder& ir, Value* words, DType to) {
  const int lanes = lanesIn(words) / 4, chunks = lanes / 4;
  const bool is512 = lanes == 16;
  const auto halves = [&](int first) {
    return ir.CreateIntrinsic(
        is512 ? Intrinsic::x86_avx512_packssdw_512 : Intrinsic::x86_avx2_packssdw, {},
        {partOf(ir, words, first, lanes), partOf(ir, words, first + lanes, lanes)});
  };
  const Intrinsic::ID toSigned =
      is512 ? Intrinsic::x86_avx512_packsswb_512 : Intrinsic::x86_avx2_packsswb;
  const Intrinsic::ID toUnsigned =
      is512 ? Intrinsic::x86_avx512_packuswb_512 : Intrinsic::x86_avx2_packuswb;
  Value* bytes =
      ir.CreateIntrinsic(isSigned(to) ? toSigned : toUnsigned, {}, {halves(0), halves(2 * lanes)});
  Value* groups = ir.CreateBitCast(bytes, llvm::FixedVectorType::get(ir.getInt32Ty(), lanes));
  return ir.CreateBitCast(ir.CreateShuffleVector(groups, llvm::createInterleaveMask(4, chunks)),
                          bytes->getType());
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
  if (set.features.has(Feature::Avx2) && lanesIn(value) == set.vectorUnit().bytes) {
    return packedOnX86(ir, value, to);
  }
  // Only AVX-512 saturates to a quarter of the width at once.
  if (!set.features.has(Feature::Avx512)) value = saturated(ir, value, INT16_MIN, INT16_MAX, 16);
  return saturated(ir, value, lowest, highest, 8);
}

}  // namespace pirc::lowering
