#include "codegen/host/run.h"

#include "codegen/host/launches.h"
#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/control_flow.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "support/text.h"

namespace pirc::lowering {
namespace {

using llvm::BasicBlock;

class RunEmitter {
 public:
  RunEmitter(ObjectBuilder& object, const AbiLayout& abi, const HostProgram& host,
             const StepCalls& calls, llvm::Function& function, std::vector<Rule>& rules)
      : abi_(abi),
        host_(host),
        rules_(rules),
        frame_(abi, host, function, mostLaunchArguments(host, calls)),
        ir_(frame_.ir()),
        sizes_(frame_.sizes()),
        launches_(object, abi, host, calls, frame_) {
    for (size_t i = 0; i < calls.size(); ++i) steps_.emplace(host.steps[i].kernel, i);
    for (size_t i = 0; const Buffer& each : host.assignment.buffers) {
      deadAfter_.emplace(each.lastUser, i);
      if (each.firstWriter != nullptr) claimedBy_.emplace(each.firstWriter, i);
      ++i;
    }
    for (const StateSlot& slot : stateOf(host.program)) state_.emplace(slot.name, slot);
  }

  void emit(size_t programRules) {
    for (const Rule& rule : std::span(rules_).first(programRules)) {
      if (!sizes_.known().hasAll(symbolsOf(rule.condition))) unchecked_.push_back(rule);
    }
    emitOps(host_.program.body());
    ir_.CreateRet(ir_.getInt32(PIRC_OK));
  }

 private:
  // Where a branch or loop keeps one of its values: the pointer, and the sizes that may differ.
  struct Slot {
    Llvm pointer;
    std::map<int64_t, Llvm> sizes;
  };
  using Slots = std::vector<Slot>;

  const View& viewOf(const Value* value) const { return host_.assignment.views.at(value); }

  void emitOps(const Block& block) {
    for (const Operation& op : block) {
      if (op.info().has(Trait::Terminator)) return;
      claimBefore(op);
      if (const auto step = steps_.find(&op); step != steps_.end()) {
        launches_.launchStep(step->second);
      }
      if (op.is(prim::kSize)) readSize(op);
      if (op.is(kReadStateOp)) readState(op);
      if (op.is(kWriteStateOp)) writeState(op);
      if (op.is(kCreateCacheOp)) createCache(op);
      if (op.is(kOpenCacheOp)) openCache(op);
      if (op.is(kReserveCacheOp)) reserveCache(op);
      if (op.is(kIfOp)) emitIf(op);
      if (op.is(kWhileOp)) emitWhile(op);
      releaseAfter(op);
    }
  }

  void releaseAfter(const Operation& op) {
    const auto [first, last] = deadAfter_.equal_range(&op);
    for (auto dead = first; dead != last; ++dead) frame_.release(dead->second);
  }

  // ---- Sizes from data

  void check(const Rule& rule) {
    auto listed = std::ranges::find_if(rules_, [&](const Rule& other) {
      return other.condition == rule.condition && other.source == rule.source;
    });
    if (listed == rules_.end()) listed = rules_.insert(listed, rule);
    sizes_.check(rule.condition, listed - rules_.begin());
  }

  void checkWhatIsKnown() {
    std::erase_if(unchecked_, [&](const Rule& rule) {
      if (!sizes_.known().hasAll(symbolsOf(rule.condition))) return false;
      check(rule);
      return true;
    });
  }

  void readSize(const Operation& op) {
    const SymbolInfo& info = *host_.program.shapes.find(prim::boundSymbol(op));
    sizes_.bind(info.symbol, frame_.load(viewOf(op.operand(0)), ir_.getInt64Ty()));
    check({allOf({atLeast(info.symbol, 0), atMost(info.symbol, kMaxDimension)}), info.source});
    checkWhatIsKnown();
  }

  // ---- State

  void readState(const Operation& op) {
    for (const auto& [axis, symbol] : varyingSizes(op, host_.program.shapes)) {
      Llvm value = frame_.stateValue(frame_.buffer(viewOf(op.result()).buffer).place);
      Llvm size = at(ir_, value, abi_.offsetOf(&pirc_tensor::shape) + axis * sizeof(int64_t));
      sizes_.bind(symbol, ir_.CreateLoad(ir_.getInt64Ty(), size));
    }
    checkWhatIsKnown();
  }

  void claimBefore(const Operation& op) {
    const auto [first, last] = claimedBy_.equal_range(&op);
    for (auto claimed = first; claimed != last; ++claimed) {
      const Buffer& info = frame_.buffer(claimed->second);
      frame_.hold(claimed->second,
                  frame_.pointerIn(frame_.stateValue(info.place), &pirc_tensor::data));
      frame_.callUnchecked(&pirc_frame::claim_state, {ir_.getInt64(info.place)});
    }
  }

  void writeState(const Operation& op) {
    const StateSlot& slot = state_.at(StateSpec::of(op).name);
    Dims shape = declaredType(slot, host_.program.shapes).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].constant()) continue;
      shape[axis] = op.operand(0)->type.shape[axis];
      check({atMost(shape[axis], kMaxDimension), "state " + inQuotes(slot.name)});
    }
    frame_.callUnchecked(&pirc_frame::write_state,
                         {ir_.getInt64(frame_.buffer(viewOf(slot.read->result()).buffer).place),
                          frame_.startOf(viewOf(op.operand(0))), frame_.asArray(shape)});
  }

  // ---- Caches

  void createCache(const Operation& op) {
    ir_.CreateStore(ir_.getInt64(0), frame_.cellOf(viewOf(op.result()).buffer));
    sizes_.bind(CacheSpec::of(op).capacity, ir_.getInt64(0));
  }

  void openCache(const Operation& op) {
    const DimExpr capacity = CacheSpec::of(op).capacity;
    if (definedBy(op.operand(0), kReadStateOp) != nullptr) {
      const int64_t slot = frame_.buffer(viewOf(op.result()).buffer).place;
      Llvm entry = at(ir_, frame_.field(&pirc_frame::capacities), slot * sizeof(int64_t));
      sizes_.bind(capacity, ir_.CreateLoad(ir_.getInt64Ty(), entry));
    }
    // A branch, or an earlier iteration, may have raised it.
    sizes_.forget(capacity);
  }

  void reserveCache(const Operation& op) {
    // Growth by half copies each step three times at most, and leaves a third unused at most.
    constexpr int64_t kLeastSpareSteps = 16;
    const CacheSpec spec = CacheSpec::of(op);
    const Type& store = op.result()->type;
    const int index = viewOf(op.result()).buffer;
    frame_.when(ir_.CreateICmpSGT(sizes_.size(spec.size), sizes_.size(spec.capacity)), [&] {
      check({atMost(spec.size, kMaxDimension), op.location.str()});
      Llvm larger =
          sizes_.size(min(spec.size + floorDiv(spec.size, 2) + kLeastSpareSteps, kMaxDimension));
      const auto elementBytes = static_cast<int64_t>(sizeOf(store.dtype));
      const bool isSlot = frame_.buffer(index).kind == Buffer::Kind::State;
      frame_.callChecked(
          &pirc_frame::grow,
          {ir_.getInt64(isSlot ? frame_.buffer(index).place : -1), frame_.cellOf(index),
           sizes_.size(product(std::span(store.shape).first(spec.axis))),
           sizes_.size(store.strides()[spec.axis] * elementBytes), sizes_.size(spec.used),
           sizes_.size(spec.capacity), larger});
      sizes_.bind(spec.capacity, larger);
    });
    sizes_.forget(spec.capacity);
  }

  // ---- Control flow

  Llvm conditionOf(const Operation& op) {
    return ir_.CreateICmpNE(frame_.load(viewOf(op.operand(0)), ir_.getInt8Ty()), ir_.getInt8(0));
  }

  // A loop whose length follows from the sizes is counted here, so that no GPU is waited for.
  std::function<Llvm(const Operation&)> loopCondition(const Operation& loop) {
    const std::optional<DimExpr> tripCount = tripCountOf(loop);
    if (!tripCount) {
      return [this](const Operation& op) { return conditionOf(op); };
    }
    Llvm left = frame_.words(1);
    ir_.CreateStore(sizes_.size(*tripCount), left);
    return [this, left](const Operation&) {
      Llvm count = ir_.CreateLoad(ir_.getInt64Ty(), left);
      ir_.CreateStore(ir_.CreateSub(count, ir_.getInt64(1)), left);
      return ir_.CreateICmpSGT(count, ir_.getInt64(0));
    };
  }

  Slots slotsFor(const Operation& op) {
    std::vector<std::span<Value* const>> forms = {forwardedOperands(op, op)};
    for (const Region& region : op.regions) {
      if (const Block* block = blockOf(region)) {
        forms.insert(forms.end(), {block->arguments(), forwardedOperands(block->back(), op)});
      }
    }
    Slots slots;
    for (const Value* result : op.results()) {
      const size_t i = slots.size();
      Slot& slot = slots.emplace_back(Slot{frame_.words(1)});
      for (int64_t axis = 0; axis < result->type.rank(); ++axis) {
        const auto differs = [&](std::span<Value* const> values) {
          return !values.empty() && values[i]->type.shape[axis] != result->type.shape[axis];
        };
        if (std::ranges::any_of(forms, differs)) slot.sizes[axis] = frame_.words(1);
      }
    }
    return slots;
  }

  void fill(const Slots& slots, std::span<Value* const> values) {
    for (size_t i = 0; i < values.size(); ++i) {
      ir_.CreateStore(frame_.startOf(viewOf(values[i])), slots[i].pointer);
      for (const auto& [axis, size] : slots[i].sizes) {
        ir_.CreateStore(sizes_.size(values[i]->type.shape[axis]), size);
      }
    }
  }

  // Makes the slots' contents those of `values`. A size gives a new symbol its value, or else must
  // be what the type says.
  void adopt(const Slots& slots, const Values& values) {
    std::vector<std::pair<DimExpr, Llvm>> expected;
    for (size_t i = 0; i < values.size(); ++i) {
      const int index = viewOf(values[i]).buffer;
      if (!frame_.buffer(index).growingAxis) {
        frame_.hold(index, pointerAt(ir_, slots[i].pointer, 0));
        if (frame_.buffer(index).lastUser == nullptr) frame_.release(index);
      }
      for (const auto& [axis, slot] : slots[i].sizes) {
        const DimExpr size = values[i]->type.shape[axis];
        Llvm actual = ir_.CreateLoad(ir_.getInt64Ty(), slot);
        if (size.kind() == DimExpr::Kind::Symbol && !sizes_.known().has(size)) {
          sizes_.bind(size, actual);
        } else if (!values[i]->users().empty()) {
          expected.emplace_back(size, actual);
        }
      }
    }
    checkWhatIsKnown();
    for (const auto& [size, actual] : expected) {
      frame_.failIf(ir_.CreateICmpNE(sizes_.size(size), actual), ir_.getInt32(PIRC_INVALID_INPUT));
    }
  }

  // Gives what `continues` makes of the yield, if it is a loop's.
  Llvm emitBlock(const Operation& op, const Block& block, const Slots& slots,
                 const std::function<Llvm(const Operation&)>& continues = {}) {
    Llvm again = nullptr;
    const std::vector<Rule> outside = unchecked_;
    sizes_.scoped([&] {
      unchecked_.insert(unchecked_.end(), block.rules.begin(), block.rules.end());
      adopt(slots, block.arguments());
      emitOps(block);
      if (continues) again = continues(block.back());
      fill(slots, forwardedOperands(block.back(), op));
      releaseAfter(block.back());
    });
    unchecked_ = outside;
    return again;
  }

  void emitIf(const Operation& op) {
    const Slots slots = slotsFor(op);
    std::array starts = {frame_.newBlock(), frame_.newBlock()};
    BasicBlock* after = frame_.newBlock();
    ir_.CreateCondBr(conditionOf(op), starts[0], starts[1]);
    const auto* start = starts.begin();
    for (const Region& region : op.regions) {
      ir_.SetInsertPoint(*start++);
      if (const Block* block = blockOf(region)) emitBlock(op, *block, slots);
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
    adopt(slots, op.results());
  }

  void emitWhile(const Operation& op) {
    const Slots slots = slotsFor(op);
    BasicBlock* body = frame_.newBlock();
    BasicBlock* after = frame_.newBlock();
    fill(slots, forwardedOperands(op, op));
    const auto continues = loopCondition(op);
    ir_.CreateCondBr(continues(op), body, after);
    ir_.SetInsertPoint(body);
    frame_.callChecked(&pirc_frame::check_cancelled, {});
    ir_.CreateCondBr(emitBlock(op, op.regions.front().front(), slots, continues), body, after);
    ir_.SetInsertPoint(after);
    adopt(slots, op.results());
  }

  const AbiLayout& abi_;
  const HostProgram& host_;
  std::vector<Rule>& rules_;
  RunFrame frame_;
  IrBuilder& ir_;
  SizeEmitter& sizes_;
  LaunchEmitter launches_;
  std::unordered_map<const Operation*, size_t> steps_;
  std::multimap<const Operation*, size_t> deadAfter_, claimedBy_;
  std::map<std::string, StateSlot> state_;
  // The rules in force that wait for a size from data.
  std::vector<Rule> unchecked_;
};

}  // namespace

llvm::Function* defineRun(ObjectBuilder& object, const AbiLayout& abi, const HostProgram& host,
                          const StepCalls& calls, const std::string& name, std::vector<Rule>& rules,
                          size_t programRules) {
  llvm::LLVMContext& context = object.module().getContext();
  llvm::Function* function =
      object.define(name, llvm::FunctionType::get(llvm::Type::getInt32Ty(context),
                                                  {llvm::PointerType::getUnqual(context)}, false));
  RunEmitter(object, abi, host, calls, *function, rules).emit(programRules);
  return function;
}

}  // namespace pirc::lowering
