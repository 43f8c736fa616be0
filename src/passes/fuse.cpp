#include "ops/builtin.h"
#include "ops/prim.h"
#include "passes/fusion_plan.h"
#include "passes/layout.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

// Outputs and the parts of a concat are written straight to their places. A value that already has
// a place, or needs two, gets there by a copy.
void addCopies(Program& program) {
  for (Operation* op : program.body().snapshot()) {
    if (!op->is(prim::kConcat) && !op->is(kOutputOp)) continue;
    Builder builder(program, *op);
    for (size_t i = op->operands().size(); i-- > 0;) {
      Value* value = op->operand(i);
      const bool computed = value->definingOp() != nullptr && !isWeight(*value->definingOp());
      const bool shared = op->is(kOutputOp) ? std::ranges::count(op->operands(), value) > 1
                                            : value->users().size() > 1;
      if (computed && !shared) continue;
      const Ints order = op->is(kOutputOp) ? Ints() : op->result()->type.layout;
      op->setOperand(i, copyAs(builder(value), order).value());
    }
  }
}

class KernelMaker {
 public:
  KernelMaker(Program& program, FusionPlan& plan, Operation& root)
      : program_(program), plan_(plan), root_(root), location_(root.location) {}

  void make() {
    collect(root_);
    Operation& kernel = root_.block().insert(
        {&program_.registry().at(kKernelOp), inputs_, {}, {root_.result()->type}, location_},
        &root_);
    Block& body = kernel.regions.emplace_back().emplace_back();
    ValueMap mapping;
    for (Value* input : inputs_) mapping[input] = body.addArgument(input->type);
    for (const Operation* member : members_) body.clone(*member, mapping);
    body.insert(
        {&program_.registry().at(kYieldOp), {mapping.at(root_.result())}, {}, {}, location_});
    plan_.stored.erase(root_.result());
    plan_.stored.insert(kernel.result());
    replaceOp(root_, kernel.results());
  }

 private:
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

void makeKernels(Program& program, bool fusing) {
  eraseDeadOps(program.body());
  for (const Operation& op : program.body()) {
    const bool isPrimitive = op.info().isRegistered() && op.info().dialect() == "prim";
    if (!op.is(kOutputOp) && !op.is(kParameterOp) &&
        (!isPrimitive || op.is(prim::kConvTranspose))) {
      fail("{}: {} must be lowered before kernels are formed", program.describe(op), op.name());
    }
  }
  addCopies(program);
  FusionPlan plan = planFusion(program, fusing);
  for (Operation* op : program.body().snapshot()) {
    if (op->is(kOutputOp) || op->is(prim::kConcat) || isWeight(*op)) continue;
    if (plan.stored.contains(op->result()) && !plan.aliases.contains(op->result())) {
      KernelMaker(program, plan, *op).make();
    }
  }
  eraseDeadOps(program.body());
}

}  // namespace

void fuse(Program& program) { makeKernels(program, true); }

void outline(Program& program) { makeKernels(program, false); }

}  // namespace pirc
