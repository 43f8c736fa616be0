"""Winograd's algorithm on 8-bit integers gives the very bits of the definition."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from harness import tool
from harness.case import seeded
from harness.contractions import constant, elements, stored
from harness.guarded_run import run_guarded
from harness.ir_text import text_program, with_prefix
from harness.toolchain import ARM, compile_model, run, text_file

# The loops of each kind of x86 CPU.
SCHEDULES = {
    "sse2": ("sse2", []),
    **{
        cpu: ("native", ["--schedule-for", cpu])
        for cpu in ["znver3", "alderlake", "x86-64-v4", "icelake-server"]
    },
}
WITHOUT_VNNI = ["sse2", "znver3", "x86-64-v4"]
# Only the algorithm multiplies by this: the inverse of 225, as an int32.
INVERSE = str(pow(225, -1, 2**32) - 2**32)


@dataclass
class Layer:
    dtype: str
    w: np.ndarray
    # As the program declares them.
    sizes: tuple = ("N", "H", "W")
    # Before and after, for each axis.
    pads: tuple = ((1, 1), (1, 1))
    zero_points: np.ndarray | None = None

    def ops(self):
        sizes = [
            f"<{size} + {sum(pads)} - 2>"
            for size, pads in zip(self.sizes[1:], self.pads, strict=True)
        ]
        ops, operands = [f"%w = {constant(self.w, 'int8')}"], "%x, %w"
        if self.zero_points is not None:
            ops.append(f"%z = {constant(self.zero_points, self.dtype)}")
            operands += ", %z"
        ops.append(
            f"%y = prim.conv({operands}) {{accumulator = int32, strides = [1, 1], groups = 1, "
            f"dilations = [1, 1], pads = {[before for before, _ in self.pads]}, "
            f"sizes = [{', '.join(sizes)}]}}"
        )
        return "\n".join(ops)

    def input(self):
        batch, height, width = self.sizes
        return f"%x: {self.dtype}[{batch}, {self.w.shape[1]}, {height}, {width}]"

    def of(self, x):
        """In float64, which holds every sum."""
        z = 0 if self.zero_points is None else self.zero_points[:, None, None]
        padded = np.pad(x - z, [(0, 0), (0, 0), *self.pads]) + z
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
        return np.tensordot(windows, self.w, ([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2)


def compiled(folder, schedule, text):
    """The library, and how many of its kernels use the algorithm."""
    configuration, flags = SCHEDULES[schedule]
    flags = [*flags, "--dump-ir", str(folder / "ir")]
    library = tool.compile_library(text_file(folder / "m.pir", text), folder, configuration, flags)
    (loops,) = (folder / "ir").glob("*.loops")
    return library, len(re.findall(rf"{INVERSE}\b", loops.read_text()))


def check(folder, schedule, layers, runs):
    """Each run has an input for each layer. Gives the number of kernels that use the algorithm."""
    text = text_program(
        *(with_prefix(f"l{i}", layer.ops()) for i, layer in enumerate(layers)),
        inputs=", ".join(with_prefix(f"l{i}", layer.input()) for i, layer in enumerate(layers)),
        outputs=", ".join(f"%l{i}.y" for i in range(len(layers))),
    )
    library, count = compiled(folder, schedule, text)
    arrays = [[stored(x, layer.dtype) for x, layer in zip(xs, layers, strict=True)] for xs in runs]
    for xs, ys in zip(runs, run_guarded(library, arrays), strict=True):
        for i, (layer, x, y) in enumerate(zip(layers, xs, ys, strict=True)):
            np.testing.assert_array_equal(y, layer.of(x), f"layer {i} on {x.shape}")
    return count


def random_layer(random, dtype, depth, filters, has_zero_points=True, **fields):
    zero_points = elements(random, dtype, (depth,)) if has_zero_points else None
    w = elements(random, "int8", (filters, depth, 3, 3))
    return Layer(dtype, w, zero_points=zero_points, **fields)


def image_for(random, layer, batch, height, width):
    return elements(random, layer.dtype, (batch, layer.w.shape[1], height, width))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_images_of_any_size(tmp_path, schedule):
    random = seeded("any size")
    layers = [
        random_layer(random, "uint8", 96, 24),
        random_layer(random, "int8", 61, 37, has_zero_points=False, pads=((2, 0), (0, 3))),
        random_layer(random, "uint8", 203, 150, pads=((1, 1), (5, 1))),
    ]
    shapes = [(1, 1, 1), (1, 2, 7), (3, 5, 3), (0, 4, 4), (1, 8, 16), (2, 23, 30), (1, 1, 210)]
    runs = [[image_for(random, layer, *shape) for layer in layers] for shape in shapes]
    assert check(tmp_path, schedule, layers, runs) == len(layers)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_images_of_a_fixed_size(tmp_path, schedule):
    random = seeded("fixed size")
    layers = [
        random_layer(random, "uint8", 128, 128, sizes=(1, 28, 28)),
        random_layer(random, "int8", 64, 49, sizes=(2, 26, 33), pads=((0, 0), (0, 0))),
        random_layer(random, "uint8", 130, 96, has_zero_points=False, sizes=(1, 7, 7)),
        random_layer(random, "uint8", 22, 17, sizes=(1, 4, 150)),
    ]
    runs = [[image_for(random, layer, *layer.sizes) for layer in layers]]
    count = check(tmp_path, schedule, layers, runs)
    assert count >= (len(layers) if schedule in WITHOUT_VNNI else 2)


@pytest.mark.parametrize(
    ("dtype", "depth", "schedule"),
    [
        # The deepest that one span holds, a little more than that, and three spans.
        ("uint8", 1824, "znver3"),
        ("uint8", 1828, "znver3"),
        ("uint8", 3701, "x86-64-v4"),
        ("int8", 3640, "znver3"),
        ("int8", 3641, "sse2"),
    ],
)
def test_the_largest_values_and_sums(tmp_path, dtype, depth, schedule):
    limits = np.iinfo(dtype)
    # Along one axis, the signs that make a point of the input's transform largest, and the sums.
    signs = [[1, 1, -1, -1, 1, 1], [-1, 1, 1, -1, -1, 1], [1] * 6]
    patches = np.array([np.outer(down, across) for down in signs for across in signs])
    images = np.where(np.concatenate([patches, -patches]) > 0, limits.max, limits.min)
    taps = np.array([np.ones((3, 3)), np.outer([1, -1, 1], [1, -1, 1])])
    filters = np.where(np.concatenate([taps, -taps]) > 0, 127, -128)
    w = np.tile(filters[:, None].astype(np.float64), (4, depth, 1, 1))
    x = np.tile(images[:, None].astype(np.float64), (1, depth, 1, 1))
    layer = Layer(dtype, w, sizes=(len(x), 6, 6), pads=((0, 0), (0, 0)))
    assert np.abs(layer.of(x)).max() > 0.99 * 2**29
    assert check(tmp_path, schedule, [layer], [[x]]) == 1


def test_spans_of_a_deep_input_are_added_up(tmp_path):
    random = seeded("spans")
    layer = random_layer(random, "uint8", 1901, 43)
    assert check(tmp_path, "znver3", [layer], [[image_for(random, layer, 1, 22, 27)]]) == 1


@pytest.mark.parametrize("schedule", ["sse2", "znver3", "icelake-server"])
def test_an_epilogue_requantises_into_a_concat(tmp_path, schedule):
    random = seeded("epilogue")
    layer = random_layer(random, "uint8", 64, 43)
    bias = random.integers(-50_000, 50_000, (43, 1, 1))
    scale = random.uniform(1e-4, 4e-4, (43, 1, 1)).astype(np.float32)
    text = text_program(
        layer.ops(),
        f"%bias = {constant(bias, 'int32')}",
        f"%scale = {constant(scale, 'float32')}",
        "%biased = pd_op.add(%y, %bias)",
        "%real = prim.cast(%biased) {dtype = float32}",
        "%scaled = pd_op.multiply(%real, %scale)",
        "%residual = prim.cast(%r) {dtype = float32}",
        "%sum = pd_op.add(%scaled, %residual)",
        "%q = prim.quantize(%sum) {dtype = uint8}",
        "%joined = prim.concat(%r, %q) {axis = 1}",
        inputs=f"{layer.input()}, %r: uint8[N, 43, H, W]",
        outputs="%joined",
    )
    library, count = compiled(tmp_path, schedule, text)
    assert count == 1
    x, r = image_for(random, layer, 2, 13, 18), elements(random, "uint8", (2, 43, 13, 18))
    ((y,),) = run_guarded(library, [[stored(x, "uint8"), stored(r, "uint8")]])
    real = (layer.of(x) + bias).astype(np.float32) * scale + r.astype(np.float32)
    np.testing.assert_array_equal(y, np.concatenate([r, np.clip(np.rint(real), 0, 255)], 1))


@pytest.mark.parametrize(
    ("flags", "uses_it"),
    [(["--cpu", "x86-64-v3"], True), (["--cpu", "cascadelake"], True), (["--triple", ARM], False)],
    ids=["avx2", "vnni", "arm"],
)
def test_each_cpu_has_its_own_choice(tmp_path, flags, uses_it):
    layer = random_layer(seeded("choice"), "uint8", 64, 64, sizes=(1, 56, 56))
    text = text_program(layer.ops(), inputs=layer.input(), outputs="%y")
    flags = [*flags, "--dump-ir", tmp_path / "ir"]
    code = compile_model(text_file(tmp_path / "m.pir", text), tmp_path / "m.o", *flags)
    assert {INVERSE in loops.read_text() for loops in tmp_path.glob("ir/*.loops")} == {uses_it}
    # No transformed filter is stored, which would be eight times as large.
    assert code.stat().st_size < 3 * layer.w.size
    if "cascadelake" in flags:
        listing = run("objdump", "-d", code)
        assert "vpdpwssd" in listing and "vpmaddwd" not in listing
