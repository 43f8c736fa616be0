#include "codegen/host/run.h"

#include "codegen/host/size_emitter.h"
#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/control_flow.h"
#include "ops/external.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "support/text.h"

namespace pirc::lowering {
namespace {

using llvm::BasicBlock;
using Llvm = llvm::Value*;

Llvm at(IrBuilder& ir, Llvm base, size_t bytes) {
  return ir.CreatePtrAdd(base, ir.getInt64(bytes));
}

Llvm pointerAt(IrBuilder& ir, Llvm base, size_t bytes) {
  return ir.CreateLoad(ir.getPtrTy(), at(ir, base, bytes));
}

Llvm callFrame(IrBuilder& ir, Llvm frame, uint64_t offset, llvm::Type* result,
               std::vector<Llvm> arguments) {
  arguments.insert(arguments.begin(), frame);
  const auto types = mapTo(arguments, std::mem_fn(&llvm::Value::getType));
  return ir.CreateCall(llvm::FunctionType::get(result, types, false), pointerAt(ir, frame, offset),
                       arguments);
}

// The most words that a launch passes: its buffers, a GPU's scratch memory, and its sizes.
size_t argumentsFor(const std::vector<View>& views, const std::vector<KernelCall>& calls,
                    bool hasScratch) {
  size_t most = 0;
  for (const KernelCall& call : calls) {
    most = std::max(most, views.size() + (hasScratch ? 1 : 0) + call.sizes.size());
    for (const PartialStep& part : call.parts) {
      most = std::max(most, argumentsFor(part.views, part.calls, hasScratch));
    }
  }
  return most;
}

class RunEmitter {
 public:
  RunEmitter(ObjectBuilder& object, const AbiLayout& abi, const HostProgram& host,
             const StepCalls& calls, llvm::Function& function, std::vector<Rule>& rules)
      : object_(object),
        abi_(abi),
        host_(host),
        calls_(calls),
        rules_(rules),
        function_(function),
        frame_(function.getArg(0)),
        ir_(&function.getEntryBlock()),
        sizes_(host, SizeEmitter::EntryPoint::Run, ir_, field(&pirc_frame::symbols),
               EarlyExit([frame = frame_, reject = abi.offsetOf(&pirc_frame::reject)](IrBuilder& ir,
                                                                                      Llvm rule) {
                 return callFrame(ir, frame, reject, ir.getInt32Ty(), {rule});
               })),
        held_(host.assignment.buffers.size()) {}

  void emit(size_t programRules) {
    size_t mostArguments = PIRC_MAX_RANK;
    for (size_t i = 0; i < calls_.size(); ++i) {
      steps_.emplace(host_.steps[i].kernel, i);
      if (isExternal(*host_.steps[i].kernel)) sites_.emplace(i, sites_.size());
      mostArguments = std::max(
          mostArguments, argumentsFor(host_.steps[i].views, calls_[i], host_.device.has_value()));
    }
    for (size_t i = 0; i < held_.size(); ++i) {
      deadAfter_.emplace(buffer(i).lastUser, i);
      if (buffer(i).firstWriter != nullptr) claimedBy_.emplace(buffer(i).firstWriter, i);
    }
    for (const StateSlot& slot : stateOf(host_.program)) state_.emplace(slot.name, slot);
    arguments_ = words(mostArguments);
    receiver_ = words(1);
    launch_ = words(abi_.sizeOf<pirc_launch>() / sizeof(int64_t));
    ir_.CreateStore(arguments_, placeOf(launch_, &pirc_launch::arguments));
    offsets_ = sizes_.workspaceOffsets();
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

  const Buffer& buffer(size_t index) const { return host_.assignment.buffers[index]; }
  const View& viewOf(const Value* value) const { return host_.assignment.views.at(value); }
  BasicBlock* newBlock() { return BasicBlock::Create(ir_.getContext(), "", &function_); }
  Llvm placeOf(Llvm base, AbiField member) { return at(ir_, base, abi_.offsetOf(member)); }
  Llvm pointerIn(Llvm base, AbiField member) { return pointerAt(ir_, base, abi_.offsetOf(member)); }
  Llvm field(AbiField member) { return pointerIn(frame_, member); }

  Llvm words(size_t count) {
    BasicBlock& entry = function_.getEntryBlock();
    return IrBuilder(&entry, entry.begin()).CreateAlloca(ir_.getInt64Ty(), ir_.getInt64(count));
  }

  void callUnchecked(AbiField member, std::vector<Llvm> arguments) {
    callFrame(ir_, frame_, abi_.offsetOf(member), ir_.getVoidTy(), std::move(arguments));
  }

  void callChecked(AbiField member, std::vector<Llvm> arguments) {
    Llvm status =
        callFrame(ir_, frame_, abi_.offsetOf(member), ir_.getInt32Ty(), std::move(arguments));
    failure_.takeIf(ir_, ir_.CreateICmpNE(status, ir_.getInt32(PIRC_OK)), status);
  }

  void emitOps(const Block& block) {
    for (const Operation& op : block) {
      if (op.info().has(Trait::Terminator)) return;
      claimBefore(op);
      if (const auto step = steps_.find(&op); step != steps_.end()) launchStep(step->second);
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

  // ---- Memory

  Llvm obtain(AbiField member, std::vector<Llvm> arguments) {
    arguments.push_back(receiver_);
    callChecked(member, std::move(arguments));
    return pointerAt(ir_, receiver_, 0);
  }

  Llvm asArray(const Dims& shape) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      ir_.CreateStore(sizes_.size(shape[axis]), at(ir_, arguments_, axis * sizeof(int64_t)));
    }
    return arguments_;
  }

  Llvm placeOutput(int64_t index) {
    return obtain(&pirc_frame::place_output,
                  {ir_.getInt64(index), asArray(host_.program.outputs()[index]->type.shape)});
  }

  // The first use of a buffer writes it, and is in the block that it belongs to.
  Llvm startOf(const View& view) {
    const Buffer& info = buffer(view.buffer);
    Llvm& held = held_[view.buffer];
    if (held != nullptr) return held;
    const auto entry = [&](AbiField array) {
      return pointerAt(ir_, field(array), info.place * abi_.pointerBytes());
    };
    switch (info.kind) {
      case Buffer::Kind::Input: return entry(&pirc_frame::inputs);
      case Buffer::Kind::Weight: return at(ir_, field(&pirc_frame::weights), info.place);
      case Buffer::Kind::Output: {
        const Dims& shape = host_.program.outputs()[info.place]->type.shape;
        if (!KnownSizes(host_.program.shapes).hasAll(shape)) return held = placeOutput(info.place);
        return entry(&pirc_frame::outputs);
      }
      case Buffer::Kind::State:
      case Buffer::Kind::Cache: return pointerAt(ir_, cellOf(view.buffer), 0);
      case Buffer::Kind::Generator: return field(&pirc_frame::generator);
      case Buffer::Kind::Scratch:
      case Buffer::Kind::Borrowed: break;
    }
    if (!host_.memoryPlan) {
      return held = obtain(&pirc_frame::acquire,
                           {sizes_.size(info.bytes), ir_.getInt64(sizeOf(view.dtype))});
    }
    if (info.kind == Buffer::Kind::Borrowed) {
      return held = obtain(&pirc_frame::borrow, {sizes_.size(info.bytes)});
    }
    return ir_.CreatePtrAdd(field(&pirc_frame::workspace), offsets_[view.buffer]);
  }

  Llvm addressOf(const View& view) {
    Llvm start = startOf(view);
    const auto elementBytes = static_cast<int64_t>(sizeOf(view.dtype));
    return ir_.CreatePtrAdd(start, sizes_.size(view.offset * elementBytes));
  }

  void release(size_t index) {
    const Buffer& info = buffer(index);
    if (info.kind == Buffer::Kind::Cache) {
      return callUnchecked(&pirc_frame::give_back, {pointerAt(ir_, cellOf(index), 0)});
    }
    if (held_[index] == nullptr || info.escapes || info.kind == Buffer::Kind::Output) return;
    const AbiField member = host_.memoryPlan ? &pirc_frame::give_back : &pirc_frame::release;
    callUnchecked(member, {held_[index]});
  }

  void releaseAfter(const Operation& op) {
    const auto [first, last] = deadAfter_.equal_range(&op);
    for (auto dead = first; dead != last; ++dead) release(dead->second);
  }

  // ---- Kernels

  // What `valueOf` gives for the first alternative whose condition holds. Those for which it gives
  // null do not care.
  Llvm choose(std::span<const KernelCall> calls, std::span<const Llvm> conditions,
              const std::function<Llvm(const KernelCall&)>& valueOf) {
    Llvm chosen = nullptr;
    for (size_t i = calls.size(); i-- > 0;) {
      Llvm value = valueOf(calls[i]);
      if (value == nullptr || value == chosen) continue;
      chosen = chosen == nullptr ? value : ir_.CreateSelect(conditions[i], value, chosen);
    }
    return chosen;
  }

  std::vector<Llvm> conditionsOf(std::span<const KernelCall> calls) {
    return mapTo(calls, [&](const KernelCall& call) { return sizes_.holds(call.condition); });
  }

  void when(Llvm condition, const std::function<void()>& emit) {
    BasicBlock* inside = newBlock();
    BasicBlock* after = newBlock();
    ir_.CreateCondBr(condition, inside, after);
    ir_.SetInsertPoint(inside);
    sizes_.scoped(emit);
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
  }

  void launchStep(size_t index) {
    const Step& step = host_.steps[index];
    const std::vector<KernelCall>& calls = calls_[index];
    launch(index, step.views, calls, step.flops, step.bytes);
    for (const KernelCall& call : calls) {
      if (call.parts.empty()) continue;
      // Memory is obtained outside the branch, as it is released there.
      for (const PartialStep& part : call.parts) {
        for (const View& view : part.views) startOf(view);
      }
      Llvm isChosen = choose(calls, conditionsOf(calls), [&](const KernelCall& each) -> Llvm {
        return ir_.getInt1(&each == &call);
      });
      when(isChosen, [&] {
        for (const PartialStep& part : call.parts) launchPart(index, part);
      });
    }
  }

  // The step's own launch has told a profile of the work.
  void launchPart(size_t index, const PartialStep& part) {
    Llvm tasks = choose(part.calls, conditionsOf(part.calls),
                        [&](const KernelCall& call) { return sizes_.size(call.tasks); });
    when(ir_.CreateICmpSGT(tasks, ir_.getInt64(0)),
         [&] { launch(index, part.views, part.calls, 0, 0); });
  }

  void launch(size_t index, const std::vector<View>& views, const std::vector<KernelCall>& calls,
              DimExpr flops, DimExpr bytes) {
    std::vector<Llvm> arguments = mapTo(views, [&](const View& view) { return addressOf(view); });
    if (calls.empty()) return;
    const bool callsOut = sites_.contains(index);
    if (host_.device && !callsOut && !prim::isLibraryCall(*host_.steps[index].kernel)) {
      arguments.push_back(field(&pirc_frame::scratch));
    }
    const std::vector<Llvm> conditions = conditionsOf(calls);
    llvm::PHINode* number = nullptr;
    if (std::ranges::any_of(calls, [](const KernelCall& call) { return call.launches != 1; })) {
      number = beginCountedLoop();
    }
    const auto chooseSize =
        [&](const std::function<std::optional<DimExpr>(const KernelCall&)>& of) {
          return choose(calls, conditions, [&](const KernelCall& call) -> Llvm {
            const std::optional<DimExpr> size = of(call);
            if (!size) return nullptr;
            return *size == launchNumber() ? number : sizes_.size(*size);
          });
        };
    for (size_t i = 0;; ++i) {
      Llvm size = chooseSize([&](const KernelCall& call) {
        return i < call.sizes.size() ? std::optional(call.sizes[i]) : std::nullopt;
      });
      if (size == nullptr) break;
      arguments.push_back(size);
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      ir_.CreateStore(arguments[i], at(ir_, arguments_, i * sizeof(int64_t)));
    }
    const auto set = [&](AbiField member, Llvm value) {
      ir_.CreateStore(value, placeOf(launch_, member));
    };
    if (callsOut) {
      set(&pirc_launch::function, ir_.getInt64(sites_.at(index)));
    } else if (host_.device) {
      set(&pirc_launch::function, chooseSize(&KernelCall::function));
      set(&pirc_launch::threads, chooseSize(&KernelCall::threads));
      set(&pirc_launch::argument_count, ir_.getInt64(arguments.size()));
    } else {
      set(&pirc_launch::kernel, object_.declare(calls[0].symbol, object_.kernelType()));
      set(&pirc_launch::grain, chooseSize(&KernelCall::grain));
    }
    set(&pirc_launch::step, ir_.getInt64(index));
    set(&pirc_launch::tasks, chooseSize(&KernelCall::tasks));
    set(&pirc_launch::flops, sizes_.size(flops));
    set(&pirc_launch::bytes, sizes_.size(bytes));
    callChecked(callsOut ? &pirc_frame::call : &pirc_frame::launch, {launch_});
    if (number != nullptr) endCountedLoop(number, chooseSize(&KernelCall::launches));
  }

  // The loop runs at least once, so later code can use the sizes that it computes.
  llvm::PHINode* beginCountedLoop() {
    BasicBlock* before = ir_.GetInsertBlock();
    BasicBlock* body = newBlock();
    ir_.CreateBr(body);
    ir_.SetInsertPoint(body);
    llvm::PHINode* counter = ir_.CreatePHI(ir_.getInt64Ty(), 2);
    counter->addIncoming(ir_.getInt64(0), before);
    callChecked(&pirc_frame::check_cancelled, {});
    return counter;
  }

  void endCountedLoop(llvm::PHINode* counter, Llvm tripCount) {
    Llvm next = ir_.CreateAdd(counter, ir_.getInt64(1));
    counter->addIncoming(next, ir_.GetInsertBlock());
    BasicBlock* after = newBlock();
    ir_.CreateCondBr(ir_.CreateICmpSLT(next, tripCount), counter->getParent(), after);
    ir_.SetInsertPoint(after);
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

  Llvm read(const Value* scalar, llvm::Type* type) {
    Llvm place = addressOf(viewOf(scalar));
    if (host_.device) {
      Llvm bytes = ir_.getInt64(sizeOf(scalar->type.dtype));
      callChecked(&pirc_frame::fetch, {receiver_, place, bytes});
      place = receiver_;
    }
    return ir_.CreateAlignedLoad(type, place, llvm::Align(1));
  }

  void readSize(const Operation& op) {
    const SymbolInfo& info = *host_.program.shapes.find(prim::boundSymbol(op));
    sizes_.bind(info.symbol, read(op.operand(0), ir_.getInt64Ty()));
    check({allOf({atLeast(info.symbol, 0), atMost(info.symbol, kMaxDimension)}), info.source});
    checkWhatIsKnown();
  }

  // ---- State

  Llvm stateValue(int64_t slot) {
    return at(ir_, field(&pirc_frame::state), slot * abi_.sizeOf<pirc_tensor>());
  }

  void readState(const Operation& op) {
    for (const auto& [axis, symbol] : varyingSizes(op, host_.program.shapes)) {
      Llvm value = stateValue(buffer(viewOf(op.result()).buffer).place);
      Llvm size = at(ir_, value, abi_.offsetOf(&pirc_tensor::shape) + axis * sizeof(int64_t));
      sizes_.bind(symbol, ir_.CreateLoad(ir_.getInt64Ty(), size));
    }
    checkWhatIsKnown();
  }

  void claimBefore(const Operation& op) {
    const auto [first, last] = claimedBy_.equal_range(&op);
    for (auto claimed = first; claimed != last; ++claimed) {
      const Buffer& info = buffer(claimed->second);
      held_[claimed->second] = pointerIn(stateValue(info.place), &pirc_tensor::data);
      callUnchecked(&pirc_frame::claim_state, {ir_.getInt64(info.place)});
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
    callUnchecked(&pirc_frame::write_state,
                  {ir_.getInt64(buffer(viewOf(slot.read->result()).buffer).place),
                   startOf(viewOf(op.operand(0))), asArray(shape)});
  }

  // ---- Caches

  // Where the pointer to a slot's or a cache's memory is kept, since that may move.
  Llvm cellOf(size_t index) {
    const Buffer& info = buffer(index);
    if (info.kind == Buffer::Kind::State)
      return placeOf(stateValue(info.place), &pirc_tensor::data);
    Llvm& cell = cells_[index];
    return cell != nullptr ? cell : cell = words(1);
  }

  void createCache(const Operation& op) {
    ir_.CreateStore(ir_.getInt64(0), cellOf(viewOf(op.result()).buffer));
    sizes_.bind(CacheSpec::of(op).capacity, ir_.getInt64(0));
  }

  void openCache(const Operation& op) {
    const DimExpr capacity = CacheSpec::of(op).capacity;
    if (definedBy(op.operand(0), kReadStateOp) != nullptr) {
      const int64_t slot = buffer(viewOf(op.result()).buffer).place;
      Llvm entry = at(ir_, field(&pirc_frame::capacities), slot * sizeof(int64_t));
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
    when(ir_.CreateICmpSGT(sizes_.size(spec.size), sizes_.size(spec.capacity)), [&] {
      check({atMost(spec.size, kMaxDimension), op.location.str()});
      Llvm larger =
          sizes_.size(min(spec.size + floorDiv(spec.size, 2) + kLeastSpareSteps, kMaxDimension));
      const auto elementBytes = static_cast<int64_t>(sizeOf(store.dtype));
      const bool isSlot = buffer(index).kind == Buffer::Kind::State;
      callChecked(&pirc_frame::grow,
                  {ir_.getInt64(isSlot ? buffer(index).place : -1), cellOf(index),
                   sizes_.size(product(std::span(store.shape).first(spec.axis))),
                   sizes_.size(store.strides()[spec.axis] * elementBytes), sizes_.size(spec.used),
                   sizes_.size(spec.capacity), larger});
      sizes_.bind(spec.capacity, larger);
    });
    sizes_.forget(spec.capacity);
  }

  // ---- Control flow

  Llvm conditionOf(const Operation& op) {
    return ir_.CreateICmpNE(read(op.operand(0), ir_.getInt8Ty()), ir_.getInt8(0));
  }

  // A loop whose length follows from the sizes is counted here, so that no GPU is waited for.
  std::function<Llvm(const Operation&)> loopCondition(const Operation& loop) {
    const std::optional<DimExpr> tripCount = tripCountOf(loop);
    if (!tripCount) {
      return [this](const Operation& op) { return conditionOf(op); };
    }
    Llvm left = words(1);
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
      Slot& slot = slots.emplace_back(Slot{words(1)});
      for (int64_t axis = 0; axis < result->type.rank(); ++axis) {
        const auto differs = [&](std::span<Value* const> values) {
          return !values.empty() && values[i]->type.shape[axis] != result->type.shape[axis];
        };
        if (std::ranges::any_of(forms, differs)) slot.sizes[axis] = words(1);
      }
    }
    return slots;
  }

  void fill(const Slots& slots, std::span<Value* const> values) {
    for (size_t i = 0; i < values.size(); ++i) {
      ir_.CreateStore(startOf(viewOf(values[i])), slots[i].pointer);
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
      if (!buffer(index).growingAxis) {
        held_[index] = pointerAt(ir_, slots[i].pointer, 0);
        if (buffer(index).lastUser == nullptr) release(index);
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
      failure_.takeIf(ir_, ir_.CreateICmpNE(sizes_.size(size), actual),
                      ir_.getInt32(PIRC_INVALID_INPUT));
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
    std::array starts = {newBlock(), newBlock()};
    BasicBlock* after = newBlock();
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
    BasicBlock* body = newBlock();
    BasicBlock* after = newBlock();
    fill(slots, forwardedOperands(op, op));
    const auto continues = loopCondition(op);
    ir_.CreateCondBr(continues(op), body, after);
    ir_.SetInsertPoint(body);
    callChecked(&pirc_frame::check_cancelled, {});
    ir_.CreateCondBr(emitBlock(op, op.regions.front().front(), slots, continues), body, after);
    ir_.SetInsertPoint(after);
    adopt(slots, op.results());
  }

  ObjectBuilder& object_;
  const AbiLayout& abi_;
  const HostProgram& host_;
  const StepCalls& calls_;
  std::vector<Rule>& rules_;
  llvm::Function& function_;
  Llvm frame_;
  IrBuilder ir_;
  SizeEmitter sizes_;
  EarlyExit failure_;
  Llvm arguments_ = nullptr;
  Llvm receiver_ = nullptr;
  Llvm launch_ = nullptr;
  // By buffer.
  std::vector<Llvm> held_, offsets_;
  std::map<size_t, Llvm> cells_;
  std::unordered_map<const Operation*, size_t> steps_;
  // By step.
  std::map<size_t, size_t> sites_;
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
