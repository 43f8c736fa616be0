#include "codegen/llvm/lookup.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "codegen/llvm/vectors.h"

namespace pirc::lowering {
namespace {

// Each bit of the index halves the table.
llvm::Value* lookupBySelects(IrBuilder& ir, llvm::Value* bytes, std::span<const int> table) {
  if (table.size() == 1) return llvm::ConstantInt::getSigned(bytes->getType(), table[0]);
  const size_t half = table.size() / 2;
  llvm::Value* low = lookupBySelects(ir, bytes, table.first(half));
  llvm::Value* high = lookupBySelects(ir, bytes, table.last(half));
  return ir.CreateSelect(ir.CreateIsNull(ir.CreateAnd(bytes, half)), low, high);
}

}  // namespace

llvm::Value* lookup(IrBuilder& ir, const InstructionSet& set, llvm::Value* bytes,
                    std::span<const int> table) {
  namespace Intrinsic = llvm::Intrinsic;
  const bool isArm = set.features.has(Feature::Neon);
  if (!isArm && !set.features.has(Feature::Avx2)) return lookupBySelects(ir, bytes, table);
  return byParts(ir, lanesIn(bytes), 16, set.vectorUnit().bytes, [&](int first, int lanes) {
    // x86 looks within each 16 bytes, so each has the table.
    llvm::SmallVector<uint8_t> entries;
    for (int lane = 0; lane < lanes; ++lane) entries.push_back(table[lane % table.size()]);
    llvm::Value* tables = llvm::ConstantDataVector::get(ir.getContext(), entries);
    const Intrinsic::ID onX86 = lanes == 16   ? Intrinsic::x86_ssse3_pshuf_b_128
                                : lanes == 32 ? Intrinsic::x86_avx2_pshuf_b
                                              : Intrinsic::x86_avx512_pshuf_b_512;
    const Intrinsic::ID onArm = Intrinsic::aarch64_neon_tbl1;
    return ir.CreateIntrinsic(tables->getType(), isArm ? onArm : onX86,
                              {tables, partOf(ir, bytes, first, lanes)});
  });
}

}  // namespace pirc::lowering
