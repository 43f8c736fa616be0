#include "ops/blocks.h"
#include "ops/inference.h"
#include "ops/prim.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

bool isFilledWith(const Value* value, double number) {
  if (const Operation* spread = definedBy(value, prim::kBroadcast)) {
    return isFilledWith(spread->operand(0), number);
  }
  const std::optional<Literal> contents = knownContents(value->type);
  return contents && std::ranges::count(contents->reals(), number) == contents->count();
}

// The one liberty taken with floats: -0 + 0 stays -0.
Value* dropIdentity(Operation& op) {
  const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op);
  const bool additive = scalarOp == ScalarOp::Add || scalarOp == ScalarOp::Sub;
  if (!additive && scalarOp != ScalarOp::Mul && scalarOp != ScalarOp::Div) return nullptr;
  const double identity = additive ? 0 : 1;
  if (isFilledWith(op.operand(1), identity)) return op.operand(0);
  const bool commutes = scalarOp == ScalarOp::Add || scalarOp == ScalarOp::Mul;
  return commutes && isFilledWith(op.operand(0), identity) ? op.operand(1) : nullptr;
}

Value* joinIndexMaps(Program& program, Operation& op) {
  const Operation* inner = definedBy(op.operand(0), op.name());
  if (inner == nullptr) return nullptr;
  Builder builder(program, op);
  const Tensor source = builder(inner->operand(0));
  if (op.is(prim::kReshape)) return prim::reshape(source, op.result()->type.shape).value();
  if (op.is(prim::kBroadcast)) return prim::broadcastTo(source, op.result()->type.shape).value();
  if (!op.is(prim::kTranspose)) return nullptr;
  const Ints first = prim::permutationOf(*inner);
  const Ints order = mapTo(prim::permutationOf(op), [&](int64_t axis) { return first[axis]; });
  return prim::transpose(source, order).value();
}

// A size that IR text states may print like the size in a type, and still not be the same DimExpr.
Attribute withSimplestSizes(const Attribute& attribute, const ShapeContext& shapes) {
  if (attribute.is<DimExpr>()) return shapes.simplify(attribute.asDim());
  if (!attribute.is<Attribute::List>()) return attribute;
  return mapTo(attribute.asList(),
               [&](const Attribute& item) { return withSimplestSizes(item, shapes); });
}

}  // namespace

void simplify(Program& program) {
  forEachBlock(program, [&](Block& block) {
    for (Operation& op : block) {
      if (!op.info().has(Trait::Pure)) continue;
      for (auto& [name, value] : op.attributes) value = withSimplestSizes(value, program.shapes);
    }
  });
  rewriteEverywhere(program, {dropIdentity, std::bind_front(joinIndexMaps, std::ref(program))});
}

}  // namespace pirc
