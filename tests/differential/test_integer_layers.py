"""Programs in the form that `pirc quantize` writes, against NumPy and on each instruction set."""

import functools
import re
from dataclasses import dataclass

import numpy as np
import pytest

from harness import tool
from harness.c_api import MODEL_NAME
from harness.case import seeded
from harness.contractions import constant, convolved, elements
from harness.guarded_run import run_guarded
from harness.ir_text import text_program
from harness.toolchain import arm_emulator, arm_runner, text_file

CHANNELS, HEIGHT, WIDTH = 12, 6, 10
# In levels. Closer to a tie than this, the rounding of floats may decide.
NEAR = 2e-3


@dataclass
class Tensor:
    """A value of the program, and in float64 what it is for the tests' input."""

    name: str
    array: np.ndarray


class Network:
    """With `dyadic` constants no float is ever rounded, so even ties must come out right."""

    def __init__(self, dyadic):
        self.ops, self.dyadic, self.random = [], dyadic, seeded("integer layers")
        self.input = Tensor(
            "%x", self.random.integers(-640, 640, (2, CHANNELS, HEIGHT, WIDTH)) / 64
        )

    def op(self, name, operands, array, attributes=""):
        names = ", ".join(each.name for each in operands)
        return self.line(f"{name}({names}) {{{attributes}}}", array)

    def line(self, text, array):
        self.ops.append(f"%v{len(self.ops)} = {text}")
        return Tensor(f"%v{len(self.ops) - 1}", array)

    def weight(self, values, dtype="float32"):
        values = np.asarray(values).astype(dtype)
        return self.line(constant(values, dtype), values.astype(np.float64))

    def arithmetic(self, name, x, y):
        y = y if isinstance(y, Tensor) else self.weight(y)
        return self.op(f"pd_op.{name}", [x, y], getattr(np, name)(x.array, y.array))

    def cast(self, x):
        return self.op("prim.cast", [x], x.array, "dtype = float32")

    def reshape(self, x, *shape):
        return self.op("pd_op.reshape", [x], x.array.reshape(shape), f"shape = {list(shape)}")

    def transpose(self, x, *order):
        return self.op("pd_op.transpose", [x], x.array.transpose(order), f"perm = {list(order)}")

    def concat(self, *parts):
        joined = np.concatenate([each.array for each in parts], 1)
        return self.op("prim.concat", parts, joined, "axis = 1")

    def relu(self, x):
        return self.op("pd_op.relu", [x], np.maximum(x.array, 0))

    def max_pool(self, x):
        batch, channels, height, width = x.array.shape
        pooled = x.array.reshape(batch, channels, height // 2, 2, width // 2, 2).max((3, 5))
        window = 'kernel_size = [2, 2], strides = [2, 2], pooling_type = "max"'
        return self.op("pd_op.pool2d", [x], pooled, window)

    def upsample(self, x):
        doubled = x.array.repeat(2, 2).repeat(2, 3)
        return self.op("pd_op.nearest_interp", [x], doubled, "scale = [2.0], align_corners = false")

    def scales(self, shape, around):
        exponents = self.random.uniform(-1, 1, shape)
        return around * 2 ** (exponents.round() if self.dyadic else exponents)

    def offsets(self, shape):
        return self.random.integers(-32, 32, shape) / 16

    def range_for(self, shape, scale=8, signed=True):
        return self.scales(shape, scale), self.random.integers(90, 170, shape) if signed else None

    def quantize(self, x, scale, zero):
        """Also keeps how far each element is from a tie."""
        x = self.arithmetic("multiply", x, scale)
        x = x if zero is None else self.arithmetic("add", x, zero)
        self.margins = abs(x.array % 1 - 0.5)
        return self.op("prim.quantize", [x], np.clip(np.rint(x.array), 0, 255), "dtype = uint8")

    def centred(self, levels, zero):
        wide = self.cast(levels)
        return wide if zero is None else self.arithmetic("subtract", wide, zero)

    def rounded(self, x, scale, zero):
        """What a layer reads, and what any other op does."""
        left = self.centred(self.quantize(x, scale, zero), zero)
        return left, self.arithmetic("multiply", left, 1 / scale)

    def levels(self, *shape):
        return self.cast(self.weight(elements(self.random, "int8", shape), "int8"))

    def scaled(self, sums, shape):
        spread = 2 ** np.round(np.log2(sums.array.std()))
        y = self.arithmetic("multiply", sums, self.scales(shape, 4 / spread))
        return self.arithmetic("add", y, self.offsets(shape))

    def conv(self, x, filters, taps=1, groups=1):
        w = self.levels(filters, x.array.shape[1] // groups, taps, taps)
        options = f"paddings = {[taps // 2] * 2}, groups = {groups}"
        sums = self.op("pd_op.conv2d", [x, w], convolved(x.array, w.array, groups), options)
        return self.scaled(sums, (filters, 1, 1))

    def conv_transpose(self, x, filters, taps):
        w = self.levels(x.array.shape[1], filters, taps, taps)
        batch, _, height, width = x.array.shape
        y = np.zeros((batch, filters, 2 * height + taps - 2, 2 * width + taps - 2))
        for i, j in np.ndindex(taps, taps):
            products = np.einsum("nchw,cf->nfhw", x.array, w.array[:, :, i, j])
            y[:, :, i : i + 2 * height : 2, j : j + 2 * width : 2] += products
        sums = self.op("pd_op.conv2d_transpose", [x, w], y, "strides = [2, 2]")
        return self.scaled(sums, (filters, 1, 1))

    def matmul(self, x, columns):
        w = self.levels(x.array.shape[-1], columns)
        return self.scaled(self.op("pd_op.matmul", [x, w], x.array @ w.array), (columns,))

    def program(self, results):
        """With one output, which has all the results' elements for each image."""
        joined = self.concat(*(self.reshape(each, 2, -1) for each in results))
        inputs = f"%x: float32{list(self.input.array.shape)}"
        return text_program(*self.ops, inputs=inputs, outputs=joined.name), joined.array


@functools.cache
def deep_network():
    net = Network(dyadic=True)
    left, _ = net.rounded(net.input, *net.range_for((CHANNELS, 1, 1)))
    left, residual = net.rounded(net.conv(left, 20, 3), *net.range_for((20, 1, 1)))
    inner, _ = net.rounded(
        net.relu(net.conv(left, 20, 3, groups=20)), *net.range_for((), 16, False)
    )
    block = net.relu(net.arithmetic("add", net.conv(inner, 20), residual))
    pooled, small = net.rounded(net.max_pool(block), *net.range_for((20, 1, 1), signed=False))
    joined = net.concat(net.upsample(small), residual, net.conv_transpose(pooled, 7, 2))
    left, _ = net.rounded(joined, *net.range_for((47, 1, 1)))
    padded = np.pad(left.array, [(0, 0), (0, 0), (1, 0), (2, 1)])
    frame = net.op("pd_op.pad", [left], padded, "paddings = [0, 0, 0, 0, 1, 0, 2, 1]")
    rows = net.reshape(net.transpose(left, 0, 2, 3, 1), 2, -1, 47)
    _, pooled_late = net.rounded(net.max_pool(residual), *net.range_for(()))
    return net, *net.program(
        [
            net.conv(frame, 1),
            net.matmul(rows, 9),
            net.matmul(net.reshape(pooled, 2, -1), 5),
            net.conv_transpose(pooled, 3, 3),
            net.conv(pooled, 6, 3, groups=2),
            pooled_late,
        ]
    )


@functools.cache
def epilogues():
    """Each ends in its only rounding of a computed value, so no flipped level spreads."""
    net = Network(dyadic=True)
    left, residual = net.rounded(net.input, *net.range_for((CHANNELS, 1, 1)))
    net.dyadic, shape = False, (CHANNELS, 1, 1)

    def affine(x, sign=1):
        x = net.arithmetic("multiply", x, sign * net.scales(shape, 1))
        return net.arithmetic("add", x, net.offsets(shape))

    def relu6(x):
        return net.op("pd_op.relu6", [x], np.clip(x.array, 0, 6))

    def hardswish(x):
        return net.op("pd_op.hardswish", [x], x.array * np.clip(x.array + 3, 0, 6) / 6)

    def spelled_hardswish(x):
        gated = net.arithmetic("multiply", x, relu6(net.arithmetic("add", x, 3)))
        return net.arithmetic("divide", gated, 6)

    signs = np.resize([1, -1], shape)
    endings = [
        (lambda x: net.relu(affine(x, signs)), 32, False),
        (net.relu, 8, True),
        (relu6, 128, False),
        (relu6, 16, False),
        (lambda x: affine(net.relu(x), signs), 8, True),
        (lambda x: affine(hardswish(affine(x))), 8, True),
        (lambda x: affine(hardswish(x), signs), 8, True),
        (spelled_hardswish, 8, True),
        (lambda x: net.relu(net.arithmetic("subtract", affine(x), residual)), 16, False),
        (lambda x: net.arithmetic("multiply", residual, x), 2, True),
        (lambda x: affine(net.max_pool(x), signs), 8, True),
    ]
    results, margins = [], []
    for ending, scale, signed in endings:
        levels = net.quantize(
            ending(net.conv(left, CHANNELS)), *net.range_for(shape, scale, signed)
        )
        results.append(net.cast(levels))
        margins.append(net.margins.reshape(2, -1))
    return net, *net.program(results), np.concatenate(margins, 1)


def result_of(net, text, folder, configuration):
    library = tool.compile_library(text_file(folder / "m.pir", text), folder, configuration)
    ((result,),) = run_guarded(library, [[net.input.array.astype(np.float32)]])
    return result


def result_on_arm(net, text, folder):
    runner = arm_runner(folder, text, "--cpu", "neoverse-v1")
    return runner(net.input.array.astype(np.float32), emulator=arm_emulator("max"))[1]


CUDA = pytest.param("cuda", marks=pytest.mark.cuda)
OPTIMISED = [name for name in tool.CONFIGURATIONS if name not in ("O0", "unplanned")]


@pytest.mark.parametrize("configuration", [*OPTIMISED, "O0", "arm", CUDA])
def test_a_network_is_exact_where_floats_are(tmp_path, configuration):
    net, text, expected = deep_network()
    if configuration == "arm":
        result = result_on_arm(net, text, tmp_path)
    else:
        result = result_of(net, text, tmp_path, configuration)
    assert len(np.unique(expected)) > 1000
    np.testing.assert_array_equal(result, expected.astype(np.float32))


def test_merged_epilogues_give_the_same_levels_everywhere(tmp_path):
    net, text, expected, margins = epilogues()
    first, *others = (result_of(net, text, tmp_path, each) for each in OPTIMISED)
    assert (abs(first - expected) <= (margins < NEAR)).all()
    assert len(np.unique(expected)) == 256
    for other in [*others, result_on_arm(net, text, tmp_path)]:
        np.testing.assert_array_equal(other, first)


def test_a_transposed_convolution_gives_the_same_bits_with_and_without_fma(tmp_path):
    net = Network(dyadic=True)
    left, _ = net.rounded(net.input, *net.range_for((CHANNELS, 1, 1)))
    net.dyadic = False
    text, expected = net.program([net.conv_transpose(left, 5, 3)])
    first, *others = (result_of(net, text, tmp_path, each) for each in OPTIMISED)
    np.testing.assert_allclose(first, expected, rtol=1e-5, atol=1e-5)
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_narrow_groups_are_joined(tmp_path):
    net = Network(dyadic=True)
    left, _ = net.rounded(net.input, *net.range_for((CHANNELS, 1, 1)))
    wide, _ = net.rounded(net.conv(left, 96, 3, groups=12), *net.range_for((96, 1, 1)))
    layers = [(96, 3, 24), (32, 3, 32), (48, 1, 48), (64, 3, 4)]
    text, expected = net.program([net.conv(wide, *layer) for layer in layers])
    np.testing.assert_array_equal(
        result_of(net, text, tmp_path, OPTIMISED[0]), expected.astype(np.float32)
    )
    dumps = tmp_path / "dumps"
    tool.pirc(
        "compile", tmp_path / "m.pir", "-o", tmp_path / "m.o", "--cpu=native", "--dump-ir", dumps
    )
    (joined,) = dumps.glob("*-use-integers.pir")
    assert re.findall(r"groups = (\d+)", joined.read_text()) == ["2", "6", "4", "4", "4"]


def test_every_layer_runs_in_integers_and_only_bytes_are_stored(tmp_path):
    program = text_file(tmp_path / "m.pir", deep_network()[1])
    dumps = tmp_path / "dumps"
    report = tool.pirc(
        "compile", program, "-o", tmp_path / "m.o", "--cpu=native", "--dump-ir", dumps
    )
    assert re.search(r"integers +12 of 12 contractions", report), report
    (fused,) = dumps.glob("*-fuse.pir")
    # What is left in floats is the six parts of the output, and the four phases of one of them.
    stored = re.findall(r"^  %\S+ = kernel.fused\(.*?\) : (\w+)\[", fused.read_text(), re.MULTILINE)
    assert stored.count("float32") == 10 and stored.count("uint8") >= 7, stored


@pytest.mark.parametrize(("level", "zero"), [(255, 0), (0, 255)])
def test_sums_too_deep_for_int32(tmp_path, level, zero):
    depth = 70_000
    net = Network(dyadic=True)
    x = Tensor("%x", np.full((3, depth), level))
    w = net.weight(np.broadcast_to([-128, 127], (depth, 2)), "int8")
    left = net.centred(x, zero)
    y = net.op("pd_op.matmul", [left, net.cast(w)], left.array @ w.array)
    assert abs(y.array).min() > 2**31
    text = text_program(*net.ops, inputs=f"%x: uint8[N, {depth}]", outputs=y.name)
    library = tmp_path / "m.so"
    command = [text_file(tmp_path / "m.pir", text), "-o", library, "--name", MODEL_NAME]
    assert "2 of 2 contractions" in tool.pirc("compile", *command, "--cpu=native")
    ((result,),) = run_guarded(library, [[x.array.astype(np.uint8)]])
    np.testing.assert_allclose(result, y.array, rtol=2e-7)
