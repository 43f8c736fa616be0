// The ops that stand for functions of the C library.
#pragma once

#include "codegen/llvm/arithmetic.h"
#include "target/features.h"

namespace pirc::lowering {

bool isTranscendental(ScalarOp op);

// It may end the builder's block, and go on in a new one.
llvm::Value* transcendental(IrBuilder& ir, Features features, ScalarOp op,
                            llvm::ArrayRef<llvm::Value*> operands);

}  // namespace pirc::lowering
