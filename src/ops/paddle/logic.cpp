#include "ops/paddle/binary.h"
#include "ops/paddle/indexing.h"
#include "ops/paddle/math.h"
#include "ops/paddle/stored_values.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

Tensor truthOf(Tensor x) { return cast(x, DType::Bool); }

Tensor areEqual(const Call& c) {
  const auto [x, y] = alignedOperands(c);
  const Tensor same = isEqual(x, y);
  if (!isFloat(x.dtype()) || c.real("tolerance") == 0) return same;
  return either(same, isLess(abs(widened(x) - widened(y)), c.real("tolerance")));
}

Tensor allAreTrue(Tensor x) { return reshape(reduce(flattened(x), ScalarOp::Min, {0}), {}); }

Tensor areClose(const Call& c) {
  const Tensor x = widened(c.x());
  const Tensor y = widened(c.tensor("y"));
  const Tensor relative = scalarOrText(c, "rtol", "rtol_text", x.dtype()) * abs(y);
  const Tensor margin = relative + scalarOrText(c, "atol", "atol_text", x.dtype());
  // As in Paddle, the margin around an infinite `y` takes in every number.
  const Tensor close = either(isAtMost(abs(x - y), margin), isEqual(x, y));
  return c.flag("equal_nan") ? either(close, both(isNan(x), isNan(y))) : close;
}

// Tensors of different shapes are unequal.
Tensor areIdentical(const Call& c) {
  Tensor x = c.x();
  Tensor y = c.tensor("y");
  if (x.rank() != y.rank()) return scalar(c.builder(), DType::Bool, 0);
  DimExpr mismatch = 0;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const DimExpr common = min(x.dim(axis), y.dim(axis));
    mismatch = mismatch + max(x.dim(axis), y.dim(axis)) - common;
    x = slice(x, axis, 0, common);
    y = slice(y, axis, 0, common);
  }
  const Tensor same =
      isFloat(x.dtype()) ? isLess(abs(widened(x) - widened(y)), 1e-8) : isEqual(x, y);
  return both(allAreTrue(same), isEqual(sizeAs(c.builder(), DType::Int64, mismatch), 0));
}

// A logical shift clears the bits that the sign has filled.
Tensor shiftRight(const Call& c) {
  const Tensor count = c.tensor("y");
  const Tensor shifted = apply(ScalarOp::ShiftRight, {c.x(), count});
  if (c.flag("is_arithmetic") || !isSigned(count.dtype())) return shifted;
  const double width = 8.0 * static_cast<double>(sizeOf(count.dtype()));
  const Tensor kept = apply(ScalarOp::ShiftLeft, {1, width - count}) - 1;
  const Tensor isInRange = both(isLess(-1, count), isLess(count, width));
  return select(isInRange, apply(ScalarOp::And, {shifted, kept}), 0);
}

void declareBitwise(Declarer& ops) {
  for (const ScalarOp op : {ScalarOp::And, ScalarOp::Or, ScalarOp::Xor}) {
    const std::string name = fmt::format("bitwise_{}", infoOf(op).name);
    declareBinary(ops, name, name, [op](Tensor x, Tensor y) { return apply(op, {x, y}); });
  }
  declareUnary(ops, "bitwise_not", "bitwise_not", [](Tensor x) {
    if (x.dtype() == DType::Bool) return isFalse(x);
    return apply(ScalarOp::Xor, {x, isSigned(x.dtype()) ? -1.0 : 255.0});
  });
  const std::string_view shift = "Tensor x, Tensor y, bool is_arithmetic=true -> Tensor(out)";
  ops.define("bitwise_right_shift", shift).expands(shiftRight);
  ops.define("bitwise_left_shift", shift).expands([](const Call& c) {
    return apply(ScalarOp::ShiftLeft, {c.x(), c.tensor("y")});
  });
}

}  // namespace

void declareLogic(Declarer& ops) {
  const auto binary = [&](const std::string& name, const auto& function) {
    declareBinary(ops, name, name, function);
  };
  const auto equality = [&](const std::string& name, Tensor (*function)(const Call&)) {
    // Paddle 3 takes floats within 1e-15 of each other to be equal, and Paddle 2 within 1e-8.
    ops.define(name, "Tensor x, Tensor y, int axis=-1, float tolerance=1e-15 -> Tensor(out)")
        .legacy(name, "", {{"tolerance", 1e-8}})
        .expands(function);
  };
  equality("equal", areEqual);
  equality("not_equal", [](const Call& c) { return isFalse(areEqual(c)); });
  binary("less_than", [](Tensor x, Tensor y) { return isLess(x, y); });
  binary("less_equal", [](Tensor x, Tensor y) { return isAtMost(x, y); });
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

  ops.define("masked_fill", "Tensor x, Tensor mask, Tensor value -> Tensor(out)")
      .expands([](const Call& c) {
        return select(c.tensor("mask"), cast(c.tensor("value"), c.x().dtype()), c.x());
      });

  const std::string_view closeness =
      "Tensor x, Tensor y, Scalar rtol=1e-5, Scalar atol=1e-8, bool equal_nan=false, "
      "str rtol_text='', str atol_text='' -> Tensor(out)";
  const std::string_view renames = "Input=x, Other=y, rtol=rtol_text, atol=atol_text";
  ops.define("isclose", closeness).legacy("isclose", renames).expands(areClose);
  ops.define("allclose", closeness).legacy("allclose", renames).expands([](const Call& c) {
    return allAreTrue(areClose(c));
  });

  ops.define("equal_all", "Tensor x, Tensor y -> Tensor(out)")
      .legacy("equal_all")
      .expands(areIdentical);

  declareUnary(ops, "is_empty", "is_empty", [](Tensor x) {
    return isEqual(sizeAs(x.builder(), DType::Int64, x.type().count()), 0);
  });

  declareBitwise(ops);
}

}  // namespace pirc::paddle
