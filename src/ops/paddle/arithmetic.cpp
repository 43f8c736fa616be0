#include "ops/inference.h"
#include "ops/paddle/binary.h"
#include "ops/paddle/math.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// Unlike the primitive, Paddle's maximum and minimum keep a NaN of either side.
Tensor extremum(ScalarOp op, Tensor x, Tensor y) {
  const Tensor chosen = apply(op, {x, y});
  return isFloat(x.dtype()) ? select(isNan(y), y, chosen) : chosen;
}

// These take the number where one side is a NaN.
Tensor numericExtremum(ScalarOp op, Tensor x, Tensor y) {
  const Tensor chosen = apply(op, {x, y});
  return isFloat(x.dtype()) ? select(isNan(x), y, chosen) : chosen;
}

// Whether the contents are sizes or constants, and the program's rules prove `condition` of each.
bool provesOfEach(Tensor x, const std::function<Condition(DimExpr)>& condition) {
  return x.type().data && std::ranges::all_of(*x.type().data, [&](DimExpr element) {
           return x.builder().rules().context().proves(condition(element));
         });
}

// An integer 0 fails the run, unless there is nothing to divide by it.
void requireDivisor(Tensor x, Tensor y) {
  const auto isPositive = [](DimExpr divisor) { return pirc::atLeast(divisor, 1); };
  if (!isInteger(y.dtype()) || provesOfEach(y, isPositive)) return;
  Tensor isFine = cast(y, DType::Bool);
  const DimExpr count = product(x.builder().rules().broadcast(x.shape(), y.shape()));
  const std::optional<Literal> known = knownContents(y.type());
  if (count.range().min < 1 && (!known || contains(known->ints(), 0))) {
    isFine = either(isFine, isEqual(sizeAs(x.builder(), DType::Int64, count), 0));
  }
  requireAll(isFine, "an integer is divided by zero");
}

Tensor quotientOf(Tensor x, Tensor y) {
  requireDivisor(x, y);
  return x / y;
}

Tensor differInSign(Tensor rest, Tensor divisor) {
  return select(isLess(divisor, 0), isLess(0, rest), isLess(rest, 0));
}

// It has the sign of the divisor.
Tensor remainderOf(Tensor x, Tensor y) {
  requireDivisor(x, y);
  if (!isFloat(x.dtype())) return x - floorDivide(x, y) * y;
  const Tensor rest = apply(ScalarOp::Fmod, {x, y});
  return select(differInSign(rest, y), rest + y, rest);
}

// `x / y` may round up to a whole number, so the remainder is taken off first.
Tensor floorQuotient(Tensor x, Tensor y) {
  requireDivisor(x, y);
  if (!isFloat(x.dtype())) return floorDivide(x, y);
  const Tensor rest = apply(ScalarOp::Fmod, {x, y});
  const Tensor towardsZero = apply(ScalarOp::RoundEven, {(x - rest) / y});
  const Tensor whole = select(differInSign(rest, y), towardsZero - 1, towardsZero);
  // The plain quotient has the right infinity, and the right sign of a zero.
  return select(either(isEqual(y, 0), isEqual(whole, 0)), floor(x / y), whole);
}

Tensor raised(Tensor x, Tensor y) {
  const std::optional<std::vector<double>>& known = y.type().reals;
  if (!known || known->size() != 1 || x.dtype() != y.dtype()) return power(x, y);
  const Dims shape = x.builder().rules().broadcast(x.shape(), y.shape());
  return power(broadcastTo(x, shape), known->front());
}

Tensor withSignOf(Tensor x, Tensor y) {
  if (!isFloat(x.dtype())) return select(isLess(y, 0), 0 - abs(x), abs(x));
  const Tensor bits = bitcast(y, y.dtype() == DType::Float64 ? DType::Int64 : DType::Int32);
  return select(isLess(bits, 0), abs(x) * -1, abs(x));
}

// Integers count as float64.
Tensor angleOf(Tensor x, Tensor y) {
  const DType dtype = isFloat(x.dtype()) ? x.dtype() : DType::Float64;
  return apply(ScalarOp::Atan2, {cast(x, dtype), cast(y, dtype)});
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

Tensor scale(const Call& c, Tensor x) {
  const Tensor factor = c.scalar("scale", x.dtype());
  const Tensor bias = c.scalar("bias", x.dtype());
  return c.flag("bias_after_scale") ? x * factor + bias : (x + bias) * factor;
}

Tensor clip(const Call& c) {
  const Tensor low = c.scalar("min", c.x().dtype());
  const Tensor high = c.scalar("max", c.x().dtype());
  const auto isAboveLow = [&](DimExpr size) { return pirc::atLeast(size, low.type().data->at(0)); };
  if (!low.type().data || !provesOfEach(high, isAboveLow)) {
    requireAll(isAtMost(low, high), "min is greater than max, or one of them is NaN");
  }
  return clamp(c.x(), low, high);
}

}  // namespace

void declareArithmetic(Declarer& ops) {
  const auto binary = std::bind_front(declareBinary, std::ref(ops));
  binary("add", "elementwise_add", [](Tensor x, Tensor y) { return x + y; });
  binary("subtract", "elementwise_sub", [](Tensor x, Tensor y) { return x - y; });
  binary("multiply", "elementwise_mul", [](Tensor x, Tensor y) {
    return apply(x.dtype() == DType::Bool ? ScalarOp::And : ScalarOp::Mul, {x, y});
  });
  binary("divide", "elementwise_div", quotientOf);
  binary("floor_divide", "elementwise_floordiv", floorQuotient);
  binary("remainder", "elementwise_mod", remainderOf);
  binary("maximum", "elementwise_max", std::bind_front(extremum, ScalarOp::Max));
  binary("minimum", "elementwise_min", std::bind_front(extremum, ScalarOp::Min));
  binary("fmax", "elementwise_fmax", std::bind_front(numericExtremum, ScalarOp::Max));
  binary("fmin", "elementwise_fmin", std::bind_front(numericExtremum, ScalarOp::Min));
  binary("elementwise_pow", "elementwise_pow", raised);
  binary("heaviside", "elementwise_heaviside", [](Tensor x, Tensor y) {
    return select(isEqual(x, 0), y, cast(isLess(0, x), x.dtype()));
  });

  const auto ofBoth = [](Tensor (*function)(Tensor, Tensor)) {
    return [=](const Call& c) {
      return roundedOnce(c.x(), [&](Tensor x) { return function(x, widened(c.tensor("y"))); });
    };
  };
  const std::string_view pair = "Tensor x, Tensor y -> Tensor(out)";
  ops.define("atan2", pair).legacy("atan2", "X1=x, X2=y").expands(ofBoth(angleOf));
  ops.define("copysign", pair).expands(ofBoth(withSignOf));
  ops.define("trunc_divide", pair).expands(ofBoth([](Tensor x, Tensor y) {
    return truncated(quotientOf(x, y));
  }));

  ops.define("lerp", "Tensor x, Tensor y, Tensor weight -> Tensor(out)")
      .legacy("lerp")
      .expands([](const Call& c) {
        return roundedOnce(c.x(), [&](Tensor x) {
          const Tensor distance = widened(c.tensor("y")) - x;
          return distance * widened(c.tensor("weight")) + x;
        });
      });

  ops.define("add_n", "Tensor[] inputs -> Tensor(out)").legacy("sum", "X=inputs").expands(addAll);

  ops.define("scale",
             "Tensor x, Scalar scale=1, Scalar bias=0, bool bias_after_scale=true -> Tensor(out)")
      .legacy("scale", "ScaleTensor=scale")
      .expands([](const Call& c) { return roundedOnce(c.x(), std::bind_front(scale, c)); });

  ops.define("increment", "Tensor x, float value=1 -> Tensor(out)")
      .legacy("increment", "step=value")
      .expands([](const Call& c) { return c.x() + c.real("value"); });

  ops.define("clip", "Tensor x, Scalar min, Scalar max -> Tensor(out)")
      .legacy("clip")
      .expands(clip);

  ops.define("cast", "Tensor x, DataType dtype, DataType? in_dtype -> Tensor(out)")
      .legacy("cast", "out_dtype=dtype")
      .expands([](const Call& c) { return cast(c.x(), c.dtype("dtype")); });
}

}  // namespace pirc::paddle
