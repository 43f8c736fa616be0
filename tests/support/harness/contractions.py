"""Matmuls and convolutions in NumPy, and their weights as IR text holds them."""

import numpy as np


def stored(values, dtype):
    """As the C API takes them. NumPy has no bfloat16, so that is its bits."""
    if dtype == "bfloat16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(dtype)


def elements(random, dtype, shape):
    """Values of `dtype`, as float64. Integers take their whole range, and often its ends."""
    if "int" in dtype:
        limits = np.iinfo(dtype)
        values = random.normal((limits.min + limits.max) / 2, (limits.max - limits.min) / 2, shape)
        return np.clip(values.round(), limits.min, limits.max)
    narrow = stored(random.standard_normal(shape), dtype)
    if dtype == "bfloat16":
        narrow = (narrow.astype(np.uint32) << 16).view(np.float32)
    return narrow.astype(np.float64)


def constant(values, dtype):
    data = stored(values, dtype).tobytes().hex()
    return f'prim.constant() {{value = dense<{dtype}{list(values.shape)}>"{data}", learned = true}}'


def geometry(shape, taps, groups=1):
    """The attributes of a convolution that keeps the size of its image."""
    pads = f"pads = [{taps // 2}, {taps // 2}], sizes = {list(shape[2:])}"
    return f"strides = [1, 1], dilations = [1, 1], {pads}, groups = {groups}"


def convolved(x, w, groups=1, stride=1, dilation=1, padding=0):
    """With that geometry, or with every `stride`th pixel of it. `padding` may go by channel."""
    reach, (height, width) = (w.shape[2] - 1) * dilation, x.shape[2:]
    pad = w.shape[2] // 2 * dilation
    padded = np.empty((*x.shape[:2], height + reach, width + reach), x.dtype)
    padded[:] = np.reshape(padding, (-1, 1, 1))
    padded[:, :, pad : pad + height, pad : pad + width] = x
    windows = np.lib.stride_tricks.sliding_window_view(padded, (reach + 1,) * 2, (2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    windows = windows.reshape(len(x), groups, -1, *windows.shape[2:])
    filters = w.reshape(groups, -1, *w.shape[1:])
    y = np.einsum("ngchwij,gfcij->ngfhw", windows, filters, optimize=groups == 1)
    return y.reshape(len(x), len(w), *y.shape[3:])


def packed_matrix(w, width, interleave):
    """[rows, columns] to [panels, rows / interleave, width * interleave], element by element."""
    rows, columns = w.shape
    packed = np.zeros((-(-columns // width), rows // interleave, width * interleave))
    row, column = np.indices(w.shape)
    packed[column // width, row // interleave, column % width * interleave + row % interleave] = w
    return packed


def packed_filter(w, groups, width, interleave):
    """[F, C / groups, taps, taps] to [groups, panels, taps, taps, ...]."""
    taps = range(w.shape[2])
    by_tap = [
        [[packed_matrix(group[:, :, i, j].T, width, interleave) for j in taps] for i in taps]
        for group in np.split(w, groups)
    ]
    return np.moveaxis(np.array(by_tap), 3, 1)
