#include "codegen/host/size_emitter.h"

#include "runtime/abi/model.h"
#include "support/error.h"

namespace pirc::lowering {

using llvm::BasicBlock;
using llvm::Value;

int64_t symbolIndex(const Program& program, DimExpr symbol) {
  const SymbolInfo* info = program.shapes.find(symbol.name());
  invariant(info != nullptr, "a size was never declared");
  return info - program.shapes.symbols().data();
}

void EarlyExit::takeIf(IrBuilder& ir, Value* condition, Value* value) {
  if (condition == ir.getFalse()) return;
  llvm::Function* function = ir.GetInsertBlock()->getParent();
  if (value_ == nullptr) {
    IrBuilder leaving(BasicBlock::Create(ir.getContext(), "", function));
    value_ = leaving.CreatePHI(value->getType(), 0);
    leaving.CreateRet(finish_ ? finish_(leaving, value_) : value_);
  }
  BasicBlock* onward = BasicBlock::Create(ir.getContext(), "", function);
  value_->addIncoming(value, ir.GetInsertBlock());
  ir.CreateCondBr(condition, value_->getParent(), onward);
  ir.SetInsertPoint(onward);
}

SizeEmitter::SizeEmitter(const HostProgram& host, EntryPoint entryPoint, IrBuilder& ir,
                         Value* symbols, EarlyExit rejection)
    : host_(host),
      entryPoint_(entryPoint),
      ir_(ir),
      symbols_(symbols),
      rejection_(std::move(rejection)),
      known_(host.program.shapes) {}

Value* SizeEmitter::size(DimExpr expr) {
  if (const auto found = sizes_.find(expr); found != sizes_.end()) return found->second;
  Value* value = compute(expr);
  return sizes_[expr] = value;
}

void SizeEmitter::check(const Condition& condition, int64_t number) {
  rejectIf(ir_.CreateNot(holds(condition)), number);
}

void SizeEmitter::rejectIf(Value* condition, int64_t number) {
  rejection_.takeIf(ir_, condition, ir_.getInt64(number));
}

void SizeEmitter::forget(DimExpr symbol) {
  const auto isIt = [&](DimExpr other) { return other.name() == symbol.name(); };
  std::erase_if(
      sizes_, [&](const auto& entry) { return std::ranges::any_of(entry.first.symbols(), isIt); });
}

void SizeEmitter::bind(DimExpr symbol, Value* value) {
  ir_.CreateStore(value, slotOf(symbol));
  known_.learn(symbol.name());
}

void SizeEmitter::scoped(const std::function<void()>& emit) {
  auto before = std::pair(known_, sizes_);
  emit();
  std::tie(known_, sizes_) = std::move(before);
}

std::vector<Value*> SizeEmitter::workspaceOffsets() {
  std::vector<Value*> offsets(host_.assignment.buffers.size() + 1, ir_.getInt64(0));
  if (!host_.memoryPlan) return offsets;
  std::vector<Value*> ends;
  for (const Placement& placement : *host_.memoryPlan) {
    Value*& start = offsets[placement.buffer];
    for (const int lower : placement.above) start = larger(start, ends[lower]);
    Value* bytes = size(placement.bytes);
    // The sizes in a branch that is not taken may be negative.
    if (host_.assignment.buffers[placement.buffer].depth > 0) {
      bytes = larger(bytes, ir_.getInt64(0));
    }
    ends.push_back(arithmetic(ScalarOp::Add, start, bytes, entryPoint_ == EntryPoint::Plan));
    offsets.back() = larger(offsets.back(), ends.back());
  }
  return offsets;
}

Value* SizeEmitter::holds(const Condition& condition) {
  using Kind = Condition::Kind;
  if (!condition.isComparison()) {
    const bool all = condition.kind == Kind::And;
    Value* result = ir_.getInt1(all);
    for (const Condition& part : condition.parts) {
      result = all ? ir_.CreateAnd(result, holds(part)) : ir_.CreateOr(result, holds(part));
    }
    return result;
  }
  Value* left = size(condition.left);
  Value* right = size(condition.right);
  if (condition.kind == Kind::Equal) return ir_.CreateICmpEQ(left, right);
  if (condition.kind == Kind::NotEqual) return ir_.CreateICmpNE(left, right);
  return condition.kind == Kind::LessEqual ? ir_.CreateICmpSLE(left, right)
                                           : ir_.CreateICmpSGE(left, right);
}

Value* SizeEmitter::compute(DimExpr expr) {
  using Kind = DimExpr::Kind;
  const std::span<const DimExpr> operands = expr.operands();
  // A result that is known to fit is right even if its parts wrap around.
  const bool checked =
      (expr.range().min == Range::kNoMin || expr.range().max == Range::kNoMax) &&
      (entryPoint_ == EntryPoint::Plan || !KnownSizes(host_.program.shapes).has(expr));
  const auto combine = [&](Value* a, Value* b) {
    switch (expr.kind()) {
      case Kind::Add: return arithmetic(ScalarOp::Add, a, b, checked);
      case Kind::Mul: return arithmetic(ScalarOp::Mul, a, b, checked);
      case Kind::Min: return apply(ir_, ScalarOp::Min, DType::Int64, {a, b});
      case Kind::Max: return apply(ir_, ScalarOp::Max, DType::Int64, {a, b});
      default: return ir_.CreateSelect(ir_.CreateICmpEQ(a, ir_.getInt64(1)), b, a);
    }
  };
  if (const std::optional<int64_t> value = expr.constant()) return ir_.getInt64(*value);
  if (expr.kind() == Kind::Symbol) return valueOfSymbol(expr);
  if (expr.kind() == Kind::FloorDiv) return quotient(operands[0], operands[1]);
  if (expr.kind() == Kind::Mod) {
    Value* whole = quotient(operands[0], operands[1]);
    whole = ir_.CreateMul(whole, size(operands[1]));
    return ir_.CreateSub(size(operands[0]), whole);
  }
  Value* result = size(operands[0]);
  for (const DimExpr next : operands.subspan(1)) result = combine(result, size(next));
  return result;
}

Value* SizeEmitter::valueOfSymbol(DimExpr symbol) {
  const SymbolInfo& info = host_.program.shapes.symbols()[symbolIndex(host_.program, symbol)];
  if (!known_.has(symbol)) {
    fail("{}: a size is needed where the run cannot know it: {}", host_.program.sourceName,
         info.source.empty() ? symbol.name() : info.source);
  }
  if (!info.derivation) return ir_.CreateLoad(ir_.getInt64Ty(), slotOf(symbol));
  const Scale scale = info.derivation->scale;
  Value* before = convert(ir_, size(info.derivation->size), DType::Int64, scale.dtype());
  Value* after = ir_.CreateFMul(before, llvm::ConstantFP::get(before->getType(), scale.value()));
  Value* result = convert(ir_, after, scale.dtype(), DType::Int64);
  rejection_.takeIf(ir_, ir_.CreateICmpUGT(result, ir_.getInt64(info.symbol.range().max)),
                    ir_.getInt64(PIRC_PLAN_OVERFLOW));
  ir_.CreateStore(result, slotOf(symbol));
  return result;
}

Value* SizeEmitter::slotOf(DimExpr symbol) {
  return ir_.CreateConstGEP1_64(ir_.getInt64Ty(), symbols_, symbolIndex(host_.program, symbol));
}

Value* SizeEmitter::larger(Value* a, Value* b) {
  return a == ir_.getInt64(0) ? b : apply(ir_, ScalarOp::Max, DType::Int64, {a, b});
}

Value* SizeEmitter::arithmetic(ScalarOp op, Value* a, Value* b, bool checked) {
  if (!checked) return apply(ir_, op, DType::Int64, {a, b});
  const auto intrinsic = op == ScalarOp::Add ? llvm::Intrinsic::sadd_with_overflow
                                             : llvm::Intrinsic::smul_with_overflow;
  Value* pair = ir_.CreateBinaryIntrinsic(intrinsic, a, b);
  rejection_.takeIf(ir_, ir_.CreateExtractValue(pair, 1), ir_.getInt64(PIRC_PLAN_OVERFLOW));
  return ir_.CreateExtractValue(pair, 0);
}

Value* SizeEmitter::quotient(DimExpr a, DimExpr b) {
  Value* dividend = size(a);
  Value* divisor = size(b);
  if (a.range().min >= 0 && b.constant() > 0) return ir_.CreateUDiv(dividend, divisor);
  return apply(ir_, ScalarOp::FloorDiv, DType::Int64, {dividend, divisor});
}

}  // namespace pirc::lowering
