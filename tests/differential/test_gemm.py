"""Dense contractions of 8-bit and bfloat16 factors, in each CPU's schedule, against NumPy."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from harness import tool
from harness.case import seeded
from harness.contractions import constant, convolved, elements
from harness.guarded_run import run_guarded
from harness.ir_text import text_program, with_prefix
from harness.toolchain import ARM, arm_emulator, arm_runner, compile_model, run, text_file

CHANNELS = 2200


@dataclass(frozen=True)
class Layer:
    """It reads the first channels of the input. With no taps, it is a matmul."""

    channels: int
    filters: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    groups: int = 1


LAYERS = {
    "matmul": Layer(104, 37, taps=0),
    "pointwise": Layer(24, 70),
    "odd_depth": Layer(18, 3),
    "strided": Layer(40, 24, taps=3, stride=2),
    "stem": Layer(3, 20, taps=7, stride=2),
    "shallow": Layer(8, 9, taps=2),
    "grouped": Layer(22, 38, taps=3, dilation=2, groups=2),
    "sliced_by_taps": Layer(264, 20, taps=3, dilation=3),
    "sliced_within_a_tap": Layer(CHANNELS - 2, 290, taps=0),
    "sliced_both_ways": Layer(CHANNELS, 9, taps=2, stride=3),
}
# Fewer pixels than a tile, a tile that moves back, and several chunks that cross rows and images.
SIZES = [(1, 1, 1), (1, 1, 5), (1, 3, 7), (3, 9, 13)]
TYPES = {"uint8": "int8", "int8": "int8", "bfloat16": "bfloat16"}


class Program:
    """Its one output joins those of all the layers, as float32 or as the bits of int32."""

    def __init__(self, left, right=None, sizes=("N", "H", "W"), layers=LAYERS, small_pairs=False):
        self.left, self.right, self.layers = left, right or TYPES[left], layers
        self.is_integer = "int" in left
        self.weights, self.padding, self.small_pairs = {}, {}, small_pairs
        ops = [with_prefix(name, self.ops_of(name, sizes)).replace("@", "%") for name in layers]
        parts = ", ".join(f"%{name}.flat" for name in layers)
        self.text = text_program(
            *ops,
            f"%joined = prim.concat({parts}) {{axis = 0}}",
            "%y = prim.bitcast(%joined) {dtype = float32}",
            inputs=f"%x: float32[{sizes[0]}, {CHANNELS}, {sizes[1]}, {sizes[2]}]",
            outputs="%y",
        )

    def ops_of(self, name, sizes):
        layer, random = self.layers[name], seeded(name)
        taps = max(layer.taps, 1)
        shape = (layer.filters, layer.channels // layer.groups, taps, taps)
        w = self.weights[name] = elements(random, self.right, shape)
        if self.small_pairs:
            first, second = w[:, 0 : shape[1] - 1 : 2], w[:, 1::2]
            second[:] = np.clip(second, -128 - first, 128 - first)
        accumulator = f"accumulator = {'int32' if self.is_integer else 'float32'}"
        ops = [
            f"%part = prim.slice(@x) {{axis = 1, start = 0, size = {layer.channels}, step = 1}}",
            f"%narrow = prim.cast(%part) {{dtype = {self.left}}}",
        ]
        if layer.taps == 0:
            ops += [
                f"%w = {constant(w[:, :, 0, 0].T, self.right)}",
                "%rows = pd_op.transpose(%narrow) {perm = [0, 2, 3, 1]}",
                f"%products = prim.matmul(%rows, %w) {{{accumulator}}}",
                "%y = pd_op.transpose(%products) {perm = [0, 3, 1, 2]}",
            ]
        else:
            operands = "%narrow, %w"
            if self.is_integer:
                self.padding[name] = elements(random, self.left, (layer.channels,))
                ops.append(f"%padding = {constant(self.padding[name], self.left)}")
                operands += ", %padding"
            step, pad = layer.stride, taps // 2 * layer.dilation
            outputs = ", ".join(f"<({size} + {step - 1}) // {step}>" for size in sizes[1:])
            ops += [
                f"%w = {constant(w, self.right)}",
                f"%y = prim.conv({operands}) {{{accumulator}, strides = {[step] * 2}, "
                f"dilations = {[layer.dilation] * 2}, pads = {[pad] * 2}, sizes = [{outputs}], "
                f"groups = {layer.groups}}}",
            ]
        return "\n".join([*ops, "%flat = pd_op.flatten(%y) {start_axis = 0, stop_axis = 3}"])

    def input(self, sizes):
        shape = (sizes[0], CHANNELS, *sizes[1:])
        return elements(seeded(str(sizes)), self.left, shape).astype(np.float32)

    def definition(self, x, of=lambda array: array):
        results = [
            convolved(
                of(x[:, : layer.channels].astype(np.float64)),
                of(self.weights[name]),
                layer.groups,
                layer.stride,
                layer.dilation,
                self.padding.get(name, 0),
            )
            for name, layer in self.layers.items()
        ]
        return np.concatenate([result.ravel() for result in results])

    def check(self, x, y):
        if self.is_integer:
            np.testing.assert_array_equal(y.view(np.int32), self.definition(x))
        else:
            assert (np.abs(y - self.definition(x)) <= 1e-5 * self.definition(x, np.abs)).all()

    def check_here(self, folder, flags, all_sizes=SIZES):
        path = text_file(folder / "m.pir", self.text)
        library = compile_model(path, folder / "m.so", "--name", tool.MODEL_NAME, *flags)
        inputs = [self.input(sizes) for sizes in all_sizes]
        for x, (y,) in zip(inputs, run_guarded(library, [[x] for x in inputs]), strict=True):
            self.check(x, y)


def schedule_of(cpu):
    return ["--cpu", "native", "--schedule-for", cpu]


SCHEDULES = {
    "native": tool.flags_of("native"),
    "sse2": tool.flags_of("sse2"),
    "avx2": schedule_of("haswell"),
    "avx_vnni": schedule_of("alderlake"),
    "avx512": schedule_of("skylake-avx512"),
    "avx512_vnni_bf16": schedule_of("znver4"),
}
QUICK = {
    ("uint8", "native"),
    ("bfloat16", "native"),
    ("int8", "sse2"),
    ("int8", "avx_vnni"),
    ("uint8", "avx512_vnni_bf16"),
    ("bfloat16", "avx512_vnni_bf16"),
}


@pytest.mark.parametrize(
    ("dtype", "schedule"),
    [
        pytest.param(dtype, name, marks=[pytest.mark.long] * ((dtype, name) not in QUICK))
        for dtype in TYPES
        for name in SCHEDULES
    ],
)
def test_sizes_that_only_the_run_knows(tmp_path, dtype, schedule):
    Program(dtype).check_here(tmp_path, SCHEDULES[schedule])


@pytest.mark.parametrize(
    "sizes",
    [pytest.param(sizes, marks=[pytest.mark.long] * (sizes != (1, 3, 7))) for sizes in SIZES],
    ids=str,
)
def test_fixed_sizes(tmp_path, sizes):
    Program("uint8", sizes=sizes).check_here(tmp_path, SCHEDULES["native"], [sizes])


@pytest.mark.parametrize(
    "schedule", ["native", "avx2", pytest.param("avx512", marks=pytest.mark.long)]
)
def test_weights_in_small_pairs(tmp_path, schedule):
    flags = [*SCHEDULES[schedule], "--dump-ir", tmp_path / "ir"]
    Program("uint8", small_pairs=True).check_here(tmp_path, flags)
    assert max((tmp_path / "ir").glob("*.pir")).read_text().count("small_pairs") == len(LAYERS)


def test_unsigned_weights(tmp_path):
    program = Program("uint8", "uint8", layers={"strided": LAYERS["strided"]})
    program.check_here(tmp_path, SCHEDULES["native"])


@pytest.mark.parametrize("flags", [["-O0"], ["--disable-pass", "assign-layouts"]], ids=" ".join)
def test_plain_loops_pad_with_zero_points(tmp_path, flags):
    layers = {"stem": Layer(3, 8, taps=3, stride=2), "grouped": LAYERS["grouped"]}
    Program("uint8", layers=layers).check_here(tmp_path, ["--cpu", "native", *flags])


@pytest.mark.parametrize("dtype", TYPES)
def test_one_object_on_each_kind_of_arm_core(tmp_path, dtype):
    layers = LAYERS | {"sliced_within_a_tap": Layer(CHANNELS, 20, taps=0)}
    program = Program(dtype, layers=layers)
    runner = arm_runner(tmp_path, program.text)
    # With no extension, with the dot product, and with i8mm and bf16 too.
    for cpu in ("cortex-a53", "cortex-a76", "max"):
        for sizes in [*SIZES[:3], (2, 5, 17)]:
            x = program.input(sizes)
            program.check(x, runner(x, emulator=arm_emulator(cpu))[1])


def innermost_loops(listing):
    """The lines of each loop that has no branch but its last."""
    block = {}
    for address, line in re.findall(r"^ *([0-9a-f]+):\t(.*)", listing, re.MULTILINE):
        block[address] = line
        if branch := re.match(r"(?:j[a-z]+|b\.[a-z]+)\s+([0-9a-f]+) <", line):
            if branch[1] in block:
                yield list(block.values())[list(block).index(branch[1]) :]
            block = {}


@pytest.mark.parametrize(
    ("cpu", "dtype", "instruction"),
    [
        ("x86-64-v3", "uint8", r"vpmaddwd\s.*ymm"),
        ("x86-64-v3", "uint8", r"vpmaddubsw\s.*ymm"),
        ("alderlake", "uint8", r"{vex}\s+vpdpbusd\s.*ymm"),
        ("cascadelake", "uint8", r"vpdpbusd\s.*zmm"),
        ("cascadelake", "int8", r"vpdpbusd\s.*zmm"),
        ("znver4", "bfloat16", r"vdpbf16ps\s.*zmm"),
        ("cortex-a72", "int8", r"smlal\s"),
        ("cortex-a76", "int8", r"sdot\s"),
        ("neoverse-v1", "int8", r"smmla\s"),
        ("neoverse-v1", "bfloat16", r"bfmmla\s"),
    ],
)
def test_the_innermost_loop_only_loads_and_multiplies(tmp_path, cpu, dtype, instruction):
    program = Program(
        dtype,
        sizes=(1, 24, 24),
        layers={"layer": Layer(256, 128)},
        small_pairs="ubsw" in instruction,
    )
    is_arm = cpu.startswith(("cortex", "neoverse"))
    flags = ["--cpu", cpu, *["--triple", ARM] * is_arm]
    code = compile_model(text_file(tmp_path / "m.pir", program.text), tmp_path / "m.o", *flags)
    listing = run(f"{ARM}-objdump" if is_arm else "objdump", "-d", "--no-show-raw-insn", code)
    loop = max(
        innermost_loops(listing), key=lambda lines: len(re.findall(instruction, "\n".join(lines)))
    )
    products = sum(bool(re.search(instruction, line)) for line in loop)
    steps = 3 if "vpmaddubsw" in instruction else 2 if "vpmaddwd" in instruction else 1
    assert products * steps >= 0.55 * len(loop), "\n".join(loop)
    assert not any(
        re.search(r"\[sp|\(%rsp\)", line) and re.search(r"mm\d|\bq\d", line) for line in loop
    )
