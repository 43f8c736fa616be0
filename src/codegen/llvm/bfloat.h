#pragma once

#include "codegen/llvm/arithmetic.h"
#include "target/instruction_set.h"

namespace pirc::lowering {

// The same as `toStored` to bfloat16, in the fewest instructions that the set allows. A subnormal
// may become 0, as it does in a kernel's arithmetic.
llvm::Value* roundToBFloat16(IrBuilder& ir, const InstructionSet& set, llvm::Value* value);

// The same as `fromStored` of bfloat16, in the fewest instructions for bits that were just loaded.
llvm::Value* widenLoadedBFloat16(IrBuilder& ir, const InstructionSet& set, llvm::Value* bits);

// The bits of a float32 that is known to be a bfloat16.
llvm::Value* upperHalves(IrBuilder& ir, llvm::Value* value);

}  // namespace pirc::lowering
