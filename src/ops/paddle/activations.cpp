#include <numbers>

#include "ops/paddle/math.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

Tensor swish(Tensor x, double beta) { return x / (1 + exp(x * -beta)); }

Tensor gelu(const Call& c, Tensor x) {
  if (!c.flag("approximate")) return x * (erf(x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5);
  constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Tensor slope = x * x * (kRootTwoOverPi * 0.044715) + kRootTwoOverPi;
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  return x / (1 + exp(x * slope * -2));
}

// With the scale moved inside the clamp, this is four instructions.
Tensor hardSwish(const Call& c, Tensor x) {
  const double scale = c.real("scale");
  if (!(scale > 0)) fail("scale must be positive, but is {}", scale);
  const Tensor ramp = x * (1 / scale) + c.real("offset") / scale;
  return x * clamp(ramp, 0, c.real("threshold") / scale);
}

// tanh(log(1 + e)) is n / (n + 2), where n = e * (e + 2).
Tensor mish(const Call& c, Tensor x) {
  constexpr double kSaturated = 20;
  const Tensor grown = exp(atMost(x, kSaturated));
  const Tensor n = grown * (grown + 2);
  const Tensor gate = n / (n + 2);
  if (c.real("lambda") >= kSaturated) return x * gate;
  return x * select(isLess(c.real("lambda"), x), tanh(x), gate);
}

Tensor softplus(const Call& c, Tensor x) {
  const Tensor scaled = x * c.real("beta");
  return select(isLess(c.real("threshold"), scaled), x, log(1 + exp(scaled)) / c.real("beta"));
}

Tensor leaky(Tensor x, Operand slope) { return select(isLess(x, 0), x * slope, x); }

Tensor exponentialLinear(Tensor x, double alpha, double rate) {
  return select(isLess(0, x), x, (exp(x * rate) - 1) * alpha);
}

Tensor prelu(const Call& c) {
  const Tensor x = c.x();
  const std::string mode = c.oneOf("mode", {"all", "channel", "element"});
  Dims shape(x.rank(), 1);
  if (mode == "channel") {
    const int64_t axis = x.axis(isChannelLast(c) ? -1 : 1);
    shape[axis] = x.dim(axis);
  } else if (mode == "element") {
    shape = x.shape();
    shape[x.axis(0)] = 1;
  }
  // Unlike leaky_relu, Paddle's prelu has the gradient of the lower side at 0.
  const Tensor sloped = x * reshape(c.tensor("alpha"), shape);
  return select(isLess(0, x), x, sloped);
}

Tensor maxout(const Call& c) {
  const Tensor x = c.x();
  const int64_t axis = x.axis(c.integer("axis"));
  const int64_t groups = positiveInts(c, "groups", 1)[0];
  Dims shape = x.shape();
  shape[axis] = floorDiv(x.dim(axis), groups);
  shape.insert(shape.begin() + axis + 1, groups);
  return dropAxes(reduce(reshape(x, shape), ScalarOp::Max, {axis + 1}), {axis + 1});
}

// Without `y`, the two halves of the last axis stand for `x` and `y`.
Tensor swiglu(const Call& c, Tensor x) {
  if (c.has("y")) return swish(x, 1) * widened(c.tensor("y"));
  c.rules().require(equal(mod(x.dim(-1), 2), 0),
                    [&] { return fmt::format("{} has no halves", str(x.shape())); });
  const DimExpr half = floorDiv(x.dim(-1), 2);
  const Tensor gate = swish(slice(x, -1, 0, half), 1);
  return gate * slice(x, -1, half, half);
}

Tensor rrelu(const Call& c, Tensor x) {
  if (!c.flag("is_test")) unsupported("rrelu in training mode");
  return leaky(x, (c.real("lower") + c.real("upper")) / 2);
}

// Paddle 2 zeroes an element that is just at the threshold, and Paddle 3 keeps it.
Tensor hardShrink(const Call& c, Tensor x) {
  const ScalarOp below = c.flag("zeroes_threshold") ? ScalarOp::LessEqual : ScalarOp::Less;
  return select(apply(below, {abs(x), c.real("threshold")}), 0, x);
}

Tensor dropout(const Call& c) {
  const Tensor x = c.x();
  if (!c.flag("is_test") && c.real("p") != 0) unsupported("dropout in training mode");
  if (c.text("mode") == "upscale_in_train") return x;
  return x * (1 - c.scalar("p", x.dtype()));
}

}  // namespace

void declareActivations(Declarer& ops) {
  const auto unary = [&](const std::string& name, Tensor (*function)(Tensor)) {
    declareUnary(ops, name, name, function);
  };
  // With the 0 first, a NaN gives 0, as it does in Paddle.
  unary("relu", [](Tensor x) { return apply(ScalarOp::Max, {0, x}); });
  unary("silu", [](Tensor x) { return swish(x, 1); });
  unary("softsign", [](Tensor x) { return x / (abs(x) + 1); });
  unary("tanh_shrink", [](Tensor x) { return x - tanh(x); });
  unary("logsigmoid", [](Tensor x) { return atMost(x, 0) - log(1 + exp(0 - abs(x))); });

  using Function = Tensor (*)(const Call&, Tensor);
  const auto ofX = [](Function function) {
    return [=](const Call& c) { return roundedOnce(c.x(), std::bind_front(function, c)); };
  };
  const auto define = [&](std::string_view name, std::string_view attributes) {
    return ops.define(name, fmt::format("Tensor x, {} -> Tensor(out)", attributes));
  };

  define("celu", "float alpha=1").legacy("celu").expands(ofX([](const Call& c, Tensor x) {
    return exponentialLinear(x, c.real("alpha"), 1 / c.real("alpha"));
  }));
  define("elu", "float alpha=1").legacy("elu").expands(ofX([](const Call& c, Tensor x) {
    return exponentialLinear(x, c.real("alpha"), 1);
  }));
  define("gelu", "bool approximate=false").legacy("gelu").expands(ofX(gelu));
  define("hardshrink", "float threshold=0.5, bool zeroes_threshold=false")
      .legacy("hard_shrink", "", {{"zeroes_threshold", true}})
      .expands(ofX(hardShrink));
  define("hardsigmoid", "float slope=0.2, float offset=0.5")
      .legacy("hard_sigmoid")
      .expands(ofX([](const Call& c, Tensor x) {
        return clamp(x * c.real("slope") + c.real("offset"), 0, 1);
      }));
  define("hardswish", "float threshold=6, float scale=6, float offset=3")
      .legacy("hard_swish")
      .expands(ofX(hardSwish));
  define("hardtanh", "float t_min=0, float t_max=24")
      .legacy("brelu")
      .expands(
          ofX([](const Call& c, Tensor x) { return clamp(x, c.real("t_min"), c.real("t_max")); }));
  define("leaky_relu", "float negative_slope=0.02")
      .legacy("leaky_relu", "alpha=negative_slope")
      .expands(ofX([](const Call& c, Tensor x) { return leaky(x, c.real("negative_slope")); }));
  define("maxout", "int groups, int axis=1").legacy("maxout").expands(maxout);
  define("mish", "float lambda=20").legacy("mish", "threshold=lambda").expands(ofX(mish));
  define("prelu", "Tensor alpha, str data_format='NCHW', str mode='all'")
      .legacy("prelu")
      .expands(prelu);
  define("relu6", "float threshold=6").legacy("relu6").expands(ofX([](const Call& c, Tensor x) {
    return clamp(x, 0, c.real("threshold"));
  }));
  define("selu", "float scale=1.0507009873554805, float alpha=1.6732632423543772")
      .legacy("selu")
      .expands(ofX([](const Call& c, Tensor x) {
        return exponentialLinear(x, c.real("alpha"), 1) * c.real("scale");
      }));
  define("soft_relu", "float threshold=40")
      .legacy("soft_relu")
      .expands(ofX([](const Call& c, Tensor x) {
        return log(1 + exp(clamp(x, -c.real("threshold"), c.real("threshold"))));
      }));
  define("softplus", "float beta=1, float threshold=20").legacy("softplus").expands(ofX(softplus));
  define("softshrink", "float threshold=0.5")
      .legacy("softshrink", "lambda=threshold")
      .expands(ofX([](const Call& c, Tensor x) {
        return x - clamp(x, -c.real("threshold"), c.real("threshold"));
      }));
  define("stanh", "float scale_a=0.67, float scale_b=1.7159")
      .legacy("stanh")
      .expands(ofX(
          [](const Call& c, Tensor x) { return tanh(x * c.real("scale_a")) * c.real("scale_b"); }));
  define("swiglu", "Tensor? y").expands(ofX(swiglu));
  define("swish", "float beta=1").legacy("swish").expands(ofX([](const Call& c, Tensor x) {
    return swish(x, c.real("beta"));
  }));
  define("thresholded_relu", "float threshold=1, float value=0")
      .legacy("thresholded_relu")
      .expands(ofX([](const Call& c, Tensor x) {
        return select(apply(ScalarOp::LessEqual, {x, c.real("threshold")}), c.real("value"), x);
      }));

  ops.define("rrelu",
             "Tensor x, float lower=0.125, float upper=0.33333334, bool is_test=false "
             "-> Tensor(out), Tensor(noise)")
      .legacy("rrelu")
      .expands(ofX(rrelu));

  ops.define("dropout",
             "Tensor x, Tensor? seed_tensor, Scalar p=0.5, bool is_test=false, "
             "str mode='downgrade_in_infer', int seed=0, bool fix_seed=false "
             "-> Tensor(out), Tensor(mask)")
      .legacy("dropout", "Seed=seed_tensor, dropout_prob=p, dropout_implementation=mode")
      .expands(dropout);
}

}  // namespace pirc::paddle
