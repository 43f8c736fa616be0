// Host code that computes sizes, each once, and can leave early.
#pragma once

#include <unordered_map>

#include "analysis/known_sizes.h"
#include "codegen/llvm/arithmetic.h"
#include "plan/host_program.h"

namespace pirc::lowering {

// The place of a symbol among the model's.
int64_t symbolIndex(const Program& program, DimExpr symbol);

// One way out of a function, which many places take, each with a value of its own.
class EarlyExit {
 public:
  // `finish` turns that value into the function's result.
  using Finish = std::function<llvm::Value*(IrBuilder&, llvm::Value*)>;
  explicit EarlyExit(Finish finish = {}) : finish_(std::move(finish)) {}

  void takeIf(IrBuilder& ir, llvm::Value* condition, llvm::Value* value);

 private:
  Finish finish_;
  llvm::PHINode* value_ = nullptr;
};

class SizeEmitter {
 public:
  // The plan comes first, and checks all that follows from the inputs' shapes. The run relies on
  // that, and checks only what depends on data.
  enum class EntryPoint { Plan, Run };

  // A size that leaves int64 takes `rejection`, with PIRC_PLAN_OVERFLOW.
  SizeEmitter(const HostProgram& host, EntryPoint entryPoint, IrBuilder& ir, llvm::Value* symbols,
              EarlyExit rejection);

  llvm::Value* size(DimExpr expr);
  llvm::Value* holds(const Condition& condition);
  // Takes the rejection, with `number`, unless the condition holds.
  void check(const Condition& condition, int64_t number);
  void rejectIf(llvm::Value* condition, int64_t number);

  const KnownSizes& known() const { return known_; }
  // Writes a symbol's value where the runtime and later code find it.
  void bind(DimExpr symbol, llvm::Value* value);
  // Makes later code load the symbol again, since its value may have changed.
  void forget(DimExpr symbol);
  // What is computed or bound during `emit` is forgotten afterwards.
  void scoped(const std::function<void()>& emit);

  // Where each buffer of the plan starts, by buffer, and last where the workspace ends.
  std::vector<llvm::Value*> workspaceOffsets();

 private:
  llvm::Value* compute(DimExpr expr);
  llvm::Value* valueOfSymbol(DimExpr symbol);
  llvm::Value* slotOf(DimExpr symbol);
  llvm::Value* larger(llvm::Value* a, llvm::Value* b);
  llvm::Value* arithmetic(ScalarOp op, llvm::Value* a, llvm::Value* b, bool checked);
  llvm::Value* quotient(DimExpr a, DimExpr b);

  const HostProgram& host_;
  EntryPoint entryPoint_;
  IrBuilder& ir_;
  llvm::Value* symbols_;
  EarlyExit rejection_;
  KnownSizes known_;
  std::unordered_map<DimExpr, llvm::Value*> sizes_;
};

}  // namespace pirc::lowering
