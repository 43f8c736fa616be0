#include "ops/builtin.h"
#include "ops/paddle/declaration.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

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

}  // namespace

void decompose(Program& program) {
  for (Operation* op : program.body().snapshot()) {
    const std::optional<Values> replacements = withErrorContext(
        [&] { return program.describe(*op); }, [&] { return replacementsFor(program, *op); });
    if (replacements) replaceOp(*op, *replacements);
  }
  eraseDeadOps(program.body());
}

}  // namespace pirc
