"""A depthwise convolution that reads a pointwise one through a ring of rows, against NumPy."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from harness import tool
from harness.case import seeded
from harness.contractions import constant, convolved, elements
from harness.dense_layers import SCHEDULES
from harness.guarded_run import run_divided, run_guarded
from harness.ir_text import text_program
from harness.toolchain import compile_model, text_file


@dataclass(frozen=True)
class Layer:
    """With several taps it is depthwise."""

    channels: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1


INPUTS = 6
# The layers of each block, which all become one kernel.
BLOCKS = {
    "inverted_residual": [Layer(36), Layer(36, 3), Layer(INPUTS)],
    "strided": [Layer(24), Layer(24, 3, stride=2), Layer(10)],
    "in_strips": [Layer(250), Layer(250, 5, stride=2), Layer(2)],
    "ends_in_depthwise": [Layer(21), Layer(21, 3, dilation=2)],
    "skips_rows": [Layer(32), Layer(32, 2, stride=3), Layer(20)],
    "separable_twice": [Layer(INPUTS, 3), Layer(12), Layer(12, 5), Layer(20)],
}
# Smaller than a window, than a tile and than a band, and then several strips wide.
SIZES = [(1, 1, 1), (2, 2, 3), (1, 9, 14), (2, 7, 211)]


class Block:
    def __init__(self, name):
        self.layers, self.weights = BLOCKS[name], []
        self.is_residual = name == "inverted_residual"
        random, channels, ops = seeded(name), INPUTS, []
        for i, layer in enumerate(self.layers):
            groups = layer.channels if layer.taps > 1 else 1
            shape = (layer.channels, channels // groups, layer.taps, layer.taps)
            w = elements(random, "float32", shape)
            bias = elements(random, "float32", (1, layer.channels, 1, 1))
            self.weights.append((w, bias, groups))
            pad, channels = layer.taps // 2 * layer.dilation, layer.channels
            pads = [pad, (layer.taps - 1) * layer.dilation - pad] * 2
            ops += [
                f"%w{i} = {constant(w, 'float32')}",
                f"%b{i} = {constant(bias, 'float32')}",
                f"%c{i} = pd_op.conv2d(%v{i}, %w{i}) {{paddings = {pads}, groups = {groups}, "
                f"strides = {[layer.stride] * 2}, dilations = {[layer.dilation] * 2}}}",
                f"%s{i} = pd_op.add(%c{i}, %b{i})",
                f"%v{i + 1} = pd_op.leaky_relu(%s{i}) {{negative_slope = 0.25}}",
            ]
        last = f"%v{len(self.layers)}"
        ops.append(
            f"%y = pd_op.add({last}, %v0)" if self.is_residual else f"%y = pd_op.abs({last})"
        )
        self.text = text_program(*ops, inputs=f"%v0: float32[N, {INPUTS}, H, W]", outputs="%y")

    def expected(self, x):
        y = x.astype(np.float64)
        for layer, (w, bias, groups) in zip(self.layers, self.weights, strict=True):
            y = convolved(y, w, groups, layer.stride, layer.dilation) + bias
            y = np.maximum(y, 0.25 * y)
        return y + x if self.is_residual else np.abs(y)

    def compile(self, folder, *flags):
        folder.mkdir()
        flags = ["--name", tool.MODEL_NAME, "--dump-ir", folder / "ir", *flags]
        return compile_model(text_file(folder / "m.pir", self.text), folder / "m.so", *flags)


def image(sizes):
    return seeded(str(sizes)).standard_normal((sizes[0], INPUTS, *sizes[1:]), np.float32)


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        pytest.param(name, schedule, marks=[pytest.mark.long] * (schedule != "native"))
        for name in BLOCKS
        for schedule in ("native", "sse2", "avx512")
    ],
)
def test_a_block_is_one_kernel(tmp_path, name, schedule):
    block = Block(name)
    library = block.compile(tmp_path / "chained", *SCHEDULES[schedule])
    (listing,) = (tmp_path / "chained" / "ir").glob("*.loops")
    kinds = [
        f"depthwise {layer.taps}x{layer.taps}\\S*" if layer.taps > 1 else "pointwise conv"
        for layer in block.layers
    ]
    assert re.search(r" \+ ".join(kinds), listing.read_text())
    inputs = [image(sizes) for sizes in SIZES]
    for x, (y,) in zip(inputs, run_guarded(library, [[x] for x in inputs]), strict=True):
        expected = block.expected(x)
        np.testing.assert_allclose(y, expected, atol=1e-5 * np.abs(expected).max())


def test_the_bits_are_those_of_separate_kernels_on_any_threads(tmp_path):
    block, x = Block("in_strips"), image((1, 30, 150))
    chained = block.compile(tmp_path / "chained", "--cpu", "native")
    apart = block.compile(tmp_path / "apart", "--cpu", "native", "--disable-pass", "chain-kernels")
    (y,), shares = run_divided(chained, [x], [2, 5, 15])
    assert max(shares[15]) == 15
    np.testing.assert_array_equal(y, run_guarded(apart, [[x]])[0][0])
