#include "ops/paddle/binary.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// Unlike the primitive, Paddle's maximum and minimum keep a NaN of either side.
Tensor extremum(ScalarOp op, Tensor x, Tensor y) {
  const Tensor chosen = apply(op, {x, y});
  return isFloat(x.dtype()) ? select(isNan(y), y, chosen) : chosen;
}

Tensor floorQuotient(Tensor x, Tensor y) {
  if (!isInteger(x.dtype())) unsupported(fmt::format("whole division of {}", nameOf(x.dtype())));
  return floorDivide(x, y);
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
  const auto binary = std::bind_front(declareBinary, std::ref(ops));
  binary("add", "elementwise_add", [](Tensor x, Tensor y) { return x + y; });
  binary("subtract", "elementwise_sub", [](Tensor x, Tensor y) { return x - y; });
  binary("multiply", "elementwise_mul", [](Tensor x, Tensor y) {
    return apply(x.dtype() == DType::Bool ? ScalarOp::And : ScalarOp::Mul, {x, y});
  });
  binary("divide", "elementwise_div", [](Tensor x, Tensor y) { return x / y; });
  binary("floor_divide", "elementwise_floordiv", floorQuotient);
  binary("remainder", "elementwise_mod",
         [](Tensor x, Tensor y) { return x - floorQuotient(x, y) * y; });
  binary("maximum", "elementwise_max", std::bind_front(extremum, ScalarOp::Max));
  binary("minimum", "elementwise_min", std::bind_front(extremum, ScalarOp::Min));

  ops.define("add_n", "Tensor[] inputs -> Tensor(out)").legacy("sum", "X=inputs").expands(addAll);

  ops.define("scale",
             "Tensor x, Scalar scale=1, Scalar bias=0, bool bias_after_scale=true -> Tensor(out)")
      .legacy("scale", "ScaleTensor=scale")
      .expands(scale);

  ops.define("increment", "Tensor x, float value=1 -> Tensor(out)")
      .legacy("increment", "step=value")
      .expands([](const Call& c) { return c.x() + c.real("value"); });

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
