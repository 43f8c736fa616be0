// ScalarOps as LLVM instructions, on scalars and vectors alike. A bool is an i1. A 16-bit float is
// held as a float32, and is rounded only by a cast or a store.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ops/scalar_op.h"

namespace pirc::lowering {

using IrBuilder = llvm::IRBuilder<>;

llvm::Type* typeFor(llvm::LLVMContext& context, DType dtype, int lanes);

// `dtype` is that of the last operand. The functions of the C library are in transcendental.h.
llvm::Value* apply(IrBuilder& ir, ScalarOp op, DType dtype, llvm::ArrayRef<llvm::Value*> operands);
llvm::Value* convert(IrBuilder& ir, llvm::Value* value, DType from, DType to);

// Between registers and memory.
DType storedAs(DType dtype);
llvm::Value* toStored(IrBuilder& ir, llvm::Value* value, DType dtype);
llvm::Value* fromStored(IrBuilder& ir, llvm::Value* stored, DType dtype);

}  // namespace pirc::lowering
