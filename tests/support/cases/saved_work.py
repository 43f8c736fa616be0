"""Work that the optimiser drops, moves or merges, each beside the near misses where it must not."""

import paddle
import paddle.nn.functional as F

from cases.control_flow import INNER_COUNT, TRIP_COUNT, repeat
from cases.fusion import conv, layer_norm, linear
from harness.building import batch_norm, linear_weight, size, weight
from harness.case import Family, Input, one_of
from harness.compare import MODEL_TOLERANCE

cases = Family(__name__, tolerance=MODEL_TOLERANCE, sizes={"H": (5, 1, 3, 9), "W": (7, 1, 10, 4)})

TOKENS, IMAGE = "N,M,12", "N,32,H,W"


def block(x):
    return layer_norm(x + linear(F.gelu(linear(x, 12, 20)), 20, 12), 12)


cases.add("first_token", lambda x: block(x)[:, 0], TOKENS)
cases.add("last_token", lambda x: block(block(x))[:, -1], TOKENS)
cases.add("every_third_token_backwards", lambda x: block(x)[:, ::-3], TOKENS)
cases.add("first_feature", lambda x: block(x)[:, :, 0], TOKENS)
cases.add("token_after_softmax_over_tokens", lambda x: F.softmax(block(x), 1)[:, 0], TOKENS)
cases.add("token_of_a_sum_that_may_broadcast", lambda x, y: block(x + y)[:, 0], TOKENS, "N,1,12")


@cases.case(TOKENS)
def token_and_the_whole(x):
    y = block(x)
    return [block(y)[:, 0], y]


@cases.case(TOKENS)
def first_query(x):
    heads = linear(x, 12, 12).reshape([0, 0, 3, 4]).transpose([0, 2, 1, 3])
    mixed = F.softmax(paddle.matmul(heads, heads, transpose_y=True)) @ heads
    return block(mixed.transpose([0, 2, 1, 3]).reshape([0, 0, 12]))[:, 0]


def first_of_attention(x, mask):
    query, key = (linear(x, 12, 12).reshape([0, 0, 3, 4]).transpose([0, 2, 1, 3]) for _ in "qk")
    mixed = F.softmax(paddle.matmul(query, key, transpose_y=True) + mask) @ key
    return block(mixed.transpose([0, 2, 1, 3]).reshape([0, 0, 12]))[:, 0]


cases.add("first_query_with_padding", first_of_attention, "N,20,12", "N,1,1,20")
cases.add("first_query_with_its_own_mask", first_of_attention, "N,20,12", "N,1,20,20")


@cases.case("9,12")
def row_of_a_symmetric_sum(x):
    y = linear(x, 12, 9)
    return (y + y.transpose([1, 0]))[2]


@cases.case("2,30,12", Input("2,4,2", "int64", one_of(0, 1)))
def rows_at_coordinates(x, places):
    return paddle.gather_nd(block(x), places)


@cases.case("N,30,12", Input("N,3,12", "int64", one_of(0, 7, 29)))
def another_row_for_each_feature(x, rows):
    return paddle.take_along_axis(block(x), rows, 1)


def enlarged(x, mode="bilinear", **options):
    return F.interpolate(x, scale_factor=2.0, mode=mode, **options)


def mix(x, channels):
    return batch_norm(conv(x, channels, kernel=1, bias=True), 10)


for mode in ("nearest", "bilinear", "bicubic"):
    cases.add(f"mix_after_{mode}", lambda x, mode=mode: mix(enlarged(x, mode), 32), IMAGE)
cases.add("mix_after_an_activation", lambda x: mix(F.relu(enlarged(x)), 32), IMAGE)
cases.add("mix_after_a_shift", lambda x: mix(enlarged(x) + 1, 32), IMAGE)
cases.add("padded_conv_after_resize", lambda x: conv(enlarged(x), 32), IMAGE)


@cases.case(IMAGE)
def pyramid_head(x):
    fine = enlarged(F.tanh(x[:, :5]), "nearest")
    tokens = linear(x[:, :8].flatten(2).transpose([0, 2, 1]), 8, 40)
    coarse = tokens.transpose([0, 2, 1]).reshape([0, 0, size(x, 2), size(x, 3)])
    parts = [fine, enlarged(coarse, align_corners=True), F.relu(fine), enlarged(x, "nearest")]
    joined = paddle.concat(parts, 1)
    return [mix(joined, 82), mix(joined, 82)]


cases.add("two_linears", lambda x: linear(linear(x, 12, 30), 30, 5), TOKENS)
cases.add("three_linears", lambda x: linear(linear(linear(x, 12, 30), 30, 20), 20, 5), TOKENS)
cases.add("scalar_bias_between", lambda x: linear(x @ linear_weight(12, 30) + 2, 30, 5), TOKENS)
cases.add("linear_along_another_axis", lambda x: linear(linear(x, 9, 9).T, 9, 2), "9,9")
cases.add("mix_after_strided_conv", lambda x: mix(conv(x, 32, 40, bias=True, stride=2), 40), IMAGE)
cases.add("mix_after_groups", lambda x: mix(conv(x, 32, 40, groups=2), 40), IMAGE)
cases.add("padded_conv_after_mix", lambda x: conv(conv(x, 32, 40, 1, bias=True), 40), IMAGE)


@cases.case(IMAGE)
def linear_after_conv(x):
    return linear(conv(x, 32, 40, bias=True).flatten(2).transpose([0, 2, 1]), 40, 6)


@cases.case("N,8,H,W")
def linears_around_a_depthwise(x):
    tokens = x.flatten(2).transpose([0, 2, 1])
    wide = F.relu(linear(tokens, 8, 20)).transpose([0, 2, 1])
    wide = wide.reshape([0, 0, size(x, 2), size(x, 3)])
    mixed = conv(wide, 20, 20, bias=True, groups=20).flatten(2).transpose([0, 2, 1])
    return tokens + linear(F.gelu(mixed) * weight(20), 20, 8)


@cases.case("N,H,W,8")
def gated_linears_around_a_depthwise(x):
    wide = linear(x, 8, 20)
    mixed = conv(wide.transpose([0, 3, 1, 2]), 20, 20, groups=20).transpose([0, 2, 3, 1])
    return linear(F.silu(mixed) * wide, 20, 8)


@cases.case("N,4,6,16")
def norm_of_joined_pixels(x):
    patches = x.reshape([0, 2, 2, 3, 2, 16]).transpose([0, 1, 3, 4, 2, 5])
    return layer_norm(patches.reshape([0, 6, 64]), 64)


cases.add("one_column", lambda x: linear(F.tanh(x), 12, 1), TOKENS)
cases.add("a_column_for_each_matrix", lambda x, y: paddle.exp(x) @ y, "N,M,K", "N,K,1")


def attention():
    """Paddle 3 cannot run a loop in which a weight is made."""
    w, v = linear_weight(12, 12), linear_weight(12, 1)

    def attend(features, state):
        scores = F.tanh(features @ w + state) @ v
        return F.softmax(scores, 1).transpose([0, 2, 1]) @ features

    return attend


@cases.case(TOKENS, TRIP_COUNT)
def loop_reads_invariants(x, trip_count):
    attend = attention()
    return repeat(trip_count, lambda i, state: [attend(x, state)], x.mean(1, keepdim=True))


@cases.case(TOKENS, TRIP_COUNT, only="legacy")
def loop_passes_on_an_invariant(x, trip_count):
    attend, start = attention(), x.mean(1, keepdim=True)
    return repeat(trip_count, lambda i, state, y: [attend(y, state), y], start, F.sigmoid(x))


@cases.case(TOKENS, TRIP_COUNT)
def loop_yields_an_invariant(x, trip_count):
    w = linear_weight(12, 12)
    return repeat(trip_count, lambda i, y, z: [z + y, x @ w], x * 2, x * 3)


@cases.case(TOKENS, TRIP_COUNT, INNER_COUNT)
def invariant_of_two_loops(x, outer, inner):
    w = linear_weight(12, 12)

    def step(i, y):
        return repeat(inner, lambda j, z: [z * 0.5 + F.tanh(x @ w) * F.tanh(y)], y + 1)

    return repeat(outer, step, x * 2)


@cases.case("M,K", "P,3", Input("1", "int64", by_run=(0,) * 4))
def invariant_that_does_not_fit_is_never_reached(x, y, trip_count):
    return repeat(trip_count, lambda i, total: [total + (x @ y).sum()], x.sum())
