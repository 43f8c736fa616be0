"""The CPU's larger schedules: Winograd, slices of the depth and chains, with their near misses."""

import paddle
import paddle.nn.functional as F

from harness.building import batch_norm, conv_weight, linear_weight, weight
from harness.case import Family

cases = Family(__name__, tiled=True)


def conv(x, filters, kernel=3, padding=None, groups=1, **options):
    w = conv_weight(filters, x.shape[1] // groups, kernel, kernel)
    padding = kernel // 2 if padding is None else padding
    return F.conv2d(x, w, weight(filters), padding=padding, groups=groups, **options)


def pointwise(x, filters):
    return conv(x, filters, 1)


def depthwise(x, kernel=3, **options):
    return F.hardswish(conv(x, x.shape[1], kernel, groups=x.shape[1], **options))


def doubled(x):
    return F.interpolate(x, scale_factor=2)


def gate(x):
    return F.sigmoid(pointwise(F.adaptive_avg_pool2d(x, 1), x.shape[1]))


# ---- Winograd

UNPADDED = {"H": (13, 3, 6, 35), "W": (19, 3, 37, 50)}

cases.add("winograd", lambda x: conv(x, 32), "N,32,H,W")
cases.add("winograd_ragged_channels", lambda x: conv(x, 22), "N,43,H,W")
cases.add("winograd_few_filters", lambda x: conv(x, 5), "N,48,H,W")
cases.add("winograd_then_swish", lambda x: F.silu(conv(x, 22)) + x[:, :22], "N,32,H,W")
cases.add("winograd_groups_overlap", lambda x: conv(x, 75), "N,24,H,W")
cases.add("winograd_slices", lambda x: conv(x, 80), "N,150,H,W")
cases.add("winograd_small_patches", lambda x: conv(x, 128), "1,128,9,10")
cases.add("winograd_whole_patches", lambda x: conv(x, 32), "N,32,24,28")
cases.add("winograd_one_row", lambda x: conv(x, 64), "N,48,2,W")
cases.add("winograd_unpadded", lambda x: conv(x, 32, padding=0), "N,32,H,W", sizes=UNPADDED)
cases.add("winograd_uneven_padding", lambda x: conv(x, 32, padding=[0, 3, 5, 1]), "N,32,H,W")
cases.add("winograd_after_relu", lambda x: conv(F.relu(x), 75), "N,40,H,W")
cases.add("winograd_residual", lambda x: F.relu(batch_norm(conv(x, 32), 32) + x), "N,32,H,W")
cases.add("winograd_then_shuffle", lambda x: F.pixel_shuffle(conv(x, 32), 2), "N,32,H,W")
cases.add("winograd_into_concat", lambda x: paddle.concat([x, conv(x, 24)], 1), "N,32,H,W")
cases.add("not_winograd_strided", lambda x: conv(x, 32, stride=(1, 2)), "N,32,H,W")
cases.add("not_winograd_dilated", lambda x: conv(x, 32, padding=2, dilation=2), "N,32,H,W")
cases.add("not_winograd_grouped", lambda x: conv(x, 64, groups=2), "N,64,H,W")
cases.add("not_winograd_filter_is_an_input", F.conv2d, "N,32,H,W", "32,32,3,3", sizes=UNPADDED)

# ---- Slices of the depth


def linear(x, columns):
    return F.relu(paddle.matmul(x, linear_weight(x.shape[-1], columns)) + weight(columns))


ROWS = {"M": (7, 1, 50, 301)}

cases.add("sliced_matmul", lambda x: linear(x, 100), "N,M,3072", sizes=ROWS)
cases.add("sliced_matmul_ragged", lambda x: linear(x, 67), "M,4099", sizes=ROWS)
cases.add("unsliced_far_weights", lambda x: linear(x, 500), "M,300", sizes=ROWS)
cases.add("short_tiles", lambda x: linear(x, 64), "M,2500", sizes={"M": (4, 5, 61, 128)})
cases.add("sliced_conv", lambda x: conv(x, 70, stride=2), "N,470,H,W")
cases.add("unsliced_grouped_conv", lambda x: conv(x, 128, stride=2, groups=2), "1,512,7,W")

# ---- Runs with gaps


def time_major(x):
    """The rows that follow one another in the product lie far apart in memory."""
    return linear(paddle.transpose(x, [1, 0, 2]), 50)


cases.add("run_across_transposed_rows", time_major, "N,M,40", sizes=ROWS)
cases.add("run_across_fixed_rows", time_major, "3,11,64")
cases.add("run_across_cropped_rows", lambda x: pointwise(x[:, :, :, :3], 20), "N,48,H,5")

# ---- Blocks inside tiles, which share what the epilogue works out for a pixel


def plus_resized(x, coarse):
    return pointwise(x, 70) + F.interpolate(
        pointwise(coarse, 70), size=paddle.shape(x)[2:], mode="bilinear"
    )


def out_of_windows(x):
    y = linear(x, 70).reshape([-1, 2, 3, 7, 7, 70]).transpose([0, 1, 3, 2, 4, 5])
    return y.reshape([-1, 14 * 21, 70]) * 2


cases.add("blocks_share_a_resize", plus_resized, "N,12,H,W", "N,8,5,6")
cases.add("chain_then_resize", lambda x, c: pointwise(plus_resized(x, c), 9), "N,12,H,W", "N,8,5,6")
cases.add("blocks_share_divisions", out_of_windows, "12,49,24")

# ---- Chains

IMAGE = "N,22,H,W"

cases.add("separable", lambda x: pointwise(depthwise(x), 40), IMAGE)
cases.add("separable_strided", lambda x: pointwise(depthwise(x, 5, stride=2), 9), IMAGE)
cases.add("separable_residual", lambda x: pointwise(depthwise(pointwise(x, 70)), 22) + x, IMAGE)
cases.add("expanded", lambda x: depthwise(F.gelu(pointwise(x, 48)), stride=2), "N,8,H,W")
cases.add("expanded_padding", lambda x: depthwise(pointwise(x, 48), padding=[4, 0, 1, 5]), IMAGE)
cases.add("separable_wide", lambda x: pointwise(depthwise(x, 5), 9), "N,128,H,W")
cases.add("separable_fixed_sizes", lambda x: pointwise(depthwise(x), 8), "2,8,37,29")
cases.add("separable_one_column", lambda x: pointwise(depthwise(x), 8), "N,8,H,1")
cases.add("separable_one_row", lambda x: pointwise(depthwise(x), 8), "N,8,1,W")
cases.add("three_stages", lambda x: pointwise(F.relu(pointwise(depthwise(x), 96)), 5), IMAGE)
cases.add("gate_then_pointwise", lambda x: pointwise((y := conv(x, 10)) * gate(y), 30), IMAGE)
cases.add("chain_then_shuffle", lambda x: F.pixel_shuffle(pointwise(depthwise(x), 12), 2), IMAGE)
cases.add("shuffle_inside", lambda x: pointwise(F.pixel_shuffle(pointwise(x, 24), 2), 7), IMAGE)
cases.add("swap_inside", lambda x: pointwise(depthwise(x).transpose([0, 1, 3, 2]), 7), IMAGE)
cases.add("strided_consumer", lambda x: conv(depthwise(x), 7, 1, stride=2), IMAGE)
cases.add("padded_consumer", lambda x: conv(depthwise(x), 7, 1, padding=1), IMAGE)
cases.add("grouped_consumer", lambda x: conv(depthwise(x), 8, 1, groups=2), IMAGE)
cases.add("also_an_output", lambda x: [pointwise(y := depthwise(x), 7), y], IMAGE)
cases.add("also_in_the_epilogue", lambda x: pointwise(y := depthwise(x), 22) + y.flip(3), IMAGE)


@cases.case(IMAGE)
def concat_of_stages(x):
    y = conv(x, 10)
    return depthwise(paddle.concat([doubled(y), pointwise(doubled(x), 7), doubled(-y)], 1))


@cases.case(IMAGE)
def concat_then_pointwise(x):
    y = conv(x, 10)
    inner = paddle.concat([depthwise(y), y], 1)
    return pointwise(paddle.concat([pointwise(y, 13), inner], 1), 20)


@cases.case(IMAGE)
def concat_of_rows(x):
    return pointwise(paddle.concat([depthwise(x), depthwise(x, 5)], 2), 6)


@cases.case(IMAGE)
def update_between_stages(x):
    y = conv(x, 10)
    early = depthwise(y)
    updated = paddle.static.setitem(y, (slice(None), 3), 7.0)
    return [depthwise(updated), pointwise(early, 6)]


# ---- Results and operands that are not images


def tokens(x):
    return x.flatten(2).transpose([0, 2, 1])


def as_image(x):
    return x.transpose([0, 2, 1]).reshape([0, 0, -1, 4])


PRODUCERS = {
    "chain": lambda x: pointwise(depthwise(x), 12),
    "chained_concat": lambda x: paddle.concat([depthwise(x), pointwise(x, 4)], 1),
    "winograd": lambda x: conv(x, 32),
}
RESHAPES = {
    "tokens": lambda y: F.relu(tokens(y)),
    "joined_tokens": lambda y: paddle.concat([tokens(y), tokens(y[:, :, :1]) * 2], 1),
    "rows": lambda y: F.relu(y.flatten(1)),
    "vector": lambda y: F.relu(y.flatten()),
    "heads": lambda y: F.relu(paddle.stack(paddle.split(y, 2, 1), 1)),
    "anchors": lambda y: F.relu(y.transpose([0, 2, 3, 1]).reshape([0, -1, 2, 2])),
}


def reshaped_case(producer, reshape):
    make, change = PRODUCERS[producer], RESHAPES[reshape]
    cases.add(f"{producer}_to_{reshape}", lambda x: change(make(x)), "N,32,H,W")


for producer in PRODUCERS:
    for reshape in RESHAPES:
        reshaped_case(producer, reshape)

cases.add("chain_from_tokens", lambda x: PRODUCERS["chain"](as_image(x)), "N,300,32")
cases.add("winograd_from_tokens", lambda x: conv(as_image(x), 32), "N,300,32")


@cases.case("N,8,40,36", "N,8,33,32")
def levels_to_tokens(fine, coarse):
    return paddle.concat([tokens(pointwise(level, 6)) for level in (fine, coarse)], 1)


# ---- What moves ahead of a widening convolution

PYRAMID = {"A": (10, 1, 1, 34), "B": (5, 1, 3, 17), "D": (18, 1, 38, 1), "E": (9, 1, 19, 4)}


def lateral(x, **options):
    return F.conv2d(x, conv_weight(24, x.shape[1], 1, 1), **options)


def pyramid_case(name, level):
    cases.add(name, lambda x, top: level(x) + doubled(top), "N,6,A,D", "N,24,B,E", sizes=PYRAMID)


pyramid_case("pyramid", lambda x: pointwise(x, 24))
pyramid_case("pyramid_gated", lambda x: (y := lateral(x)) + y * gate(y))
pyramid_case("pyramid_with_window", lambda x: F.relu(conv(x, 24)))
pyramid_case("pyramid_with_second_user", lambda x: (y := lateral(x)) * y.max([2, 3], keepdim=True))
cases.add("mean_of_widening", lambda x: lateral(x).mean([2, 3]), "N,6,H,W")
cases.add("sum_of_rows", lambda x: lateral(x).sum([0, 3]), "N,6,H,W")
cases.add("sum_of_channels", lambda x: lateral(x).sum([1, 3]), "N,6,H,W")
cases.add("mean_of_padded", lambda x: lateral(x, padding=1).mean([2, 3]), "N,6,H,W")
cases.add("mean_of_strided", lambda x: lateral(x, stride=2).mean([2, 3]), "N,6,H,W")
