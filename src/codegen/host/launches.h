// Host code that chooses among a step's kernels, and launches one.
#pragma once

#include "codegen/host/run_frame.h"
#include "codegen/llvm/object.h"

namespace pirc::lowering {

// The most words that a launch passes: its buffers, a GPU's scratch memory, and its sizes.
size_t mostLaunchArguments(const HostProgram& host, const StepCalls& calls);

class LaunchEmitter {
 public:
  LaunchEmitter(ObjectBuilder& object, const AbiLayout& abi, const HostProgram& host,
                const StepCalls& calls, RunFrame& frame);

  void launchStep(size_t index);

 private:
  Llvm choose(std::span<const KernelCall> calls, std::span<const Llvm> conditions,
              const std::function<Llvm(const KernelCall&)>& valueOf);
  std::vector<Llvm> conditionsOf(std::span<const KernelCall> calls);
  void launchPart(size_t index, const PartialStep& part);
  void launch(size_t index, const std::vector<View>& views, const std::vector<KernelCall>& calls,
              DimExpr flops, DimExpr bytes);
  llvm::PHINode* beginCountedLoop();
  void endCountedLoop(llvm::PHINode* counter, Llvm tripCount);

  ObjectBuilder& object_;
  const HostProgram& host_;
  const StepCalls& calls_;
  RunFrame& frame_;
  IrBuilder& ir_;
  SizeEmitter& sizes_;
  Llvm launch_;
  // By step, the number of a call of outside code.
  std::map<size_t, size_t> sites_;
};

}  // namespace pirc::lowering
