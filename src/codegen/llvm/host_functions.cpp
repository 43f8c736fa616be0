#include "codegen/llvm/host_functions.h"

#include "codegen/llvm/arithmetic.h"
#include "runtime/model.h"
#include "support/error.h"
#include "support/text.h"

namespace pirc::lowering {
namespace {

using llvm::BasicBlock;
using llvm::Value;

// Straight-line code that computes sizes, each once, and can leave early.
class HostEmitter {
 public:
  HostEmitter(const HostProgram& host, llvm::Function& function, bool checksOverflow)
      : ir(&function.getEntryBlock()), host_(host), checksOverflow_(checksOverflow) {}

  Value* at(Value* base, size_t bytes) { return ir.CreatePtrAdd(base, ir.getInt64(bytes)); }
  Value* word(Value* array, int64_t index) { return at(array, index * sizeof(int64_t)); }
  Value* loadPointer(Value* address) { return ir.CreateLoad(ir.getPtrTy(), address); }

  void returnIf(Value* condition, Value* result) {
    if (condition == ir.getFalse()) return;
    llvm::Function* function = ir.GetInsertBlock()->getParent();
    if (exit_ == nullptr) {
      IrBuilder leaving(BasicBlock::Create(ir.getContext(), "", function));
      exit_ = leaving.CreatePHI(result->getType(), 0);
      leaving.CreateRet(exit_);
    }
    BasicBlock* onward = BasicBlock::Create(ir.getContext(), "", function);
    exit_->addIncoming(result, ir.GetInsertBlock());
    ir.CreateCondBr(condition, exit_->getParent(), onward);
    ir.SetInsertPoint(onward);
  }

  Value* size(DimExpr expr) {
    if (const auto known = sizes_.find(expr); known != sizes_.end()) return known->second;
    Value* value = compute(expr);
    return sizes_[expr] = value;
  }

  Value* holds(const Condition& condition) {
    using Kind = Condition::Kind;
    if (!condition.isComparison()) {
      const bool all = condition.kind == Kind::And;
      Value* result = ir.getInt1(all);
      for (const Condition& part : condition.parts) {
        result = all ? ir.CreateAnd(result, holds(part)) : ir.CreateOr(result, holds(part));
      }
      return result;
    }
    Value* left = size(condition.left);
    Value* right = size(condition.right);
    if (condition.kind == Kind::Equal) return ir.CreateICmpEQ(left, right);
    if (condition.kind == Kind::NotEqual) return ir.CreateICmpNE(left, right);
    return condition.kind == Kind::LessEqual ? ir.CreateICmpSLE(left, right)
                                             : ir.CreateICmpSGE(left, right);
  }

  // Where each buffer of the plan starts, by buffer, and last where the workspace ends.
  std::vector<Value*> workspaceOffsets() {
    std::vector<Value*> offsets(host_.buffers.size() + 1, ir.getInt64(0));
    if (!host_.memoryPlan) return offsets;
    std::vector<Value*> ends;
    for (const Placement& placement : *host_.memoryPlan) {
      Value*& start = offsets[placement.buffer];
      for (const int lower : placement.above) start = larger(start, ends[lower]);
      ends.push_back(arithmetic(ScalarOp::Add, start, size(placement.bytes), checksOverflow_));
      offsets.back() = larger(offsets.back(), ends.back());
    }
    return offsets;
  }

  IrBuilder ir;
  Value* symbols = nullptr;

 private:
  Value* larger(Value* a, Value* b) {
    return a == ir.getInt64(0) ? b : apply(ir, ScalarOp::Max, DType::Int64, {a, b});
  }

  Value* arithmetic(ScalarOp op, Value* a, Value* b, bool checked) {
    if (!checked) return apply(ir, op, DType::Int64, {a, b});
    Value* pair =
        ir.CreateBinaryIntrinsic(op == ScalarOp::Add ? llvm::Intrinsic::sadd_with_overflow
                                                     : llvm::Intrinsic::smul_with_overflow,
                                 a, b);
    returnIf(ir.CreateExtractValue(pair, 1), ir.getInt64(PIRC_PLAN_OVERFLOW));
    return ir.CreateExtractValue(pair, 0);
  }

  Value* quotient(DimExpr a, DimExpr b) {
    Value* dividend = size(a);
    Value* divisor = size(b);
    if (a.range().min >= 0 && b.constant() > 0) return ir.CreateUDiv(dividend, divisor);
    return apply(ir, ScalarOp::FloorDiv, DType::Int64, {dividend, divisor});
  }

  Value* compute(DimExpr expr) {
    using Kind = DimExpr::Kind;
    const std::span<const DimExpr> operands = expr.operands();
    // A result that is known to fit is right even if its parts wrap around.
    const bool checked =
        checksOverflow_ && (expr.range().min == Range::kNoMin || expr.range().max == Range::kNoMax);
    const auto combine = [&](Value* a, Value* b) {
      switch (expr.kind()) {
        case Kind::Add: return arithmetic(ScalarOp::Add, a, b, checked);
        case Kind::Mul: return arithmetic(ScalarOp::Mul, a, b, checked);
        case Kind::Min: return apply(ir, ScalarOp::Min, DType::Int64, {a, b});
        case Kind::Max: return apply(ir, ScalarOp::Max, DType::Int64, {a, b});
        default: return ir.CreateSelect(ir.CreateICmpEQ(a, ir.getInt64(1)), b, a);
      }
    };
    if (const std::optional<int64_t> value = expr.constant()) return ir.getInt64(*value);
    if (expr.kind() == Kind::Symbol) {
      return ir.CreateLoad(ir.getInt64Ty(), word(symbols, symbolIndex(host_.program, expr)));
    }
    if (expr.kind() == Kind::FloorDiv) return quotient(operands[0], operands[1]);
    if (expr.kind() == Kind::Mod) {
      Value* whole = quotient(operands[0], operands[1]);
      whole = ir.CreateMul(whole, size(operands[1]));
      return ir.CreateSub(size(operands[0]), whole);
    }
    Value* result = size(operands[0]);
    for (const DimExpr next : operands.subspan(1)) result = combine(result, size(next));
    return result;
  }

  const HostProgram& host_;
  bool checksOverflow_;
  llvm::PHINode* exit_ = nullptr;
  std::unordered_map<DimExpr, Value*> sizes_;
};

void deriveSymbols(HostEmitter& emitter, const Program& program) {
  IrBuilder& ir = emitter.ir;
  for (const SymbolInfo& info : program.shapes.symbols()) {
    if (info.origin == SymbolOrigin::Input) continue;
    invariant(info.derivation.has_value(), "a size depends on data");
    Value* size = convert(ir, emitter.size(info.derivation->size), DType::Int64, DType::Float32);
    Value* scaled =
        ir.CreateFMul(size, llvm::ConstantFP::get(ir.getFloatTy(), info.derivation->scale));
    Value* result = convert(ir, scaled, DType::Float32, DType::Int64);
    const Range range = info.symbol.range();
    emitter.returnIf(ir.CreateICmpUGT(result, ir.getInt64(range.max)),
                     ir.getInt64(PIRC_PLAN_OVERFLOW));
    ir.CreateStore(result, emitter.word(emitter.symbols, symbolIndex(program, info.symbol)));
  }
}

class RunEmitter {
 public:
  RunEmitter(ObjectBuilder& object, const HostProgram& host, llvm::Function& function)
      : object_(object),
        host_(host),
        emitter_(host, function, false),
        ir_(emitter_.ir),
        frame_(function.getArg(0)),
        acquired_(host.buffers.size()) {}

  void emit(std::span<const KernelCall> calls) {
    size_t mostArguments = 1;
    for (size_t i = 0; i < calls.size(); ++i) {
      mostArguments = std::max(mostArguments, host_.steps[i].views.size() + calls[i].sizes.size());
    }
    arguments_ = ir_.CreateAlloca(ir_.getInt64Ty(), ir_.getInt64(mostArguments));
    launch_ =
        ir_.CreateAlloca(ir_.getInt64Ty(), ir_.getInt64(sizeof(pirc_launch) / sizeof(int64_t)));
    ir_.CreateStore(arguments_, emitter_.at(launch_, offsetof(pirc_launch, arguments)));
    emitter_.symbols = field(offsetof(pirc_frame, symbols));
    offsets_ = emitter_.workspaceOffsets();
    for (int i = 0; i < std::ssize(calls); ++i) launch(i, calls[i]);
    ir_.CreateRet(ir_.getInt32(PIRC_OK));
  }

 private:
  Value* field(size_t offset) { return emitter_.loadPointer(emitter_.at(frame_, offset)); }

  Value* callFrame(size_t offset, llvm::Type* result, std::vector<Value*> arguments) {
    arguments.insert(arguments.begin(), frame_);
    auto* type =
        llvm::FunctionType::get(result, mapTo(arguments, std::mem_fn(&Value::getType)), false);
    return ir_.CreateCall(type, field(offset), arguments);
  }

  void callChecked(size_t offset, std::vector<Value*> arguments) {
    Value* status = callFrame(offset, ir_.getInt32Ty(), std::move(arguments));
    emitter_.returnIf(ir_.CreateICmpNE(status, ir_.getInt32(PIRC_OK)), status);
  }

  Value* startOf(int index, int64_t elementBytes) {
    const Buffer& buffer = host_.buffers[index];
    const auto entry = [&](size_t array) {
      return emitter_.loadPointer(emitter_.word(field(array), buffer.place));
    };
    switch (buffer.kind) {
      case Buffer::Kind::Input: return entry(offsetof(pirc_frame, inputs));
      case Buffer::Kind::Output: return entry(offsetof(pirc_frame, outputs));
      case Buffer::Kind::Weight:
        return emitter_.at(field(offsetof(pirc_frame, weights)), buffer.place);
      case Buffer::Kind::Scratch: break;
    }
    if (host_.memoryPlan) {
      return ir_.CreatePtrAdd(field(offsetof(pirc_frame, workspace)), offsets_[index]);
    }
    if (acquired_[index] == nullptr) {
      Value* receiver = emitter_.at(launch_, offsetof(pirc_launch, kernel));
      callChecked(offsetof(pirc_frame, acquire),
                  {emitter_.size(buffer.bytes), ir_.getInt64(elementBytes), receiver});
      acquired_[index] = emitter_.loadPointer(receiver);
    }
    return acquired_[index];
  }

  void launch(int index, const KernelCall& call) {
    const Step& step = host_.steps[index];
    int64_t count = 0;
    const auto pass = [&](Value* value) {
      ir_.CreateStore(value, emitter_.word(arguments_, count++));
    };
    for (const View& view : step.views) {
      const auto elementBytes = static_cast<int64_t>(sizeOf(view.dtype));
      Value* start = startOf(view.buffer, elementBytes);
      pass(ir_.CreatePtrAdd(start, emitter_.size(view.offset * elementBytes)));
    }
    for (const DimExpr size : call.sizes) pass(emitter_.size(size));

    const auto set = [&](size_t offset, Value* value) {
      ir_.CreateStore(value, emitter_.at(launch_, offset));
    };
    set(offsetof(pirc_launch, kernel), object_.declare(call.symbol, object_.kernelType()));
    set(offsetof(pirc_launch, step), ir_.getInt64(index));
    set(offsetof(pirc_launch, tasks), emitter_.size(call.tasks));
    set(offsetof(pirc_launch, flops), emitter_.size(step.flops));
    set(offsetof(pirc_launch, bytes), emitter_.size(step.bytes));
    callChecked(offsetof(pirc_frame, launch), {launch_});

    for (const View& view : step.views) {
      if (acquired_[view.buffer] == nullptr || host_.buffers[view.buffer].lastUse != index)
        continue;
      callFrame(offsetof(pirc_frame, release), ir_.getVoidTy(),
                {std::exchange(acquired_[view.buffer], nullptr)});
    }
  }

  ObjectBuilder& object_;
  const HostProgram& host_;
  HostEmitter emitter_;
  IrBuilder& ir_;
  Value* frame_;
  Value* arguments_ = nullptr;
  Value* launch_ = nullptr;
  std::vector<Value*> offsets_, acquired_;
};

}  // namespace

int64_t symbolIndex(const Program& program, DimExpr symbol) {
  const SymbolInfo* info = program.shapes.find(symbol.name());
  invariant(info != nullptr, "a size was never declared");
  return info - program.shapes.symbols().data();
}

llvm::Function* definePlan(ObjectBuilder& object, const HostProgram& host,
                           std::span<const Rule> rules) {
  llvm::LLVMContext& context = object.module().getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  llvm::Function* function = object.define(
      host.name + ".plan",
      llvm::FunctionType::get(llvm::Type::getInt64Ty(context), {pointer, pointer, pointer}, false));
  HostEmitter emitter(host, *function, true);
  IrBuilder& ir = emitter.ir;
  emitter.symbols = function->getArg(0);
  deriveSymbols(emitter, host.program);
  for (size_t i = 0; i < rules.size(); ++i) {
    emitter.returnIf(ir.CreateNot(emitter.holds(rules[i].condition)), ir.getInt64(i));
  }
  // If every buffer's size fits, so does every offset that a kernel computes.
  for (const Buffer& buffer : host.buffers) emitter.size(buffer.bytes);
  int64_t row = 0;
  for (const pirc::Value* output : host.program.outputs()) {
    for (int64_t axis = 0; axis < output->type.rank(); ++axis) {
      Value* size = emitter.size(output->type.shape[axis]);
      ir.CreateStore(size, emitter.word(function->getArg(1), row * PIRC_MAX_RANK + axis));
    }
    ++row;
  }
  ir.CreateStore(emitter.workspaceOffsets().back(), function->getArg(2));
  ir.CreateRet(ir.getInt64(PIRC_PLAN_OK));
  return function;
}

llvm::Function* defineRun(ObjectBuilder& object, const HostProgram& host,
                          std::span<const KernelCall> calls, const std::string& name) {
  llvm::LLVMContext& context = object.module().getContext();
  llvm::Function* function =
      object.define(name, llvm::FunctionType::get(llvm::Type::getInt32Ty(context),
                                                  {llvm::PointerType::getUnqual(context)}, false));
  RunEmitter(object, host, *function).emit(calls);
  return function;
}

}  // namespace pirc::lowering
