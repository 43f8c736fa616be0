"""For `pirc quantize --weights-only`: weights that it stores exactly, and what it has stored."""

import json
import re

import numpy as np

GROUP = 32


def lossless(random, rows, depth):
    """Each group is a power of two times some levels of 4 bits, among them the greatest.

    Neighbours differ by at most 4, so 8 bits hold two groups together.
    """
    groups = -(-depth // GROUP)
    levels = random.choice([-26, -12, -3, 0, 6, 13, 22], (rows, groups, GROUP))
    levels[:, :, 0] = -32
    typical = np.round(np.log2(depth**-0.5 / 16))
    scales = 2 ** (typical + random.integers(-1, 2, (rows, groups, 1)))
    signs = random.choice([-1, 1], (rows, 1, 1))
    return (levels * scales * signs).reshape(rows, -1)[:, :depth].astype(np.float32)


def stored_matrices(text):
    """What each `prim.dequantize_groups` of a program stands for, as docs/ir.md defines it."""
    constants = {}
    for name, dtype, shape, digits in re.findall(r'(%\S+) = .*dense<(\w+)(\[.*?\])>"(\w+)"', text):
        data = bytes.fromhex(digits)
        if dtype == "bfloat16":
            values = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
        else:
            values = np.frombuffer(data, dtype)
        constants[name] = values.reshape(json.loads(shape))
    matrices = []
    pattern = r"dequantize_groups\((\S+), (\S+)\) \{depth = (\d+)(?:, levels = (.*?))?\}"
    for codes, scales, depth, table in re.findall(pattern, text):
        levels = constants[codes]
        if table:
            levels = np.take(json.loads(table), np.concatenate([levels & 15, levels >> 4], 2))
        values = levels * constants[scales].astype(np.float64)[..., None]
        matrices.append(values.reshape(len(values), -1)[:, : int(depth)])
    return matrices
