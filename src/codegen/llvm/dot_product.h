// The loop IR's `Dot` and `MatrixDot`: an instruction where the set has it, and else multiply-adds.
// Factors of bfloat16 are given as their bits.
#pragma once

#include "codegen/llvm/arithmetic.h"
#include "target/instruction_set.h"

namespace pirc::lowering {

llvm::Value* dotProduct(IrBuilder& ir, const InstructionSet& set, const ContractionTypes& types,
                        bool smallPairs, llvm::Value* sums, llvm::Value* a, llvm::Value* b);
llvm::Value* matrixProduct(IrBuilder& ir, const InstructionSet& set, const ContractionTypes& types,
                           llvm::Value* sums, llvm::Value* a, llvm::Value* b);

}  // namespace pirc::lowering
