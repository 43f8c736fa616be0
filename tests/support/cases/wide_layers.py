"""Layers that are large enough for a CPU to multiply and store them in bfloat16."""

import paddle
import paddle.nn.functional as F

from harness.building import conv_weight, linear_weight, weight
from harness.case import Family, Input, uniform
from harness.compare import MODEL_TOLERANCE

cases = Family(__name__, tolerance=MODEL_TOLERANCE)

IMAGES = {"H": (7, 1, 6, 18), "W": (9, 1, 17, 16)}


def linear(x, columns):
    return paddle.matmul(x, linear_weight(x.shape[-1], columns)) + weight(columns)


def conv(x, filters, taps=1, groups=1, **options):
    filter = conv_weight(filters, x.shape[1] // groups, taps, taps)
    return F.conv2d(x, filter, weight(filters), padding=taps // 2, groups=groups, **options)


@cases.case("N,3,H,W", sizes=IMAGES)
def inverted_residual(x):
    stem = conv(F.relu(conv(x, 32, 3)), 40)
    wide = F.hardswish(conv(F.relu6(conv(stem, 72)), 72, 3, groups=72))
    return conv(conv(wide, 40) + stem, 25)


@cases.case("N,33,H,W", sizes=IMAGES)
def windows_of_odd_depth(x):
    halved = F.max_pool2d(F.relu(conv(x, 38, 3, stride=2)), 3, 1, 1)
    return conv(conv(halved, 34, 3, groups=2), 32)


@cases.case("N,32,H,W", sizes=IMAGES)
def concat_that_ends_a_chain(x):
    joined = paddle.concat([F.relu(conv(x, 24)), conv(x, 32, 3, groups=32)], 1)
    return conv(conv(joined, 32, 3, stride=2), 4), conv(joined, 32)


@cases.case("N,32,H,W", sizes=IMAGES)
def transposed_conv(x):
    return conv(F.relu(F.conv2d_transpose(x, conv_weight(32, 32, 2, 2), stride=2)), 24)


@cases.case(Input("N,M", "int64", uniform(0, 30)))
def feed_forward(ids):
    x = F.layer_norm(F.embedding(ids, weight(30, 48)), [48], weight(48), weight(48))
    return linear(x + linear(F.gelu(linear(x, 600)), 48), 37)


@cases.case("1,1100")
def one_row(x):
    return linear(x, 50)


@cases.case("N,260,35", "N,35,40", sizes={"N": (2, 1)})
def two_inputs(x, y):
    return paddle.matmul(x, y)


@cases.case("M,64")
def shared_weights(x):
    matrix = linear_weight(64, 64)
    return paddle.matmul(paddle.tanh(paddle.matmul(x, matrix)), matrix)


@cases.case(Input("M,64", values=uniform(0, 1)), Input("M,4", values=uniform(0, 4000)))
def boxes_far_from_the_origin(x, anchors):
    corners = linear(F.relu(linear(x, 64)), 32)[:, :4] + anchors
    return paddle.concat([corners, corners], 0) - paddle.concat([anchors, anchors], 0)
