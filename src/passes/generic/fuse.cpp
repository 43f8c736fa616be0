#include "ops/blocks.h"
#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/control_flow.h"
#include "ops/external.h"
#include "ops/kernel.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "passes/generic/copies.h"
#include "passes/generic/fusion_plan.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

class KernelMaker {
 public:
  KernelMaker(Program& program, FusionPlan& plan, Operation& root)
      : program_(program), plan_(plan), root_(root), location_(root.location) {}

  void make() {
    collect(root_);
    Operation& kernel = makeKernel(program_, root_, inputs_, members_, location_);
    if (isComposite(root_)) simplifySizes(kernel);
    plan_.stored.erase(root_.result());
    plan_.stored.insert(kernel.result());
    replaceOp(root_, kernel.results());
  }

 private:
  // A schedule accepted the composite for the sizes that its block's rules give. Since then, a pass
  // may have replaced an operand by a value from outside the block, whose type says less.
  void simplifySizes(const Operation& kernel) const {
    for (Value* operand : compositeIn(kernel)->operands()) {
      for (DimExpr& size : operand->type.shape) size = program_.shapes.simplify(size);
    }
  }

  // Operands first, so that `members_` is in an order that can be executed.
  void collect(const Operation& op) {
    for (Value* operand : op.operands()) {
      if (!seen_.insert(operand).second) continue;
      if (plan_.stored.contains(operand)) {
        inputs_.push_back(operand);
      } else {
        collect(*operand->definingOp());
      }
    }
    if (prim::isContraction(op) || prim::isReduction(op)) location_ = op.location;
    members_.push_back(&op);
  }

  Program& program_;
  FusionPlan& plan_;
  Operation& root_;
  Location location_;
  std::unordered_set<const Value*> seen_;
  Values inputs_;
  std::vector<const Operation*> members_;
};

void expectLowered(const Program& program, const Operation& op) {
  const bool isPrimitive =
      isExternal(op) || (op.info().isRegistered() && op.info().dialect() == "prim");
  const bool isStructure = op.info().has(Trait::Terminator) || op.is(kParameterOp) ||
                           isControlFlow(op) || op.is(kReadStateOp) || op.is(kWriteStateOp) ||
                           isCacheOp(op);
  if (!isStructure && (!isPrimitive || op.is(prim::kConvTranspose))) {
    fail("{}: {} must be lowered before kernels are formed", program.describe(op), op.name());
  }
}

void makeKernels(Program& program, Fusion fusion) {
  eraseDeadOps(program.body());
  forEachBlock(program, [&](Block& block) {
    for (const Operation& op : block) expectLowered(program, op);
    addCopies(program, block);
    FusionPlan plan = planFusion(block, fusion);
    for (Operation* op : block.snapshot()) {
      if (!op->info().has(Trait::Pure) || op->is(prim::kConcat) || op->is(prim::kCall) ||
          isExternal(*op) || isWeight(*op)) {
        continue;
      }
      if (plan.stored.contains(op->result()) && !plan.aliases.contains(op->result())) {
        KernelMaker(program, plan, *op).make();
      }
    }
    eraseDeadOps(block);
    dropLastCopies(program, block);
  });
}

}  // namespace

void fuse(Program& program, const Target& target) {
  makeKernels(program, target.isCuda() ? Fusion::ForGpu : Fusion::ForCpu);
}

void outline(Program& program) { makeKernels(program, Fusion::None); }

}  // namespace pirc
