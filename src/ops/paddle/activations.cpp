#include <numbers>

#include "ops/paddle/declaration.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

Tensor sigmoid(Tensor x) { return 1 / (1 + exp(0 - x)); }

Tensor swish(Tensor x, double beta) { return x / (1 + exp(x * -beta)); }

Tensor gelu(const Call& c) {
  const Tensor x = c.x();
  if (!c.flag("approximate")) return x * (erf(x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5);
  constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Tensor slope = x * x * (kRootTwoOverPi * 0.044715) + kRootTwoOverPi;
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  return x / (1 + exp(x * slope * -2));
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
    ops.define(name, "Tensor x -> Tensor(out)").legacy(name).expands([=](const Call& c) {
      return function(c.x());
    });
  };
  unary("abs", prim::abs);
  unary("erf", prim::erf);
  unary("exp", prim::exp);
  unary("log", prim::log);
  unary("sqrt", prim::sqrt);
  unary("tanh", prim::tanh);
  unary("sigmoid", sigmoid);
  // With the 0 first, a NaN gives 0, as it does in Paddle.
  unary("relu", [](Tensor x) { return apply(ScalarOp::Max, {0, x}); });
  unary("silu", [](Tensor x) { return swish(x, 1); });

  ops.define("swish", "Tensor x, float beta=1 -> Tensor(out)")
      .legacy("swish")
      .expands([](const Call& c) { return swish(c.x(), c.real("beta")); });

  ops.define("relu6", "Tensor x, float threshold=6 -> Tensor(out)")
      .legacy("relu6")
      .expands([](const Call& c) { return clamp(c.x(), 0, c.real("threshold")); });

  ops.define("leaky_relu", "Tensor x, float negative_slope=0.02 -> Tensor(out)")
      .legacy("leaky_relu", "alpha=negative_slope")
      .expands([](const Call& c) {
        return select(isLess(c.x(), 0), c.x() * c.real("negative_slope"), c.x());
      });

  ops.define("hardsigmoid", "Tensor x, float slope=0.2, float offset=0.5 -> Tensor(out)")
      .legacy("hard_sigmoid")
      .expands(
          [](const Call& c) { return clamp(c.x() * c.real("slope") + c.real("offset"), 0, 1); });

  ops.define("hardswish",
             "Tensor x, float threshold=6, float scale=6, float offset=3 -> Tensor(out)")
      .legacy("hard_swish")
      .expands([](const Call& c) {
        // With the scale moved inside the clamp, this is four instructions.
        const double scale = c.real("scale");
        if (!(scale > 0)) fail("scale must be positive, but is {}", scale);
        const Tensor ramp = c.x() * (1 / scale) + c.real("offset") / scale;
        return c.x() * clamp(ramp, 0, c.real("threshold") / scale);
      });

  ops.define("gelu", "Tensor x, bool approximate=false -> Tensor(out)")
      .legacy("gelu")
      .expands(gelu);

  ops.define("dropout",
             "Tensor x, Tensor? seed_tensor, Scalar p=0.5, bool is_test=false, "
             "str mode='downgrade_in_infer', int seed=0, bool fix_seed=false "
             "-> Tensor(out), Tensor(mask)")
      .legacy("dropout", "Seed=seed_tensor, dropout_prob=p, dropout_implementation=mode")
      .expands(dropout);
}

}  // namespace pirc::paddle
