#include "ops/prim/define.h"

#include "ir/verifier.h"

namespace pirc::prim {

OpInfo& define(OpRegistry& registry, std::string_view name, int arity, TypeRule rule,
               std::vector<Trait> traits) {
  const auto check = [arity](const Operation& op) {
    expectOperands(op, arity == kOneOrMore ? std::max<size_t>(op.operands().size(), 1) : arity);
    if (op.results().size() != 1) fail("a primitive has one result");
  };
  const auto infer = [typeRule = std::move(rule)](Operation& op, const ShapeRules& rules) {
    for (const Value* operand : op.operands()) {
      if (!operand->type.isTensor()) fail("expected a tensor, but found {}", operand->type.str());
    }
    return std::vector{typeRule(op, rules)};
  };
  return registry.dialect("prim")
      .define(name.substr(name.find('.') + 1), std::move(traits))
      .attach(Verify{check})
      .attach(InferSymbolicShape{infer});
}

void registerPrimitives(OpRegistry& registry) {
  defineSources(registry);
  defineElementwise(registry);
  defineIndexMaps(registry);
  defineConcat(registry);
  defineIndexing(registry);
  defineCall(registry);
  defineReductions(registry);
  defineContractions(registry);
}

Ints fixedShape(const Operation& op) { return constantsOf(op.result()->type.shape).value(); }

int64_t axisOf(const Operation& op) {
  const int64_t axis = op.attr("axis").asInt();
  if (axis != normalizeAxis(axis, op.operand(0)->type.rank())) {
    fail("the axis must count from the front");
  }
  return axis;
}

void expectSameDType(const Type& a, const Type& b) {
  if (a.dtype != b.dtype) fail("element types differ: {} and {}", a.str(), b.str());
}

void requireSizes(const ShapeRules& rules, const Dims& shape) {
  for (const DimExpr size : shape) {
    rules.require(pirc::atLeast(size, 0),
                  [&] { return fmt::format("the shape {} has a negative size", str(shape)); });
  }
}

}  // namespace pirc::prim
