"""Attention as models spell it. Each becomes one kernel, but none whose name starts with `near_`.
In the cases whose name ends in `_causal`, that kernel can skip the hidden keys."""

import math

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

from harness.building import linear_weight, weight
from harness.case import Family, Input, normal, one_of, uniform

cases = Family(__name__, sizes={"M": (7, 1, 13, 70), "P": (10, 1, 33, 90)})

# Batch, heads, tokens and depth.
QUERY, KEY = "N,2,M,8", "N,2,P,8"
QKV = (QUERY, KEY, KEY)
TOKENS = "N,M,24"
HIDES = Input("N,1,M,P", "bool")


def linear(x, rows, columns, bias=True):
    product = paddle.matmul(x, linear_weight(rows, columns))
    return product + weight(columns) if bias else product


def split_heads(x, heads, depth):
    return x.reshape([0, 0, heads, depth]).transpose([0, 2, 1, 3])


def join_heads(x, width):
    return x.transpose([0, 2, 1, 3]).reshape([0, 0, width])


def products(q, k):
    return paddle.matmul(q, k, transpose_y=True)


def mix(scores, v):
    return paddle.matmul(F.softmax(scores), v)


def with_weights(layer):
    """The layer for inference, with the case's own weights."""
    for each in layer.sublayers():
        for name, old in list(each.named_parameters(include_sublayers=False)):
            shape = list(old.shape)
            setattr(each, name, linear_weight(*shape) if len(shape) == 2 else weight(*shape))
    layer.eval()
    return layer


# ---- Layers and models


@cases.case(TOKENS, "N,P,24", HIDES)
def multi_head_attention(x, memory, sees):
    return with_weights(nn.MultiHeadAttention(24, 3, dropout=0.1))(x, memory, memory, sees)


@cases.case(TOKENS)
def encoder_layer(x):
    return with_weights(nn.TransformerEncoderLayer(24, 2, 20, activation="gelu"))(x)


def scaled_dot_product(**options):
    def build(*operands):
        return F.scaled_dot_product_attention(*operands, training=False, **options)

    return build


# Paddle 2 has it only on a GPU.
cases.add(
    "scaled_dot_product",
    scaled_dot_product(dropout_p=0.1),
    *("N,M,2,8", "N,P,2,8", "N,P,2,8", "N,1,M,P"),
    only="json",
)
cases.add(
    "scaled_dot_product_causal",
    scaled_dot_product(is_causal=True),
    *("2,M,4,8", "2,P,2,8", "2,P,2,8"),
    only="json",
)


@cases.case("N,M,30")
def svtr(x):
    qkv = linear(x, 30, 90).reshape([0, -1, 3, 2, 15]).transpose([2, 0, 3, 1, 4])
    scores = (qkv[0] * 15**-0.5).matmul(qkv[1].transpose([0, 1, 3, 2]))
    weights = F.dropout(F.softmax(scores), 0.1, training=False)
    return linear(join_heads(weights.matmul(qkv[2]), 30), 30, 30)


@cases.case(TOKENS, Input("N,M", "int64", one_of(0, 1, 1)))
def bert(x, is_token):
    q, k, v = (split_heads(linear(x, 24, 24), 3, 8) for _ in range(3))
    mask = (1 - is_token.astype("float32").unsqueeze([1, 2])) * -1e9
    return linear(join_heads(mix(products(q, k) / math.sqrt(8) + mask, v), 24), 24, 24)


@cases.case(TOKENS)
def first_ernie(x):
    """Its dropout scales the weights at inference."""
    q, k, v = (split_heads(linear(x, 24, 24, bias), 3, 8) for bias in (True, False, True))
    weights = F.softmax(products(paddle.scale(q, 8**-0.5), k))
    weights = F.dropout(weights, 0.25, training=False, mode="downscale_in_infer")
    return join_heads(paddle.matmul(weights, v), 24)


def rotated(x, angles):
    turned = paddle.concat([-x[:, :, :, 4:], x[:, :, :, :4]], -1)
    return x * paddle.cos(angles) + turned * paddle.sin(angles)


@cases.case(TOKENS)
def llama_causal(x):
    q, k, v = (split_heads(linear(x, 24, 8 * heads, False), heads, 8) for heads in (4, 2, 2))
    length = paddle.shape(x)[1]
    angles = paddle.arange(length).astype("float32").unsqueeze(1) * weight(8)
    q, k = rotated(q, angles), rotated(k, angles)
    k, v = (t.unsqueeze(2).tile([1, 1, 2, 1, 1]).reshape([0, 4, -1, 8]) for t in (k, v))
    mask = paddle.triu(paddle.full([length, length], np.finfo("float32").min), 1)
    return join_heads(mix(products(q / math.sqrt(8), k) + mask, v), 32)


@cases.case(TOKENS)
def gpt_causal(x):
    q, k, v = (split_heads(part, 3, 8) for part in paddle.split(linear(x, 24, 72), 3, -1))
    length = paddle.shape(x)[1]
    sees = paddle.tril(paddle.ones([length, length])).astype("bool")
    scores = products(q, k) * 0.35
    return join_heads(mix(paddle.where(sees, scores, paddle.full([1], -1e4)), v), 24)


@cases.case("N,4,9,16")
def swin(images):
    windows = images.reshape([-1, 9, 16])
    qkv = linear(windows, 16, 48).reshape([-1, 9, 3, 2, 8]).transpose([2, 0, 3, 1, 4])
    scores = products(qkv[0] * 8**-0.5, qkv[1]) + weight(9, 9, 2).transpose([2, 0, 1]).unsqueeze(0)
    shifted = weight(4, 9, 9, values=one_of(0, -100)).unsqueeze(1).unsqueeze(0)
    scores = (scores.reshape([-1, 4, 2, 9, 9]) + shifted).reshape([-1, 2, 9, 9])
    return join_heads(mix(scores, qkv[2]), 16)


@cases.case("N,20,24")
def rt_detr(x):
    placed, joint, bias = x + weight(20, 24), linear_weight(24, 72), weight(72)
    q, k, v = (
        split_heads(F.linear(t, joint[:, 24 * i : 24 * i + 24], bias[24 * i : 24 * i + 24]), 3, 8)
        for i, t in enumerate((placed, placed, x))
    )
    return join_heads(mix(products(q, k) * 8**-0.5, v), 24)


@cases.case(TOKENS)
def heads_in_the_batch(x):
    length = paddle.shape(x)[1]
    q, k, v = (split_heads(linear(x, 24, 24), 3, 8).reshape([-1, length, 8]) for _ in range(3))
    mixed = paddle.bmm(F.softmax(paddle.bmm(q * 0.35, k.transpose([0, 2, 1]))), v)
    return join_heads(mixed.reshape([-1, 3, length, 8]), 24)


# ---- Scales, ranks and heads

cases.add("scale_on_both", lambda q, k, v: mix(products(q * 0.6, k / 1.7), v), *QKV)
cases.add("scale_from_the_run", lambda q, k, v, t: mix(products(q, k) * t.sigmoid(), v), *QKV, "1")
cases.add("rank_2", lambda q, k, v: mix(products(q, k), v), "M,5", "P,5", "P,3")
cases.add("rank_5", lambda q, k, v: mix(products(q, k), v), "N,2,3,M,8", *["N,2,1,P,8"] * 2)


def by_einsum(q, k, v):
    weights = F.softmax(paddle.einsum("bqhd,bkhd->bhqk", q, k) * 0.35)
    return paddle.einsum("bhqk,bkhd->bqhd", weights, v)


cases.add("einsum", lambda q, k: by_einsum(q, k, k * k), "N,M,2,8", "N,P,2,8")


@cases.case("N,6,M,8", KEY, KEY)
def interleaved_heads(q, k, v):
    return mix(products(q, k.repeat_interleave(3, 1)), v.repeat_interleave(3, 1))


@cases.case("N,6,M,8", KEY, KEY)
def tiled_heads(q, k, v):
    """The heads that share a key head are not neighbours."""
    return mix(products(q, k.tile([1, 3, 1, 1])), v.tile([1, 3, 1, 1]))


# ---- Masks


def hiding_a_row(random, shape):
    mask = normal(random, shape)
    mask[..., 1::3] = -np.inf
    mask[..., 2:3, :] = -np.inf
    return mask


@cases.case(*QKV, Input("M,P", values=hiding_a_row))
def row_of_minus_infinity(q, k, v, mask):
    return mix(mask + products(q, k), v)


@cases.case(*QKV, HIDES, "2,1,P")
def fill_and_bias(q, k, v, hides, bias):
    """Where a whole row is filled, the bias alone decides."""
    return mix(paddle.masked_fill(products(q, k), hides, -30.0) - bias, v)


@cases.case(*QKV, Input("M,1", values=one_of(0, 1e9)))
def masks_that_absorb_the_scores(q, k, v, vast):
    return mix(products(q, k) - vast + vast, v)


def positions(q, k):
    """Those of the queries as a column, and of the keys as a row. The last two are at 0."""
    queries, keys = (paddle.arange(1 - paddle.shape(x)[2], 1) for x in (q, k))
    return queries.unsqueeze(1), keys.unsqueeze(0)


@cases.case("2,2,M,8", "2,2,P,8", "2,2,P,8")
def compared_ranges_causal(q, k, v):
    queries, keys = positions(q, k)
    return mix(products(q, k) + (keys > queries).astype("float32") * -1e9, v)


def over_a_cache(q, k, cache, mask):
    keys = paddle.concat([cache, k], 2).unsqueeze(2).expand([-1, -1, 3, -1, -1]).flatten(1, 2)
    return mix(products(q, keys) + mask, keys)


@cases.case("1,6,M,8", "1,2,M,8", "1,2,P,8")
def joined_mask_causal(q, k, cache):
    new, cached = paddle.shape(q)[2], paddle.shape(cache)[2]
    parts = [paddle.zeros([new, cached]), paddle.triu(paddle.full([new, new], -1e9), 1)]
    return over_a_cache(q, k, cache, paddle.concat(parts, 1))


@cases.case("1,6,M,8", "1,2,M,8", "1,2,P,8")
def joined_mask_that_hides_the_cache(q, k, cache):
    new, cached = paddle.shape(q)[2], paddle.shape(cache)[2]
    parts = [paddle.full([new, cached], -1e9), paddle.triu(paddle.full([new, new], -1e9), 1)]
    return over_a_cache(q, k, cache, paddle.concat(parts, 1))


@cases.case("1,6,M,8", "1,2,M,8", "1,2,P,8", "1,2,P,8")
def mask_of_another_layer_causal(q, k, cache, other_cache):
    new, cached = paddle.shape(q)[2], paddle.shape(other_cache)[2]
    hides = paddle.arange(cached + new) > (paddle.arange(new) + cached).unsqueeze(1)
    return over_a_cache(q, k, cache, hides.astype("float32") * -1e9)


@cases.case("1,1,130,4")
def fixed_ranges_causal(x):
    hides = paddle.arange(130).unsqueeze(1) + 2 <= paddle.arange(130)
    return mix(paddle.masked_fill(products(x, x), hides, -math.inf), x)


@cases.case(Input("N,2,M,8", values=uniform(-2, 2)))
def weak_fill_causal(x):
    """Hidden keys still have weight."""
    scores = products(x, x)
    return mix(scores + paddle.triu(paddle.full_like(scores, -2.0), 1), x)


@cases.case("N,2,M,8")
def earlier_keys_hidden(x):
    scores = products(x, x)
    return mix(scores + paddle.tril(paddle.full_like(scores, -1e4), -1), x)


@cases.case("N,2,M,8")
def bias_after_a_triangle(x):
    scores = products(x, x)
    return mix(scores + paddle.triu(paddle.full_like(scores, -1e4), 1) + x[:, :, :, :1], x)


# ---- Near misses


@cases.case(*QKV)
def near_softmax_over_queries(q, k, v):
    return paddle.matmul(F.softmax(products(q, k), -2), v)


@cases.case(*QKV)
def near_scores_used_again(q, k, v):
    scores = products(q, k)
    return mix(scores, v), scores


@cases.case(*QKV)
def near_weights_used_again(q, k, v):
    weights = F.softmax(products(q, k))
    return paddle.matmul(weights, v), weights


cases.add("near_scale_by_head", lambda q, k, v: mix(products(q, k) * weight(2, 1, 1), v), *QKV)
cases.add(
    "near_scale_after_mask", lambda q, k, v, mask: mix((products(q, k) + mask) * 0.5, v), *QKV, "P"
)
cases.add("near_mask_minus_scores", lambda q, k, v, mask: mix(mask - products(q, k), v), *QKV, "P")
cases.add("near_capped_scores", lambda q, k, v: mix(paddle.tanh(products(q, k)), v), *QKV)
cases.add(
    "near_masked_weights",
    lambda q, k, v, mask: paddle.matmul(F.softmax(products(q, k)) * mask, v),
    *QKV,
    "P",
)
cases.add(
    "near_transposed_weights",
    lambda q, k, v: paddle.matmul(F.softmax(products(q, k)), v, transpose_x=True),
    *(QUERY, KEY, QUERY),
)
cases.add("near_log_softmax", lambda q, k, v: paddle.matmul(F.log_softmax(products(q, k)), v), *QKV)
# With one key, einsum would give every value the weight 1.
cases.add("near_weights_that_may_spread", by_einsum, "N,M,2,8", "N,P,2,8", "N,P,2,8")
cases.add("near_too_deep", lambda x: mix(products(x, x) * 0.01, x), "1,M,130")


@cases.case("N,4,8", "N,6,8", "N,4,8")
def near_rows_regrouped(q, k, v):
    return mix(products(q, k).reshape([0, 6, 4]), v)


@cases.case("1,2,5,8")
def near_rounded_scores(x):
    """Small whole numbers, so that rounding their products changes nothing."""
    whole = paddle.round(x)
    return mix(products(whole, whole).astype("float16").astype("float32"), x)
