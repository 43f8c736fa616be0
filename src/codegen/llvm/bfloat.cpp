#include "codegen/llvm/bfloat.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "codegen/llvm/vectors.h"

namespace pirc::lowering {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

Value* callForBits(IrBuilder& ir, Intrinsic::ID id, llvm::ArrayRef<Value*> operands) {
  Value* result = ir.CreateIntrinsic(id, {}, operands);
  return ir.CreateBitCast(result, result->getType()->getWithNewType(ir.getInt16Ty()));
}

Value* roundOnX86(IrBuilder& ir, Value* floats) {
  return byParts(ir, lanesIn(floats), 8, 32, [&](int first, int lanes) {
    if (lanes == 32) {
      return callForBits(ir, Intrinsic::x86_avx512bf16_cvtne2ps2bf16_512,
                         {partOf(ir, floats, first + 16, 16), partOf(ir, floats, first, 16)});
    }
    return callForBits(ir,
                       lanes == 16 ? Intrinsic::x86_avx512bf16_cvtneps2bf16_512
                                   : Intrinsic::x86_avx512bf16_cvtneps2bf16_256,
                       {partOf(ir, floats, first, lanes)});
  });
}

Value* roundOnArm(IrBuilder& ir, Value* floats) {
  return byParts(ir, lanesIn(floats), 4, 8, [&](int first, int lanes) {
    Value* low = partOf(ir, floats, first, 4);
    if (lanes == 4) return partOf(ir, callForBits(ir, Intrinsic::aarch64_neon_bfcvtn, {low}), 0, 4);
    Value* half = ir.CreateIntrinsic(Intrinsic::aarch64_neon_bfcvtn, {}, {low});
    return callForBits(ir, Intrinsic::aarch64_neon_bfcvtn2,
                       {half, partOf(ir, floats, first + 4, 4)});
  });
}

// Adds 0x7fff units in the last place, or 0x8000 if the last bit that stays is odd, and truncates.
// Done in floats, that leaves an infinity or a NaN as it is, with no test. Each sum is exact unless
// it passes a power of two, and that is then the result anyway.
Value* roundByMultiplyAdds(IrBuilder& ir, Value* floats) {
  llvm::Type* type = floats->getType();
  Value* bits = ir.CreateBitCast(floats, type->getWithNewType(ir.getInt32Ty()));
  const auto add = [&](Value* sum, uint32_t mask, double units) {
    Value* masked = ir.CreateBitCast(ir.CreateAnd(bits, mask), type);
    Value* factor = llvm::ConstantFP::get(type, units * 0x1p-23);
    return ir.CreateIntrinsic(Intrinsic::fma, {type}, {masked, factor, sum});
  };
  // The last bit that stays is 1/128 of the power of two.
  constexpr uint32_t kPowerOfTwo = 0xff800000, kLastBit = 0x10000;
  return upperHalves(ir, add(add(floats, kPowerOfTwo, 0x7fff - 128), kPowerOfTwo | kLastBit, 128));
}

}  // namespace

Value* roundToBFloat16(IrBuilder& ir, const InstructionSet& set, Value* value) {
  if (set.features.has(Feature::Avx512Bf16)) return roundOnX86(ir, value);
  if (set.features.has(Feature::NeonBf16)) return roundOnArm(ir, value);
  if (set.features.has(Feature::Fma)) return roundByMultiplyAdds(ir, value);
  return toStored(ir, value, DType::BFloat16);
}

// AVX2 can load 16 bytes into both halves of a register, after which one shuffle does all.
Value* widenLoadedBFloat16(IrBuilder& ir, const InstructionSet& set, Value* bits) {
  constexpr int kLanes = 8;
  if (set.vectorUnit().bytes != kLanes * sizeof(float) || lanesIn(bits) < kLanes) {
    return fromStored(ir, bits, DType::BFloat16);
  }
  constexpr uint8_t kZero = 0x80;
  llvm::SmallVector<uint8_t> picks;
  for (uint8_t low = 0; low < 2 * kLanes; low += 2) {
    picks.append({kZero, kZero, low, static_cast<uint8_t>(low + 1)});
  }
  Value* control = llvm::ConstantDataVector::get(ir.getContext(), picks);
  return byParts(ir, lanesIn(bits), kLanes, kLanes, [&](int first, int lanes) {
    Value* part = partOf(ir, bits, first, lanes);
    Value* twice = ir.CreateBitCast(llvm::concatenateVectors(ir, {part, part}), control->getType());
    return ir.CreateBitCast(ir.CreateIntrinsic(Intrinsic::x86_avx2_pshuf_b, {}, {twice, control}),
                            llvm::FixedVectorType::get(ir.getFloatTy(), lanes));
  });
}

Value* upperHalves(IrBuilder& ir, Value* value) {
  llvm::Type* words = value->getType()->getWithNewType(ir.getInt32Ty());
  return ir.CreateTrunc(ir.CreateLShr(ir.CreateBitCast(value, words), 16),
                        words->getWithNewBitWidth(16));
}

}  // namespace pirc::lowering
