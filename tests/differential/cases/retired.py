"""Legacy ops that Paddle 2.6 cannot run. Each case computes the same with today's ops."""

import paddle
import paddle.nn.functional as F

from harness.building import size
from harness.case import Family, Input, uniform

cases = Family(__name__, tolerance=0)

# For each case: the one op that replaces its own, that op's input slots, and its attributes.
OLD_FORMS = {}


def add(name, equivalent, inputs, op_type=None, sizes=None, **attributes):
    cases.add(name, equivalent, *inputs.values(), only="legacy", sizes=sizes or {})
    OLD_FORMS[name] = op_type or name, list(inputs), attributes


add("flatten", lambda x: paddle.flatten(x, 0, 1), {"X": "N,H,W"}, axis=2)
add("squeeze", lambda x: paddle.squeeze(x, 1), {"X": "H,1,W"}, axes=[1])
add("unsqueeze", lambda x: paddle.unsqueeze(x, [0, 2]), {"X": "H,W"}, axes=[0, 2])
add(
    "one_hot",
    lambda x: F.one_hot(x[:, :, 0], 7),
    {"X": Input("N,W,1", "int64", uniform(0, 7))},
    depth=7,
)
add("expand_as", lambda x, y: paddle.tile(x, [size(y, 0), 3]), {"X": "1,2", "target_tensor": "H,6"})
# Paddle 2.6 saves this op without an output that its kernel needs.
add("rrelu", lambda x: F.leaky_relu(x, 0.3125), {"X": "H,W"}, lower=0.125, upper=0.5, is_test=True)
# The old op lists the top and bottom first.
for name, mode, layout in (
    ("constant", "constant", "NCHW"),
    ("edge", "replicate", "NHWC"),
    ("reflect", "reflect", "NCHW"),
):
    add(
        f"pad2d_{name}",
        lambda x, mode=mode, layout=layout: F.pad(x, [2, 0, 1, 2], mode, 1.5, layout),
        {"X": "N,3,H,W"},
        "pad2d",
        {"H": (13, 3), "W": (19, 4)},
        paddings=[1, 2, 2, 0],
        mode=name,
        pad_value=1.5,
        data_format=layout,
    )
