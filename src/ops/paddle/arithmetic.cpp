#include "ops/paddle/declaration.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// Legacy ops can line the operand of lower rank up with `axis` of the other, instead of its end.
Tensor alignedAt(Tensor x, int64_t axis, int64_t rank) {
  if (axis == -1 || x.rank() == rank) return x;
  Dims shape = x.shape();
  while (!shape.empty() && shape.back() == 1 && axis + std::ssize(shape) > rank) shape.pop_back();
  if (axis < 0 || axis + std::ssize(shape) > rank) {
    fail("{} does not fit at axis {} of rank {}", str(x.shape()), axis, rank);
  }
  shape.insert(shape.begin(), axis, 1);
  shape.resize(rank, 1);
  return reshape(x, shape);
}

// Unlike the primitive, Paddle's maximum and minimum keep a NaN of either side.
Tensor extremum(ScalarOp op, Tensor x, Tensor y) {
  const Tensor chosen = apply(op, {x, y});
  return isFloat(x.dtype()) ? select(isNan(y), y, chosen) : chosen;
}

Tensor addAll(const Call& c) {
  const Tensors terms = c.tensors("inputs");
  Tensor sum = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    if (sum.rank() > 0 && terms[i].rank() > 0) {
      c.rules().unify(sum.shape(), terms[i].shape(), "the terms' shapes");
    }
    sum = sum + terms[i];
  }
  return sum;
}

Tensor scale(const Call& c) {
  const Tensor x = c.x();
  const Tensor factor = c.scalar("scale", x.dtype());
  const Tensor bias = c.scalar("bias", x.dtype());
  return c.flag("bias_after_scale") ? x * factor + bias : (x + bias) * factor;
}

}  // namespace

void declareArithmetic(Declarer& ops) {
  const auto binary = [&](std::string_view name, std::string legacy, auto function) {
    ops.define(name, "Tensor x, Tensor y, int axis=-1 -> Tensor(out)")
        .legacy(std::move(legacy))
        .expands([=](const Call& c) {
          const int64_t rank = std::max(c.x().rank(), c.tensor("y").rank());
          const Tensor x = alignedAt(c.x(), c.integer("axis"), rank);
          return function(x, alignedAt(c.tensor("y"), c.integer("axis"), rank));
        });
  };
  binary("add", "elementwise_add", [](Tensor x, Tensor y) { return x + y; });
  binary("subtract", "elementwise_sub", [](Tensor x, Tensor y) { return x - y; });
  binary("multiply", "elementwise_mul", [](Tensor x, Tensor y) {
    return apply(x.dtype() == DType::Bool ? ScalarOp::And : ScalarOp::Mul, {x, y});
  });
  binary("divide", "elementwise_div", [](Tensor x, Tensor y) { return x / y; });
  binary("maximum", "elementwise_max", std::bind_front(extremum, ScalarOp::Max));
  binary("minimum", "elementwise_min", std::bind_front(extremum, ScalarOp::Min));

  ops.define("add_n", "Tensor[] inputs -> Tensor(out)").legacy("sum", "X=inputs").expands(addAll);

  ops.define("scale",
             "Tensor x, Scalar scale=1, Scalar bias=0, bool bias_after_scale=true -> Tensor(out)")
      .legacy("scale", "ScaleTensor=scale")
      .expands(scale);

  ops.define("clip", "Tensor x, Scalar min, Scalar max -> Tensor(out)")
      .legacy("clip")
      .expands([](const Call& c) {
        const Tensor low = c.scalar("min", c.x().dtype());
        return clamp(c.x(), low, c.scalar("max", c.x().dtype()));
      });

  ops.define("cast", "Tensor x, DataType dtype, DataType? in_dtype -> Tensor(out)")
      .legacy("cast", "out_dtype=dtype")
      .expands([](const Call& c) { return cast(c.x(), c.dtype("dtype")); });
}

}  // namespace pirc::paddle
