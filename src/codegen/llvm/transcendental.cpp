// In float32 these are inline vector code, except lgamma. In float64 they call the C library.
#include "codegen/llvm/transcendental.h"

#include <fmt/format.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/float_functions.h"

namespace pirc::lowering {
namespace {

using llvm::BasicBlock;
using llvm::Value;

Value* callLibrary(IrBuilder& ir, ScalarOp op, const std::vector<Value*>& operands) {
  llvm::Type* type = operands[0]->getType();
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  if (vector == nullptr) {
    const std::string name = fmt::format("{}{}", infoOf(op).name, type->isFloatTy() ? "f" : "");
    auto* signature = llvm::FunctionType::get(type, std::vector(operands.size(), type), false);
    llvm::Module& module = *ir.GetInsertBlock()->getModule();
    return ir.CreateCall(module.getOrInsertFunction(name, signature), operands);
  }
  Value* result = operands[0];
  for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
    std::vector<Value*> scalars = operands;
    for (Value*& scalar : scalars) scalar = ir.CreateExtractElement(scalar, lane);
    result = ir.CreateInsertElement(result, callLibrary(ir, op, scalars), lane);
  }
  return result;
}

// Only the lanes that are out of range take the library's value, so that no result depends on its
// neighbours.
Value* orFromLibrary(const Periodic& inlined, ScalarOp op, llvm::ArrayRef<Value*> operands) {
  IrBuilder& ir = inlined.value.ir;
  Value* lanes = inlined.isOutOfRange;
  Value* any = lanes->getType()->isVectorTy() ? ir.CreateOrReduce(lanes) : lanes;
  BasicBlock* before = ir.GetInsertBlock();
  BasicBlock* rare = BasicBlock::Create(ir.getContext(), "", before->getParent());
  BasicBlock* after = BasicBlock::Create(ir.getContext(), "", before->getParent());
  ir.CreateCondBr(any, rare, after, llvm::MDBuilder(ir.getContext()).createUnlikelyBranchWeights());
  ir.SetInsertPoint(rare);
  Value* mended = ir.CreateSelect(lanes, callLibrary(ir, op, operands), inlined.value.value);
  ir.CreateBr(after);
  ir.SetInsertPoint(after);
  llvm::PHINode* result = ir.CreatePHI(mended->getType(), 2);
  result->addIncoming(inlined.value.value, before);
  result->addIncoming(mended, rare);
  return result;
}

}  // namespace

bool isTranscendental(ScalarOp op) { return op >= ScalarOp::Exp && op <= ScalarOp::Tan; }

Value* transcendental(IrBuilder& ir, Features features, ScalarOp op,
                      llvm::ArrayRef<Value*> operands) {
  const Real a = {ir, operands.front()}, b = {ir, operands.back()};
  if (a.value->getType()->getScalarType()->isDoubleTy()) return callLibrary(ir, op, operands);
  const bool hasFma = features.has(Feature::Fma);
  switch (op) {
    case ScalarOp::Acos: return acos(a).value;
    case ScalarOp::Acosh: return acosh(a).value;
    case ScalarOp::Asin: return asin(a).value;
    case ScalarOp::Asinh: return asinh(a).value;
    case ScalarOp::Atan: return atan(a).value;
    case ScalarOp::Atan2: return atan2(a, b).value;
    case ScalarOp::Atanh: return atanh(a).value;
    case ScalarOp::Cos: return orFromLibrary(cos(a, hasFma), op, operands);
    case ScalarOp::Cosh: return cosh(a).value;
    case ScalarOp::Erf: return erf(a).value;
    case ScalarOp::Exp: return exp(a).value;
    case ScalarOp::Expm1: return expm1(a).value;
    case ScalarOp::Fmod: return orFromLibrary(fmod(a, b, hasFma), op, operands);
    case ScalarOp::Log: return log(a).value;
    case ScalarOp::Log1p: return log1p(a).value;
    case ScalarOp::Pow: return pow(a, b).value;
    case ScalarOp::Sin: return orFromLibrary(sin(a, hasFma), op, operands);
    case ScalarOp::Sinh: return sinh(a).value;
    case ScalarOp::Tan: return orFromLibrary(tan(a, hasFma), op, operands);
    case ScalarOp::Tanh: return tanh(a).value;
    default: return callLibrary(ir, op, operands);
  }
}

}  // namespace pirc::lowering
