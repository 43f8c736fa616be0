// The loop IR's `Lookup`: one instruction where the set can shuffle bytes by a register.
#pragma once

#include <span>

#include "codegen/llvm/arithmetic.h"
#include "target/instruction_set.h"

namespace pirc::lowering {

llvm::Value* lookup(IrBuilder& ir, const InstructionSet& set, llvm::Value* bytes,
                    std::span<const int> table);

}  // namespace pirc::lowering
