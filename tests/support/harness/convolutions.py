"""Convolutions on awkward filters and inputs, and the bound that their outputs must meet."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F

from harness.building import weight, weights_of
from harness.saved_program import SUFFIX, fresh_scope, save_program

TOLERANCE = 1e-4
LARGEST = np.finfo(np.float32).max
# Near the smallest normal float, products are flushed to 0.
NEGLIGIBLE = 1e-30


@dataclass
class Convolution:
    filter: np.ndarray
    bias: np.ndarray | None = None
    options: dict = field(default_factory=lambda: {"padding": 1})

    def exact(self, x, change=lambda array: array):
        """In float64, after `change` to all operands. A tap on the padding meets a zero."""
        pad, groups = self.options["padding"], self.options.get("groups", 1)
        stride = self.options.get("stride", 1)
        w, x = change(self.filter.astype(np.float64)), change(x.astype(np.float64))
        x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
        windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
        windows = windows[:, :, ::stride, ::stride].transpose(0, 1, 4, 5, 2, 3)
        columns = windows.reshape(len(x), groups, w[0].size, -1)
        with np.errstate(invalid="ignore"):
            y = w.reshape(groups, -1, w[0].size) @ columns
            y = y.reshape(len(x), len(w), *windows.shape[4:])
            return y if self.bias is None else y + change(self.bias)[:, None, None]

    def worst_error(self, x, actual, by_paddle):
        """Checks that NaNs and infinities agree.

        Returns the largest error as a share of what is allowed, and how many outputs it covers.
        """
        terms = self.exact(x, np.abs)
        # Whether such a sum overflows depends on its order.
        overflows = self.exact(x, lambda a: np.abs(np.nan_to_num(a, posinf=0, neginf=0))) > LARGEST
        special = ~overflows & ~(np.isfinite(by_paddle) & np.isfinite(actual))
        np.testing.assert_array_equal(actual[special], by_paddle[special])
        is_alive = np.abs(self.filter).max(axis=(1, 2, 3))[:, None, None] > 1e-9
        assert not actual[(terms == 0) & is_alive].any()
        finite = ~overflows & ~special
        error = np.abs(actual[finite] - self.exact(x)[finite])
        return (error / (TOLERANCE * terms[finite] + NEGLIGIBLE)).max(initial=0), finite.sum()


# Of a count over 32 channels.
EXACT_USES = {
    "comparison": lambda y: y == 9 * 32,
    "rounding": lambda y: paddle.floor(y / 32),
    "mean": lambda y: paddle.floor(y * np.float32(1 / 288).item()),
    "cast": lambda y: paddle.cast(y, "int32"),
    "divisor": lambda y: 1 / (y - 32),
}


def save_convolutions(folder, shape, convolutions, use=None, rectified=False):
    """A program with one input, and an output for each convolution."""

    def stored(array):
        return None if array is None else weight(*array.shape, values=lambda *_: array)

    program = paddle.static.Program()
    with fresh_scope(), paddle.static.program_guard(program, paddle.static.Program()):
        x = paddle.static.data("x", shape, "float32")
        source = F.relu(x) if rectified else x
        with weights_of("convolutions"):
            outputs = [
                F.conv2d(source, stored(conv.filter), stored(conv.bias), **conv.options)
                for conv in convolutions
            ]
            if use:
                outputs = [EXACT_USES[use](y) for y in outputs]
            save_program(folder / "model", [x], outputs, program)
    return folder / f"model{SUFFIX}"


def normalized(x, w):
    mean, variance, scale, bias = (w(12) for _ in range(4))
    y = F.conv2d(x, w(12, 6, 3, 3), padding=1)
    return F.batch_norm(y, -mean, variance * variance + 0.5, scale, bias, training=False)


# What a pass rearranges. Each takes the input and a source of weights, and has no negative term
# unless those have.
REARRANGED = {
    "fold-scales": normalized,
    "widen-late": lambda x, w: F.conv2d(x, w(12, 6, 1, 1)).mean([2, 3]),
    "resize-late": lambda x, w: F.conv2d(
        F.interpolate(x.tile([1, 6, 1, 1]), scale_factor=2.0, mode="bilinear"), w(5, 36, 1, 1)
    ),
    "compose-layers": lambda x, w: F.conv2d(F.conv2d(x, w(24, 6, 3, 3), w(24)), w(4, 24, 1, 1)),
    "transposed": lambda x, w: F.conv2d_transpose(x, w(6, 5, 3, 3), w(5), stride=2, padding=1),
    "transposed_with_gaps": lambda x, w: F.conv2d_transpose(x, w(6, 2, 2, 4), stride=3, groups=2),
}


def save_rearranged(folder, name, magnitudes=False):
    """With `magnitudes`, the weights' signs are dropped. A fifth of the weights are 0."""

    def values(random, shape):
        array = random.standard_normal(shape) * (random.random(shape) < 0.8)
        return np.abs(array) if magnitudes else array

    program = paddle.static.Program()
    with fresh_scope(), paddle.static.program_guard(program, paddle.static.Program()):
        x = paddle.static.data("x", (-1, 6, -1, -1), "float32")
        with weights_of(name):
            y = REARRANGED[name](x, partial(weight, values=values))
            save_program(folder / "model", [x], [y], program)
    return folder / f"model{SUFFIX}"


def awkward_filters(random, shape):
    """By name, a filter and its bias."""
    filters, channels, *taps = shape

    def normal(*sizes):
        return random.standard_normal(sizes or shape)

    def with_few(*values):
        array = normal()
        array.flat[random.choice(array.size, 2 * len(values), replace=False)] = values * 2
        return array

    one_tap = np.eye(np.prod(taps))[random.integers(np.prod(taps), size=shape[:2])].reshape(shape)
    halves = np.where(np.arange(channels) < channels / 2, 1, -1.01)[:, None, None]
    kinds = {
        "normal": (normal(), None),
        "with_bias": (normal(), normal(filters) * 10.0 ** random.integers(0, 4)),
        "positive": (np.abs(normal()), None),
        "ones": (np.ones(shape), None),
        "flat": (normal(filters, 1, 1, 1), None),
        "signs": (np.sign(normal()), None),
        "repeated": (normal(filters, 1, *taps), None),
        "two_levels": (normal(filters, 1, 1, 1) * np.where(normal(*taps) < 0, 0.2, 1), None),
        "opposed_halves": (normal(filters, 1, 1, 1) * halves, None),
        "one_tap": (normal() * one_tap, None),
        "tiny_taps": (normal() * (one_tap + 1e-4), None),
        "pruned": (normal() * (random.random(shape) < 0.8), None),
        "uneven_inputs": (normal() * 10 ** random.uniform(-6, 0, (channels, 1, 1)), None),
        "deaf_to_most": (normal() * (random.random((channels, 1, 1)) < 0.1), None),
        "uneven_outputs": (normal() * 10 ** random.uniform(-25, 25, (filters, 1, 1, 1)), None),
        "not_finite": (with_few(np.inf, -np.inf, np.nan), None),
    }
    return {
        name: (np.broadcast_to(w, shape).astype("f"), None if b is None else b.astype("f"))
        for name, (w, b) in kinds.items()
    }


def awkward_image(random, shape):
    """A background with a few outliers, many near the size that a guard must notice."""
    channels, height, width = shape
    noise = random.standard_normal(shape)
    backgrounds = [
        noise,
        np.maximum(noise, 0),
        np.maximum(noise - 1.5, 0),
        np.abs(noise),
        np.broadcast_to(noise[0], shape),
        np.full(shape, noise.flat[0]),
        np.broadcast_to(noise[0] > random.uniform(-1, 1), shape) * noise.flat[1],
        noise * (random.random((channels, 1, 1)) < 0.1),
        noise * 10 ** random.uniform(-4, 0, (height, width)),
        noise * (np.arange(width) < random.integers(width + 1)),
        np.zeros(shape),
    ]
    image = backgrounds[random.integers(len(backgrounds))].astype(np.float64)
    for _ in range(random.integers(1 + height * width // 30, endpoint=True)):
        size = 10 ** random.uniform(0, random.choice([3, 3, 6, 12])) * random.choice([-1, 1])
        where = [0, random.integers(channels), slice(None), slice(None)][random.integers(4)]
        image[where, random.integers(height), random.integers(width)] = size
    image *= random.choice([1, 1, 1, 1, 1, 1e-8, 1e-21, 1e20])
    if random.random() < 0.25:
        extremes = random.choice([np.inf, -np.inf, np.nan, LARGEST / 8, -1e30], 2)
        image.flat[random.integers(image.size, size=2)] = extremes
    image[np.abs(image) < 1e-37] = 0
    return image.astype(np.float32)
