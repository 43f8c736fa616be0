// A model's `run` function while it is built: its calls of the runtime, and its buffers' addresses.
#pragma once

#include <map>

#include "codegen/host/abi_layout.h"
#include "codegen/host/size_emitter.h"

namespace pirc::lowering {

using Llvm = llvm::Value*;

Llvm at(IrBuilder& ir, Llvm base, size_t bytes);
Llvm pointerAt(IrBuilder& ir, Llvm base, size_t bytes);

class RunFrame {
 public:
  // `mostArguments` is the most words that a launch passes.
  RunFrame(const AbiLayout& abi, const HostProgram& host, llvm::Function& function,
           size_t mostArguments);

  IrBuilder& ir() { return ir_; }
  SizeEmitter& sizes() { return sizes_; }
  llvm::BasicBlock* newBlock();
  void when(Llvm condition, const std::function<void()>& emit);
  // A new local variable.
  Llvm words(size_t count);
  // The one array in which calls pass their words.
  Llvm arguments() const { return arguments_; }
  Llvm asArray(const Dims& shape);

  Llvm placeOf(Llvm base, AbiField member);
  Llvm pointerIn(Llvm base, AbiField member);
  // A pointer in the runtime's `pirc_frame`.
  Llvm field(AbiField member);
  Llvm stateValue(int64_t slot);
  void callUnchecked(AbiField member, std::vector<Llvm> arguments);
  // Returns from the run if the call fails.
  void callChecked(AbiField member, std::vector<Llvm> arguments);
  void failIf(Llvm condition, Llvm status);

  const Buffer& buffer(size_t index) const;
  // The first use of a buffer writes it, and is in the block that it belongs to.
  Llvm startOf(const View& view);
  Llvm addressOf(const View& view);
  // From here on, the buffer lies at `start`.
  void hold(size_t index, Llvm start) { held_[index] = start; }
  void release(size_t index);
  // Where the pointer to a slot's or a cache's memory is kept, since that may move.
  Llvm cellOf(size_t index);
  // From a device, it waits for the kernels before it.
  Llvm load(const View& scalar, llvm::Type* type);

 private:
  Llvm obtain(AbiField member, std::vector<Llvm> arguments);
  Llvm placeOutput(int64_t index);

  const AbiLayout& abi_;
  const HostProgram& host_;
  llvm::Function& function_;
  Llvm frame_;
  IrBuilder ir_;
  SizeEmitter sizes_;
  EarlyExit failure_;
  Llvm arguments_, receiver_;
  // By buffer.
  std::vector<Llvm> held_, offsets_;
  std::map<size_t, Llvm> cells_;
};

}  // namespace pirc::lowering
