"""Random matrices in groups of 8-bit or 4-bit codes, as IR text and in NumPy."""

import numpy as np

from harness.case import seeded
from harness.contractions import constant, elements

LEVELS = [-32, -26, -21, -16, -12, -9, -6, -3, 0, 3, 6, 9, 13, 17, 22, 32]
LARGEST_INPUT = {8: 127 * 256, 4: 127}


class Matrix:
    """`ops` defines it as %w, and `values` is what it stands for."""

    def __init__(self, bits, rows, depth, size=32, scale_type="float16"):
        self.bits, self.depth, self.size = bits, depth, size
        random, groups = seeded(str((bits, rows, depth))), -(-depth // size)
        code_type = "int8" if bits == 8 else "uint8"
        codes = elements(random, code_type, (rows, groups, size * bits // 8)).astype(int)
        scales = elements(random, scale_type, (rows, groups))
        if scale_type == "float16":
            scales[1] = random.integers(-9, 9, groups) * 2.0**-24  # subnormal
        levels = (
            codes if bits == 8 else np.take(LEVELS, np.concatenate([codes & 15, codes >> 4], 2))
        )
        self.values = (levels * scales[..., None]).reshape(rows, -1)[:, :depth]
        table = f", levels = {LEVELS}" * (bits == 4)
        self.ops = (
            f"%codes = {constant(codes, code_type)}\n%scales = {constant(scales, scale_type)}\n"
            f"%w = prim.dequantize_groups(%codes, %scales) {{depth = {depth}{table}}}"
        )

    def rounding_error(self, x):
        """The most that rounding each group of x can change each result by."""
        steps = np.empty_like(x)
        for first in range(0, self.depth, self.size):
            group = np.s_[:, first : first + self.size]
            steps[group] = np.abs(x[group]).max(1, keepdims=True) / LARGEST_INPUT[self.bits]
        return 0.51 * steps @ np.abs(self.values).T
