#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/cpu/passes.h"

namespace pirc {
namespace {

using namespace prim;

Value* asReduction(Program& program, Operation& op) {
  if (!op.is(kMatmul) || !typesOf(op).isUniform() || op.result()->type.dtype != DType::Float32 ||
      op.result()->type.shape.back() != 1 || op.operand(0)->users().size() != 1) {
    return nullptr;
  }
  // After such a function, as before a contraction, no earlier result counts as needed exactly.
  const std::optional<ScalarOp> function = scalarOpOf(op.operand(0)->definingOp());
  if (!function || infoOf(*function).unary == nullptr || infoOf(*function).cost <= 1) {
    return nullptr;
  }
  Builder builder(program, op);
  const Tensor terms = builder(op.operand(0)) * moveAxis(builder(op.operand(1)), -1, -2);
  return reduce(terms, ScalarOp::Add, {terms.rank() - 1}).value();
}

}  // namespace

void sumProducts(Program& program) {
  rewriteEverywhere(program, {std::bind_front(asReduction, std::ref(program))});
}

}  // namespace pirc
