"""Branches and loops. pirc derives their shapes, but does not compile them."""

import paddle
from paddle.static.nn import cond, while_loop

from harness.case import Family, Input, one_of

cases = Family(__name__, compiled=False)

TURNS = Input("1", "int64", one_of(0, 1, 4))
EITHER = Input("1", "bool")


def repeat(turns, step, start):
    counter = paddle.zeros([1], "int64")
    return while_loop(lambda i, y: i < turns, lambda i, y: [i + 1, step(y)], [counter, start])[1]


def with_any_row_count(x):
    """Paddle wants a loop value declared with every size that it will have."""
    y = paddle.assign(x)
    if paddle.framework.in_pir_mode():
        y.set_type(paddle.pir.create_shaped_type(y.type(), [-1, *x.shape[1:]]))
    else:
        y.desc.set_shape([-1, *x.shape[1:]])
    return y


@cases.case("1,3", TURNS)
def loop_value_grows(x, turns):
    return repeat(turns, lambda y: paddle.concat([y, x]), with_any_row_count(x))


@cases.case("H,W", TURNS)
def loop_value_keeps_its_shape(x, turns):
    return repeat(turns, lambda y: y * x, paddle.exp(x))


@cases.case("H,W", EITHER)
def branches_agree(x, flag):
    return cond(flag, lambda: x + 1, lambda: paddle.exp(x))


@cases.case("H,W", EITHER)
def branches_differ_in_one_size(x, flag):
    return cond(flag, lambda: x + 1, lambda: paddle.concat([x, x]))
