// The functions of a `pirc_model`.
#pragma once

#include "codegen/host_program.h"
#include "codegen/llvm/object.h"

namespace pirc::lowering {

// The place of a symbol among the model's.
int64_t symbolIndex(const Program& program, DimExpr symbol);

llvm::Function* definePlan(ObjectBuilder& object, const HostProgram& host,
                           std::span<const Rule> rules);
llvm::Function* defineRun(ObjectBuilder& object, const HostProgram& host,
                          std::span<const KernelCall> calls, const std::string& name);

}  // namespace pirc::lowering
