#pragma once

#include "codegen/llvm/arithmetic.h"
#include "target/instruction_set.h"

namespace pirc::lowering {

// `ScalarOp::Quantize`, from float32.
llvm::Value* quantize(IrBuilder& ir, const InstructionSet& set, llvm::Value* value, DType to);

}  // namespace pirc::lowering
