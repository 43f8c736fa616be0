#include "codegen/llvm/dot_product.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <array>

#include "codegen/llvm/vectors.h"

namespace pirc::lowering {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

// Converts the factors to whatever vectors of their size the intrinsic takes.
Value* callOnBits(IrBuilder& ir, Intrinsic::ID id, llvm::ArrayRef<llvm::Type*> overloads,
                  llvm::SmallVector<Value*> operands) {
  llvm::Function* function =
      Intrinsic::getDeclaration(ir.GetInsertBlock()->getModule(), id, overloads);
  for (unsigned i = 0; i < operands.size(); ++i) {
    operands[i] = ir.CreateBitCast(operands[i], function->getArg(i)->getType());
  }
  return ir.CreateCall(function, operands);
}

Value* onX86(IrBuilder& ir, const DotProduct& dot, Value* sums, Value* a, Value* b) {
  // For 4, 8 and 16 lanes.
  using ByWidth = std::array<Intrinsic::ID, 3>;
  constexpr ByWidth kBytes = {Intrinsic::x86_avx512_vpdpbusd_128,
                              Intrinsic::x86_avx512_vpdpbusd_256,
                              Intrinsic::x86_avx512_vpdpbusd_512};
  constexpr ByWidth kWords = {Intrinsic::x86_avx512_vpdpwssd_128,
                              Intrinsic::x86_avx512_vpdpwssd_256,
                              Intrinsic::x86_avx512_vpdpwssd_512};
  constexpr ByWidth kWordsInTwoSteps = {Intrinsic::x86_sse2_pmadd_wd, Intrinsic::x86_avx2_pmadd_wd,
                                        Intrinsic::x86_avx512_pmaddw_d_512};
  constexpr ByWidth kFloats = {Intrinsic::x86_avx512bf16_dpbf16ps_128,
                               Intrinsic::x86_avx512bf16_dpbf16ps_256,
                               Intrinsic::x86_avx512bf16_dpbf16ps_512};
  constexpr ByWidth kBytePairs = {Intrinsic::x86_ssse3_pmadd_ub_sw_128,
                                  Intrinsic::x86_avx2_pmadd_ub_sw,
                                  Intrinsic::x86_avx512_pmaddubs_w_512};
  const int width = static_cast<int>(sums->getType()->getPrimitiveSizeInBits()) / 256;
  if (dot.form == DotProduct::Form::ThreeSteps) {
    a = callOnBits(ir, kBytePairs[width], {}, {a, b});
    if (dot.types.accumulator == DType::Int16) return ir.CreateAdd(sums, a);
    b = llvm::ConstantInt::get(a->getType(), 1);
  }
  if (dot.form != DotProduct::Form::Fused) {
    return ir.CreateAdd(sums, callOnBits(ir, kWordsInTwoSteps[width], {}, {a, b}));
  }
  const ByWidth& ids = isFloat(dot.types.left) ? kFloats : dot.depth == 4 ? kBytes : kWords;
  return callOnBits(ir, ids[width], {}, {sums, a, b});
}

Value* onArm(IrBuilder& ir, const DotProduct& dot, Value* sums, Value* a, Value* b) {
  const bool ofMatrices = dot.form == DotProduct::Form::Matrices;
  if (isFloat(dot.types.left)) {
    if (ofMatrices) return callOnBits(ir, Intrinsic::aarch64_neon_bfmmla, {}, {sums, a, b});
    llvm::Type* factors = a->getType()->getWithNewType(ir.getBFloatTy());
    return callOnBits(ir, Intrinsic::aarch64_neon_bfdot, {sums->getType(), factors}, {sums, b, a});
  }
  // By how many of the factors are signed.
  constexpr Intrinsic::ID kDots[] = {Intrinsic::aarch64_neon_udot, Intrinsic::aarch64_neon_usdot,
                                     Intrinsic::aarch64_neon_sdot};
  constexpr Intrinsic::ID kMatrices[] = {
      Intrinsic::aarch64_neon_ummla, Intrinsic::aarch64_neon_usmmla, Intrinsic::aarch64_neon_smmla};
  const int signs = int{isSigned(dot.types.left)} + int{isSigned(dot.types.right)};
  // Only the second factor can be one lane of a register, which saves broadcasting it.
  if (!ofMatrices && signs != 1) std::swap(a, b);
  return callOnBits(ir, (ofMatrices ? kMatrices : kDots)[signs], {sums->getType(), a->getType()},
                    {sums, a, b});
}

// Each lane's factors take as many bits as its sum. Shared ones fill a 32-bit word.
Value* asInstructions(IrBuilder& ir, const InstructionSet& set, const DotProduct& dot, Value* sums,
                      Value* a, Value* b) {
  const auto depth = static_cast<int>(dot.depth);
  const auto emit = set.features.has(Feature::Neon) ? onArm : onX86;
  const auto bytes = static_cast<int>(sizeOf(dot.types.accumulator));
  return byParts(
      ir, lanesIn(sums), 16 / bytes, set.vectorUnit().bytes / bytes, [&](int first, int lanes) {
        Value* right = partOf(ir, b, first * depth, lanes * depth);
        Value* left = lanesIn(a) == depth
                          ? ir.CreateBitCast(
                                ir.CreateVectorSplat(lanes, ir.CreateBitCast(a, ir.getInt32Ty())),
                                right->getType())
                          : partOf(ir, a, first * depth, lanes * depth);
        return emit(ir, dot, partOf(ir, sums, first, lanes), left, right);
      });
}

// Lane l takes its `depth` factors from `a` at `left[l]`, and from `b` at `right[l]`.
Value* asMultiplyAdds(IrBuilder& ir, const ContractionTypes& types, int depth, Value* sums,
                      Value* a, llvm::SmallVector<int> left, Value* b,
                      llvm::SmallVector<int> right) {
  const auto next = [&](Value* factors, llvm::SmallVector<int>& picks, DType from) {
    Value* picked = picks.size() == 1 ? ir.CreateExtractElement(factors, picks[0])
                                      : ir.CreateShuffleVector(factors, picks);
    for (int& pick : picks) ++pick;
    if (isHalf(from) && !picked->getType()->isFPOrFPVectorTy()) {
      picked = fromStored(ir, picked, from);
    }
    return from == types.accumulator ? picked : convert(ir, picked, from, types.accumulator);
  };
  for (int step = 0; step < depth; ++step) {
    Value* factor = next(a, left, types.left);
    sums =
        apply(ir, ScalarOp::MulAdd, types.accumulator, {factor, next(b, right, types.right), sums});
  }
  return sums;
}

}  // namespace

Value* dotProduct(IrBuilder& ir, const InstructionSet& set, const ContractionTypes& types,
                  bool smallPairs, Value* sums, Value* a, Value* b) {
  const int lanes = lanesIn(sums), depth = lanesIn(b) / lanes;
  const std::optional<DotProduct> dot = set.features.dotProductFor(types, smallPairs);
  if (dot && dot->depth == depth && b->getType()->isIntOrIntVectorTy()) {
    return asInstructions(ir, set, *dot, sums, a, b);
  }
  return asMultiplyAdds(ir, types, depth, sums, a,
                        llvm::createStrideMask(0, lanesIn(a) == depth ? 0 : depth, lanes), b,
                        llvm::createStrideMask(0, depth, lanes));
}

Value* matrixProduct(IrBuilder& ir, const InstructionSet& set, const ContractionTypes& types,
                     Value* sums, Value* a, Value* b) {
  const int depth = lanesIn(a) / 2;
  const std::optional<DotProduct> product = set.features.matrixProductFor(types);
  if (product && product->depth == depth) return onArm(ir, *product, sums, a, b);
  return asMultiplyAdds(ir, types, depth, sums, a, {0, 0, depth, depth}, b, {0, depth, 0, depth});
}

}  // namespace pirc::lowering
