// ScalarOps as LLVM instructions, on scalars and vectors alike. A bool is an i1.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ops/scalar_op.h"

namespace pirc::lowering {

using IrBuilder = llvm::IRBuilder<>;

llvm::Type* typeFor(llvm::LLVMContext& context, DType dtype, int lanes);

// `dtype` is that of the last operand.
llvm::Value* apply(IrBuilder& ir, ScalarOp op, DType dtype, llvm::ArrayRef<llvm::Value*> operands);
llvm::Value* convert(IrBuilder& ir, llvm::Value* value, DType from, DType to);

// Exp, Log, Tanh or Erf.
llvm::Value* transcendental(IrBuilder& ir, ScalarOp op, llvm::Value* x);

}  // namespace pirc::lowering
