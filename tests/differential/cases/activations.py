"""Elementwise functions of one tensor."""

from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F

from harness.building import legacy_op
from harness.case import Family, Input, one_of, uniform

cases = Family(__name__)

ACTIVATIONS = {
    "relu": F.relu,
    "relu6": F.relu6,
    "leaky_relu": partial(F.leaky_relu, negative_slope=0.125),
    "hardswish": F.hardswish,
    "hardsigmoid": partial(F.hardsigmoid, slope=0.25, offset=0.375),
    "sigmoid": F.sigmoid,
    "swish": F.swish,
    "silu": F.silu,
    "tanh": paddle.tanh,
    "gelu": F.gelu,
    "gelu_approximate": partial(F.gelu, approximate=True),
    "exp": paddle.exp,
    "erf": paddle.erf,
    "abs": paddle.abs,
}
ON_POSITIVES = {"log": paddle.log, "sqrt": paddle.sqrt}
SPECIAL = (np.nan, -np.inf, 0.0, -0.0, 1.5, -2.5)


def of_all(functions):
    return lambda x: [function(x) for function in functions.values()]


for functions, low in ((ACTIVATIONS, -8), (ON_POSITIVES, 0.01)):
    for name, function in functions.items():
        cases.add(name, function, Input("N,H,W", values=uniform(low, 8)))
        # Paddle's square root of infinity is NaN in its vector loop, and infinity after it.
        special = one_of(*SPECIAL, *[np.inf] * (name != "sqrt"))
        cases.add(f"{name}_nan_and_infinity", function, Input("W", values=special))
        cases.add(f"{name}_float64", function, Input("H,W", "float64", uniform(low, 8)))

# Approximations and range reductions go wrong at the ends of their ranges.
SATURATING = {name: ACTIVATIONS[name] for name in ("sigmoid", "silu", "tanh", "gelu", "erf")}
cases.add("far_from_zero", of_all(SATURATING), Input("H,W", values=uniform(-200, 200)))
cases.add("exp_near_overflow", paddle.exp, Input("W", values=one_of(87.5, 88.5, 89.5, 200, -200)))


@cases.case(Input("H,W", values=uniform(-1e-4, 1e-4)))
def near_zero(x):
    return [paddle.scale(function(x), 1e4) for function in (paddle.tanh, paddle.erf)]


@cases.case(Input("H,W", values=lambda random, shape: 10 ** random.uniform(-30, 30, shape)))
def log_of_any_magnitude(x):
    return paddle.log(x)


cases.add("rank0", lambda x: [F.relu(x), F.sigmoid(x), paddle.exp(x)], "")
cases.add("large_enough_for_threads", F.hardswish, "N,22,H,W", sizes={"H": (1, 131), "W": (1, 97)})
cases.add("leaky_relu_steep", partial(F.leaky_relu, negative_slope=2.5), "H,W")
cases.add("leaky_relu_negative", partial(F.leaky_relu, negative_slope=-0.3), "H,W")
cases.add("hardsigmoid_default", F.hardsigmoid, Input("H,W", values=uniform(-5, 5)))
cases.add("abs_int32", paddle.abs, Input("H,W", "int32"))
cases.add("abs_int64", paddle.abs, Input("H,W", "int64"))


@cases.case(Input("H,W", values=uniform(-5, 5)), only="legacy")
def default_attributes(x):
    return [legacy_op(op, {"X": x}) for op in ("leaky_relu", "hard_sigmoid", "hard_swish", "gelu")]
