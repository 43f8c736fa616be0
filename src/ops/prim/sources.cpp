#include "ops/prim/define.h"
#include "support/text.h"

namespace pirc::prim {

void defineSources(OpRegistry& registry) {
  define(registry, kConstant, 0, [](const Operation& op, const ShapeRules&) {
    const Literal& value = op.attr("value").asLiteral();
    return isLearned(op) ? Type::tensor(value.dtype(), toDims(value.shape())) : Type::of(value);
  });

  define(registry, kDims, 0, [](const Operation& op, const ShapeRules&) {
    Type type = Type::tensor(op.attr("dtype").asDType(), toDims(op.attr("shape").asInts()));
    type.data = op.attr("values").asDims();
    if (!isInteger(type.dtype) || type.count() != std::ssize(*type.data)) {
      fail("the values {} do not fit the type {}", str(*type.data), type.str());
    }
    return type;
  });

  define(registry, kIota, 0, [](const Operation& op, const ShapeRules& rules) {
    const Dims shape = {op.attr("size").asDim()};
    requireSizes(rules, shape);
    return Type::tensor(DType::Int64, shape);
  }).attach(Evaluate{[](const Operation& op, std::span<const Literal>) {
    return Literal::ofInts(DType::Int64, fixedShape(op), sequence(0, fixedShape(op)[0]));
  }});
}

Tensor constant(Builder& builder, Literal value) {
  return builder.create(kConstant, {}, {{"value", std::move(value)}});
}

Tensor learned(Builder& builder, Literal value) {
  return builder.create(kConstant, {}, {{"value", std::move(value)}, {"learned", true}});
}

bool isLearned(const Operation& op) {
  return op.attributes.contains("learned") && op.attr("learned").asBool();
}

Tensor scalar(Builder& builder, DType dtype, double value) {
  return constant(builder, Literal::ofReals(dtype, {}, {&value, 1}));
}

Tensor dims(Builder& builder, DType dtype, const Ints& shape, const Dims& values) {
  if (const std::optional<Ints> fixed = constantsOf(values)) {
    return constant(builder, Literal::ofInts(dtype, shape, *fixed));
  }
  return builder.create(kDims, {}, {{"dtype", dtype}, {"shape", shape}, {"values", values}});
}

Tensor sizeAs(Builder& builder, DType dtype, DimExpr size) {
  return cast(dims(builder, DType::Int64, {}, {size}), dtype);
}

Tensor iota(Builder& builder, DimExpr size) { return builder.create(kIota, {}, {{"size", size}}); }

}  // namespace pirc::prim
