#include "ops/paddle/binary.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

Tensor truthOf(Tensor x) { return cast(x, DType::Bool); }

Tensor isFalse(Tensor x) { return isEqual(truthOf(x), 0); }

Tensor areEqual(const Call& c) {
  const auto [x, y] = alignedOperands(c);
  const Tensor same = isEqual(x, y);
  if (!isFloat(x.dtype()) || c.real("tolerance") == 0) return same;
  return apply(ScalarOp::Or, {same, isLess(abs(x - y), c.real("tolerance"))});
}

Tensor isAtMost(Tensor x, Tensor y) { return apply(ScalarOp::LessEqual, {x, y}); }

}  // namespace

void declareLogic(Declarer& ops) {
  const auto binary = [&](const std::string& name, const auto& function) {
    declareBinary(ops, name, name, function);
  };
  const auto equality = [&](const std::string& name, Tensor (*function)(const Call&)) {
    // Paddle 2 takes floats within 1e-8 of each other to be equal.
    ops.define(name, "Tensor x, Tensor y, int axis=-1, float tolerance=0 -> Tensor(out)")
        .legacy(name, "", {{"tolerance", 1e-8}})
        .expands(function);
  };
  equality("equal", areEqual);
  equality("not_equal", [](const Call& c) { return isFalse(areEqual(c)); });
  binary("less_than", [](Tensor x, Tensor y) { return isLess(x, y); });
  binary("less_equal", isAtMost);
  binary("greater_than", [](Tensor x, Tensor y) { return isLess(y, x); });
  binary("greater_equal", [](Tensor x, Tensor y) { return isAtMost(y, x); });

  const auto connective = [&](const std::string& name, ScalarOp op) {
    binary(name, [op](Tensor x, Tensor y) {
      const Tensor left = truthOf(x);
      return apply(op, {left, truthOf(y)});
    });
  };
  connective("logical_and", ScalarOp::And);
  connective("logical_or", ScalarOp::Or);
  connective("logical_xor", ScalarOp::NotEqual);

  ops.define("logical_not", "Tensor x -> Tensor(out)")
      .legacy("logical_not")
      .expands([](const Call& c) { return isFalse(c.x()); });

  ops.define("where", "Tensor condition, Tensor x, Tensor y -> Tensor(out)")
      .legacy("where")
      .expands([](const Call& c) { return select(c.tensor("condition"), c.x(), c.tensor("y")); });
}

}  // namespace pirc::paddle
