#include "ops/prim/define.h"

#include "ir/verifier.h"
#include "ops/inference.h"
#include "ops/prim/groups.h"
#include "ops/prim/round_to_levels.h"
#include "support/text.h"

namespace pirc::prim {

namespace {

OpInfo& defineChecked(OpRegistry& registry, std::string_view name, Verify check,
                      std::function<std::vector<Type>(Operation&, const ShapeRules&)> rule,
                      std::vector<Trait> traits) {
  const auto infer = [typeRule = std::move(rule)](Operation& op, const ShapeRules& rules) {
    for (const Value* operand : op.operands()) {
      if (!operand->type.isTensor()) fail("expected a tensor, but found {}", operand->type.str());
    }
    return typeRule(op, rules);
  };
  const size_t dot = name.find('.');
  return registry.dialect(std::string(name.substr(0, dot)))
      .define(name.substr(dot + 1), std::move(traits))
      .attach(std::move(check))
      .attach(InferSymbolicShape{infer});
}

}  // namespace

OpInfo& define(OpRegistry& registry, std::string_view name, Arity arity, TypeRule rule,
               std::vector<Trait> traits) {
  const auto check = [arity](const Operation& op) {
    expectOperands(op, std::clamp<size_t>(op.operands().size(), arity.least, arity.most));
    if (op.results().size() != 1) fail("a primitive has one result");
  };
  const auto infer = [typeRule = std::move(rule)](Operation& op, const ShapeRules& rules) {
    return std::vector{typeRule(op, rules)};
  };
  return defineChecked(registry, name, {check}, infer, std::move(traits));
}

OpInfo& defineVariadic(OpRegistry& registry, std::string_view name,
                       std::function<std::vector<Type>(Operation&, const ShapeRules&)> rule,
                       std::vector<Trait> traits) {
  const auto check = [](const Operation& op) { expectOperands(op, op.operands().size()); };
  return defineChecked(registry, name, {check}, std::move(rule), std::move(traits));
}

Tensors createVariadic(Builder& builder, std::string_view name, const Tensors& operands,
                       Attributes attributes) {
  Operation& op = builder.insert(name, operands, std::move(attributes));
  inferOp(builder.rules().program(), op);
  return mapTo(op.results(), std::ref(builder));
}

void registerPrimitives(OpRegistry& registry) {
  defineSources(registry);
  defineElementwise(registry);
  defineIndexMaps(registry);
  defineConcat(registry);
  defineIndexing(registry);
  defineCall(registry);
  defineGenerator(registry);
  defineExternal(registry);
  defineCollectives(registry);
  defineReductions(registry);
  defineContractions(registry);
  defineAttention(registry);
  defineRecurrence(registry);
  defineRoundToLevels(registry);
  defineGroups(registry);
  defineRequire(registry);
}

Ints fixedShape(const Operation& op) { return constantsOf(op.result()->type.shape).value(); }

int64_t axisOf(const Operation& op) {
  const int64_t axis = op.attr(kAxisAttribute).asInt();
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
