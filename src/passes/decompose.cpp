#include "ops/builtin.h"
#include "ops/control_flow.h"
#include "ops/paddle/declaration.h"
#include "passes/blocks.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

void decomposeOp(Program& program, Operation& op);

void inlineBranch(Program& program, Operation& op, const Block& taken) {
  ValueMap mapping;
  std::vector<Operation*> copies;
  for (const Operation& inner : taken) copies.push_back(&op.block().clone(inner, mapping, &op));
  const Values results = copies.back()->operands();
  copies.back()->erase();
  copies.pop_back();
  replaceOp(op, results);
  for (Operation* copy : copies) decomposeOp(program, *copy);
}

std::optional<Values> replacementsFor(Program& program, Operation& op) {
  if (const auto* declaration = op.find<paddle::Declaration>()) {
    Builder builder(program, op);
    return mapTo(declaration->decompose(op, builder), std::mem_fn(&Tensor::value));
  }
  if (const Operation* list = definedBy(op.operand(0), kCombineOp)) {
    if (op.is(kListSplitOp)) return list->operands();
    if (op.is(kListSliceOp)) return Values{list->operand(op.attr("index").asInt())};
  }
  return std::nullopt;
}

void decomposeOp(Program& program, Operation& op) {
  if (const Block* taken = op.is(kIfOp) ? branchTaken(op) : nullptr) {
    return inlineBranch(program, op, *taken);
  }
  const std::optional<Values> replacements = withErrorContext(
      [&] { return program.describe(op); }, [&] { return replacementsFor(program, op); });
  if (replacements) replaceOp(op, *replacements);
}

}  // namespace

void decompose(Program& program) {
  forEachBlock(program, [&](Block& block) {
    for (Operation* op : block.snapshot()) decomposeOp(program, *op);
  });
  eraseDeadOps(program.body());
}

}  // namespace pirc
