#include "codegen/host/launches.h"

#include "ops/external.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::lowering {

using llvm::BasicBlock;

namespace {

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

}  // namespace

size_t mostLaunchArguments(const HostProgram& host, const StepCalls& calls) {
  size_t most = 0;
  for (size_t i = 0; i < calls.size(); ++i) {
    most = std::max(most, argumentsFor(host.steps[i].views, calls[i], host.device.has_value()));
  }
  return most;
}

LaunchEmitter::LaunchEmitter(ObjectBuilder& object, const AbiLayout& abi, const HostProgram& host,
                             const StepCalls& calls, RunFrame& frame)
    : object_(object),
      host_(host),
      calls_(calls),
      frame_(frame),
      ir_(frame.ir()),
      sizes_(frame.sizes()),
      launch_(frame.words(abi.sizeOf<pirc_launch>() / sizeof(int64_t))) {
  for (size_t i = 0; i < calls.size(); ++i) {
    if (isExternal(*host.steps[i].kernel)) sites_.emplace(i, sites_.size());
  }
  ir_.CreateStore(frame.arguments(), frame.placeOf(launch_, &pirc_launch::arguments));
}

// What `valueOf` gives for the first alternative whose condition holds. Those for which it gives
// null do not care.
Llvm LaunchEmitter::choose(std::span<const KernelCall> calls, std::span<const Llvm> conditions,
                           const std::function<Llvm(const KernelCall&)>& valueOf) {
  Llvm chosen = nullptr;
  for (size_t i = calls.size(); i-- > 0;) {
    Llvm value = valueOf(calls[i]);
    if (value == nullptr || value == chosen) continue;
    chosen = chosen == nullptr ? value : ir_.CreateSelect(conditions[i], value, chosen);
  }
  return chosen;
}

std::vector<Llvm> LaunchEmitter::conditionsOf(std::span<const KernelCall> calls) {
  return mapTo(calls, [&](const KernelCall& call) { return sizes_.holds(call.condition); });
}

void LaunchEmitter::launchStep(size_t index) {
  const Step& step = host_.steps[index];
  const std::vector<KernelCall>& calls = calls_[index];
  launch(index, step.views, calls, step.flops, step.bytes);
  for (const KernelCall& call : calls) {
    if (call.parts.empty()) continue;
    // Memory is obtained outside the branch, as it is released there.
    for (const PartialStep& part : call.parts) {
      for (const View& view : part.views) frame_.startOf(view);
    }
    Llvm isChosen = choose(calls, conditionsOf(calls), [&](const KernelCall& each) -> Llvm {
      return ir_.getInt1(&each == &call);
    });
    frame_.when(isChosen, [&] {
      for (const PartialStep& part : call.parts) launchPart(index, part);
    });
  }
}

// The step's own launch has told a profile of the work.
void LaunchEmitter::launchPart(size_t index, const PartialStep& part) {
  Llvm tasks = choose(part.calls, conditionsOf(part.calls),
                      [&](const KernelCall& call) { return sizes_.size(call.tasks); });
  frame_.when(ir_.CreateICmpSGT(tasks, ir_.getInt64(0)),
              [&] { launch(index, part.views, part.calls, 0, 0); });
}

void LaunchEmitter::launch(size_t index, const std::vector<View>& views,
                           const std::vector<KernelCall>& calls, DimExpr flops, DimExpr bytes) {
  std::vector<Llvm> arguments =
      mapTo(views, [&](const View& view) { return frame_.addressOf(view); });
  if (calls.empty()) return;
  const bool callsOut = sites_.contains(index);
  if (host_.device && !callsOut && !prim::isLibraryCall(*host_.steps[index].kernel)) {
    arguments.push_back(frame_.field(&pirc_frame::scratch));
  }
  const std::vector<Llvm> conditions = conditionsOf(calls);
  llvm::PHINode* number = nullptr;
  if (std::ranges::any_of(calls, [](const KernelCall& call) { return call.launches != 1; })) {
    number = beginCountedLoop();
  }
  const auto chooseSize = [&](const std::function<std::optional<DimExpr>(const KernelCall&)>& of) {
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
    ir_.CreateStore(arguments[i], at(ir_, frame_.arguments(), i * sizeof(int64_t)));
  }
  const auto set = [&](AbiField member, Llvm value) {
    ir_.CreateStore(value, frame_.placeOf(launch_, member));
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
  frame_.callChecked(callsOut ? &pirc_frame::call : &pirc_frame::launch, {launch_});
  if (number != nullptr) endCountedLoop(number, chooseSize(&KernelCall::launches));
}

// The loop runs at least once, so later code can use the sizes that it computes.
llvm::PHINode* LaunchEmitter::beginCountedLoop() {
  BasicBlock* before = ir_.GetInsertBlock();
  BasicBlock* body = frame_.newBlock();
  ir_.CreateBr(body);
  ir_.SetInsertPoint(body);
  llvm::PHINode* counter = ir_.CreatePHI(ir_.getInt64Ty(), 2);
  counter->addIncoming(ir_.getInt64(0), before);
  frame_.callChecked(&pirc_frame::check_cancelled, {});
  return counter;
}

void LaunchEmitter::endCountedLoop(llvm::PHINode* counter, Llvm tripCount) {
  Llvm next = ir_.CreateAdd(counter, ir_.getInt64(1));
  counter->addIncoming(next, ir_.GetInsertBlock());
  BasicBlock* after = frame_.newBlock();
  ir_.CreateCondBr(ir_.CreateICmpSLT(next, tripCount), counter->getParent(), after);
  ir_.SetInsertPoint(after);
}

}  // namespace pirc::lowering
