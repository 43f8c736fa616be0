"""Depthwise convolutions, chains and maps on images of 8 and 16 bits, against NumPy."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

from harness import tool
from harness.case import seeded
from harness.contractions import constant, elements, stored
from harness.guarded_run import run_guarded
from harness.ir_text import text_program, with_prefix
from harness.toolchain import ARM, ARM_TOOLS, Runner, arm_emulator, compile_model, run, text_file

SCHEDULES = {
    **{name: (name, []) for name in tool.CONFIGURATIONS if name not in ("O0", "unplanned")},
    **{cpu: ("native", ["--schedule-for", cpu]) for cpu in ("znver4", "alderlake")},
}


@dataclass
class Layer:
    """Ops from %x to %y, which have their channels second, and the same in NumPy."""

    ops: str
    definition: Callable
    dtype: str
    channels: int
    axes: int = 2
    # Of a float result, relative to its largest.
    tolerance: float = 0

    def then(self, other):
        ops = with_prefix("a", self.ops).replace("%a.x", "%x")
        ops += "\n" + other.ops.replace("%x", "%a.y")
        return Layer(
            ops,
            lambda x: other.definition(self.definition(x)),
            self.dtype,
            self.channels,
            self.axes,
            other.tolerance,
        )

    def with_channels_last(self):
        """The ops from %input to %output, with which the layer needs no kernel but its own."""
        spatial = list(range(1, self.axes + 1))
        return f"""%x = pd_op.transpose(%input) {{perm = {[0, self.axes + 1, *spatial]}}}
            {self.ops}
            %output = pd_op.transpose(%y) {{perm = {[0, *(i + 1 for i in spatial), 1]}}}"""

    def expected(self, x):
        return np.moveaxis(self.definition(np.moveaxis(x, -1, 1)), 1, -1)


def by_channel(values, dtype, axes=2):
    return constant(values.reshape(1, -1, *[1] * axes), dtype)


def depthwise(dtype, channels, taps, strides=None, dilations=None, right="int8", padded=True):
    """With as much padding as gives every input size an output."""
    strides, dilations = strides or [1] * len(taps), dilations or [1] * len(taps)
    random = seeded(f"{dtype} {channels} {taps} {strides}")
    w = elements(random, right, (channels, 1, *taps))
    is_exact = "int" in dtype
    zero_points = elements(random, dtype, channels) * (padded and is_exact)
    reaches = [(count - 1) * dilation for count, dilation in zip(taps, dilations, strict=True)]
    sizes = ", ".join(f"<(SIZE{i} + {step - 1}) // {step}>" for i, step in enumerate(strides))
    ops = f"""%w = {constant(w, right)}
        %zero_points = {constant(zero_points, dtype)}
        %y = prim.conv(%x, %w{", %zero_points" * (padded and is_exact)}) {{
            accumulator = {"int32" if is_exact else "float32"}, groups = {channels},
            strides = {strides}, dilations = {dilations}, pads = {[r // 2 for r in reaches]},
            sizes = [{sizes}]}}"""

    def definition(x):
        offset = zero_points.reshape(-1, *[1] * len(taps))
        pads = [(0, 0), (0, 0), *((reach // 2, reach - reach // 2) for reach in reaches)]
        whole = np.pad(x - offset, pads) + offset
        total = 0
        for tap in np.ndindex(*taps):
            axes = zip(tap, dilations, x.shape[2:], strides, strict=True)
            window = [slice(i * gap, i * gap + size, step) for i, gap, size, step in axes]
            total += whole[:, :, *window] * w[:, 0, *tap].reshape(offset.shape)
        return total

    return Layer(ops, definition, dtype, channels, len(taps), 0 if is_exact else 1e-5)


def pointwise(dtype, channels, filters):
    is_exact = "int" in dtype
    right = "int8" if is_exact else dtype
    w = elements(seeded(f"{channels} {filters}"), right, (filters, channels, 1, 1))
    ops = f"""%w = {constant(w, right)}
        %y = prim.conv(%x, %w) {{accumulator = {"int32" if is_exact else "float32"}, groups = 1,
            strides = [1, 1], dilations = [1, 1], pads = [0, 0], sizes = [<SIZE0>, <SIZE1>]}}"""
    return Layer(
        ops,
        lambda x: np.einsum("nchw,fc->nfhw", x, w[:, :, 0, 0]),
        dtype,
        channels,
        tolerance=0 if is_exact else 1e-2,
    )


def quantized(x, dtype):
    return np.clip(np.rint(x), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(np.float64)


def requantize(dtype, channels):
    random = seeded(f"requantize {channels}")
    correction = random.integers(-9000, 9000, channels)
    scales = random.uniform(0.001, 0.004, channels).astype(np.float32)
    ops = f"""%correction = {by_channel(correction, "int32")}
        %scales = {by_channel(scales, "float32")}
        %corrected = pd_op.add(%x, %correction)
        %wide = prim.cast(%corrected) {{dtype = float32}}
        %scaled = pd_op.multiply(%wide, %scales)
        %y = prim.quantize(%scaled) {{dtype = {dtype}}}"""

    def definition(x):
        wide = (x + correction[:, None, None]).astype(np.float32)
        return quantized(wide * scales[:, None, None], dtype)

    return Layer(ops, definition, "int32", channels)


def requantized(dtype, channels, *window):
    return depthwise(dtype, channels, *window).then(requantize(dtype, channels))


def separable(dtype, channels, taps, filters):
    return requantized(dtype, channels, taps).then(pointwise(dtype, channels, filters))


def cast(dtype, channels, to):
    """Only to a type that holds the values, or rounds them within the next layer's tolerance."""
    return Layer(f"%y = prim.cast(%x) {{dtype = {to}}}", lambda x: x, dtype, channels)


def transposed(layer):
    ops = "%y = pd_op.transpose(%x) {perm = [0, 3, 2, 1]}"
    return layer.then(Layer(ops, lambda x: x.swapaxes(1, 3), "", 0))


def quantize(source, channels, dtype):
    scales = seeded("scales").uniform(0.5, 150 if source == "float32" else 2, channels).astype("f")
    ops = f"""%scales = {by_channel(scales, "float32")}
        %wide = prim.cast(%x) {{dtype = float32}}
        %scaled = pd_op.multiply(%wide, %scales)
        %y = prim.quantize(%scaled) {{dtype = {dtype}}}"""
    return Layer(
        ops, lambda x: quantized(x.astype("f") * scales[:, None, None], dtype), source, channels
    )


def largest_in_column(dtype, channels):
    ops = "%y = pd_op.max(%x) {axis = [2], keepdim = true}"
    return Layer(ops, lambda x: x.max(2, keepdims=True), dtype, channels)


def joined(*parts):
    ops = [with_prefix(f"p{i}", p.ops).replace(f"%p{i}.x", "%x") for i, p in enumerate(parts)]
    names = ", ".join(f"%p{i}.y" for i in range(len(parts)))
    return Layer(
        "\n".join([*ops, f"%y = prim.concat({names}) {{axis = 1}}"]),
        lambda x: np.concatenate([part.definition(x) for part in parts], 1),
        parts[0].dtype,
        parts[0].channels,
    )


@functools.cache
def layers_of(family, fast="uint8", slow="int8"):
    """`fast` is the type that the target's dot products take."""
    return {
        "common": lambda: [
            requantized(fast, 88, [3, 3]),
            requantized(fast, 16, [5, 5], [2, 1]),
            depthwise(fast, 200, [3, 3], [2, 2]),
            depthwise(fast, 43, [5, 5]),
            depthwise(slow, 8, [5, 5], [2, 2], padded=False),
        ],
        "unusual": lambda: [
            depthwise(fast, 2, [2, 3], [1, 3], [3, 2]),
            depthwise(slow, 13, [7, 2], right="uint8"),
            depthwise(fast, 32, [9], [1], [5]),
            depthwise(fast, 7, [2, 3, 2], [2, 1, 1]),
            depthwise(fast, 3, [1, 1], [2, 2]),
            depthwise(fast, 5, [6, 3], [1, 1], [3, 1]),
            depthwise(fast, 4, [1, 35]),
        ],
        "chains": lambda: [
            separable(fast, 24, [3, 3], 16),
            separable(fast, 70, [5, 5], 5),
            joined(
                quantize(slow, 37, fast),
                requantized(slow, 37, [3, 3], [1, 1], [2, 2]).then(quantize(slow, 37, fast)),
            ).then(pointwise(fast, 74, 9)),
        ],
        "maps": lambda: [
            quantize("float32", 75, fast),
            quantize(fast, 24, slow),
            largest_in_column(fast, 100),
            largest_in_column(slow, 19),
            transposed(quantize("float32", 150, fast)),
            transposed(cast(slow, 21, "float32")),
            transposed(cast(fast, 40, "int16")),
            transposed(cast(fast, 9, "bfloat16")),
        ],
        "bfloat16": lambda: [
            depthwise("bfloat16", 88, [3, 3], right="float32"),
            depthwise("bfloat16", 128, [5, 5], [2, 1], right="float32"),
            depthwise("bfloat16", 21, [5, 5], right="bfloat16"),
            depthwise("bfloat16", 40, [3, 3], right="float32")
            .then(cast("float32", 40, "bfloat16"))
            .then(pointwise("bfloat16", 40, 24)),
        ],
    }[family]()


def sized(ops, sizes):
    for axis, size in enumerate(sizes):
        ops = ops.replace(f"SIZE{axis}", str(size))
    return ops


def compare(actual, layer, x):
    expected = layer.expected(x)
    assert actual.shape == expected.shape
    if actual.dtype == np.uint16:
        actual = (actual.astype(np.uint32) << 16).view(np.float32)
    error = np.abs(actual - expected).max(initial=0)
    assert error <= layer.tolerance * np.abs(expected).max(initial=0), (layer.ops[-200:], x.shape)


def check(folder, layers, schedule, shapes, names=("H", "W")):
    """Returns the program after the last pass."""
    inputs, ops = [], []
    for i, layer in enumerate(layers):
        sizes = ["D", *names][-layer.axes :]
        inputs.append(f"%l{i}.input: {layer.dtype}[N, {', '.join(sizes)}, {layer.channels}]")
        ops.append(with_prefix(f"l{i}", sized(layer.with_channels_last(), sizes)))
    outputs = ", ".join(f"%l{i}.output" for i in range(len(layers)))
    text = text_program(*ops, inputs=", ".join(inputs), outputs=outputs)
    configuration, flags = SCHEDULES[schedule]
    library = tool.compile_library(
        text_file(folder / "m.pir", text), folder, configuration, [*flags, "--dump-ir", folder]
    )
    random = seeded("images")
    runs = [
        [
            elements(random, each.dtype, (n, *(3, *size)[-each.axes :], each.channels))
            for each in layers
        ]
        for n, *size in shapes
    ]
    arrays = [[stored(x, each.dtype) for x, each in zip(xs, layers, strict=True)] for xs in runs]
    for xs, results in zip(runs, run_guarded(library, arrays), strict=True):
        for result, layer, x in zip(results, layers, xs, strict=True):
            compare(result, layer, x)
    return max(folder.glob("[0-9]*.pir")).read_text()


# One pixel, less than a tile, several tasks and bands, and rows of several segments and tasks.
SHAPES = [(1, 1, 1), (2, 4, 3), (1, 3, 9), (2, 19, 22), (1, 2, 801), (0, 2, 2)]


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("family", ["common", "unusual", "maps", "bfloat16"])
def test_each_schedule_agrees_with_numpy(tmp_path, family, schedule):
    check(tmp_path, layers_of(family), schedule, SHAPES)


def kernels_in(program):
    return sum("kernel.fused" in line and line.startswith("  %") for line in program.splitlines())


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_chains_pass_bytes_on(tmp_path, schedule):
    layers = layers_of("chains")
    assert kernels_in(check(tmp_path, layers, schedule, SHAPES)) == len(layers)


@pytest.mark.parametrize("schedule", ["native", "znver4"])
@pytest.mark.parametrize("size", [(1, 1), (7, 7), (2, 210)], ids=str)
def test_sizes_that_are_known(tmp_path, size, schedule):
    layers = [*layers_of("common")[:3], layers_of("chains")[0], *layers_of("maps")[4:6]]
    layers.append(layers_of("bfloat16")[0])
    check(tmp_path, layers, schedule, [(2, *size)], [str(each) for each in size])


@pytest.mark.long
def test_the_largest_window_and_the_widest_chain_fit_the_scratch_memory(tmp_path):
    layers = [separable("uint8", 4096, [31, 31], 3)]
    assert kernels_in(check(tmp_path, layers, "native", [(1, 2, 5)])) == 1


@pytest.mark.parametrize(("cpu", "product"), [("cortex-a53", "smlal"), ("cortex-a76", "sdot")])
def test_the_same_on_aarch64(tmp_path, cpu, product):
    layers = [
        layer
        for family in ("common", "unusual", "chains", "maps")
        for layer in layers_of(family, "int8", "uint8")
        if layer.axes == 2 and layer.dtype != "float32"
    ]
    ops = []
    for i, layer in enumerate(layers):
        body = f"""
            %part = prim.slice(%all) {{axis = 3, start = 0, size = {layer.channels}, step = 1}}
            %input = prim.quantize(%part) {{dtype = {layer.dtype}}}
            {sized(layer.with_channels_last(), "HW")}
            %floats = prim.cast(%output) {{dtype = float32}}
            %flat = pd_op.flatten(%floats) {{start_axis = 0, stop_axis = 3}}"""
        ops.append(with_prefix(f"l{i}", body).replace(f"%l{i}.all", "%x"))
    parts = ", ".join(f"%l{i}.flat" for i in range(len(layers)))
    ops.append(f"%y = prim.concat({parts}) {{axis = 0}}")
    text = text_program(*ops, inputs="%x: float32[1, H, W, 200]", outputs="%y")
    code = compile_model(
        text_file(tmp_path / "m.pir", text), tmp_path / "subject.o", "--triple", ARM, "--cpu", cpu
    )
    assert product in run(f"{ARM}-objdump", "-d", code)
    runner = Runner(tmp_path / "app", code, **ARM_TOOLS)
    x = seeded("arm").integers(-160, 290, (1, 6, 61, 200)).astype(np.float32)
    _, actual = runner(x, emulator=arm_emulator(cpu))
    expected = [each.expected(quantized(x[..., : each.channels], each.dtype)) for each in layers]
    np.testing.assert_array_equal(actual, np.concatenate([y.ravel() for y in expected]))
