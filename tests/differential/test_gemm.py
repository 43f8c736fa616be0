"""Dense contractions of 8-bit and bfloat16 factors, in each CPU's schedule, against NumPy."""

import re

import pytest

from harness.dense_layers import CHANNELS, SCHEDULES, TYPES, Layer, Program
from harness.toolchain import ARM, arm_emulator, arm_runner, compile_model, run, text_file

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
    Program(dtype, LAYERS).check_here(tmp_path, SCHEDULES[schedule], SIZES)


@pytest.mark.parametrize(
    "sizes",
    [pytest.param(sizes, marks=[pytest.mark.long] * (sizes != (1, 3, 7))) for sizes in SIZES],
    ids=str,
)
def test_fixed_sizes(tmp_path, sizes):
    Program("uint8", LAYERS, sizes=sizes).check_here(tmp_path, SCHEDULES["native"], [sizes])


@pytest.mark.parametrize(
    "schedule", ["native", "avx2", pytest.param("avx512", marks=pytest.mark.long)]
)
def test_weights_in_small_pairs(tmp_path, schedule):
    flags = [*SCHEDULES[schedule], "--dump-ir", tmp_path / "ir"]
    Program("uint8", LAYERS, small_pairs=True).check_here(tmp_path, flags, SIZES)
    assert max((tmp_path / "ir").glob("*.pir")).read_text().count("small_pairs") == len(LAYERS)


def test_unsigned_weights(tmp_path):
    program = Program("uint8", {"strided": LAYERS["strided"]}, "uint8")
    program.check_here(tmp_path, SCHEDULES["native"], SIZES)


@pytest.mark.parametrize("flags", [["-O0"], ["--disable-pass", "assign-layouts"]], ids=" ".join)
def test_plain_loops_pad_with_zero_points(tmp_path, flags):
    layers = {"stem": Layer(3, 8, taps=3, stride=2), "grouped": LAYERS["grouped"]}
    Program("uint8", layers=layers).check_here(tmp_path, ["--cpu", "native", *flags], SIZES)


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
