"""Contractions with few output channels, whose depth runs across the lanes, against NumPy."""

import numpy as np
import pytest

from harness import tool
from harness.case import seeded
from harness.contractions import constant, convolved
from harness.dense_layers import CHANNELS, SCHEDULES, Layer, Program
from harness.guarded_run import run_divided, run_guarded
from harness.ir_text import text_program
from harness.toolchain import arm_emulator, arm_runner, compile_model, text_file

LAYERS = {
    "matmul": Layer(104, 1, taps=0),
    "pointwise": Layer(70, 2),
    "wide_window": Layer(96, 1, taps=5),
    "strided": Layer(67, 3, taps=3, stride=2),
    "dilated": Layer(40, 1, taps=3, dilation=2),
    "grouped": Layer(132, 4, taps=2, groups=2),
    "five": Layer(256, 5, taps=2),
    "long_sum": Layer(CHANNELS - 3, 1, taps=3, dilation=3),
}
# Fewer pixels than a tile, a tile that moves back, and rows of several tasks.
SIZES = [(1, 1, 1), (1, 2, 5), (2, 3, 11), (1, 2, 75)]
QUICK = {("float32", "native"), ("uint8", "native"), ("float32", "avx512")}


@pytest.mark.parametrize(
    ("dtype", "schedule"),
    [
        pytest.param(dtype, name, marks=[pytest.mark.long] * ((dtype, name) not in QUICK))
        for dtype in ("float32", "uint8", "int8", "bfloat16")
        for name in SCHEDULES
    ],
)
def test_sizes_that_only_the_run_knows(tmp_path, dtype, schedule):
    Program(dtype, LAYERS).check_here(tmp_path, SCHEDULES[schedule], SIZES)


def test_fixed_sizes_and_small_pairs(tmp_path):
    program = Program("uint8", LAYERS, sizes=(1, 9, 13), small_pairs=True)
    program.check_here(tmp_path, SCHEDULES["native"], [(1, 9, 13)])


@pytest.mark.parametrize("dtype", ["int8", pytest.param("float32", marks=pytest.mark.long)])
def test_on_arm(tmp_path, dtype):
    program = Program(dtype, {name: LAYERS[name] for name in ("pointwise", "dilated", "strided")})
    runner, x = arm_runner(tmp_path, program.text), program.input(SIZES[2])
    for cpu in ("cortex-a53", "cortex-a76"):
        program.check(x, runner(x, emulator=arm_emulator(cpu))[1])


def library_of(folder, *ops, inputs):
    path = text_file(folder / "m.pir", text_program(*ops, inputs=inputs, outputs="%y"))
    flags = ["--name", tool.MODEL_NAME, "--cpu", "native", "--dump-ir", folder / "ir"]
    return compile_model(path, folder / "m.so", *flags)


def test_an_epilogue_and_values_that_are_not_finite(tmp_path):
    random = seeded("epilogue")
    w = random.standard_normal((2, 44, 5, 5)).astype(np.float32) / 30
    w[1, 43, 0, 0] = np.inf
    x = random.standard_normal((1, 44, 28, 28)).astype(np.float32)
    x[0, 43, 20, 27] = np.nan
    library = library_of(
        tmp_path,
        f"%w = {constant(w, 'float32')}",
        "%sums = pd_op.conv2d(%x, %w) {paddings = [2, 2]}",
        "%y = pd_op.tanh(%sums)",
        inputs="%x: float32[N, 44, H, W]",
    )
    # Only the sums across the lanes need shuffles.
    (listing,) = (tmp_path / "ir").glob("*.loops")
    assert "= shuffle" in listing.read_text().split("conv 5x5")[1].split("\nstep ")[0]
    (y,), _ = run_divided(library, [x], [3, 16])
    with np.errstate(invalid="ignore"):
        expected = np.tanh(convolved(x.astype(np.float64), w, groups=1))
    assert 0 < np.isnan(expected[0, 1]).sum() < 28 * 28
    np.testing.assert_allclose(y, expected, atol=1e-5)


def test_each_matrix_of_a_batch_has_its_own_weights(tmp_path):
    random = seeded("batch")
    a, b = (random.standard_normal(shape, np.float32) for shape in [(5, 90, 52), (5, 52, 2)])
    inputs = "%a: float32[B, M, 52], %b: float32[B, 52, 2]"
    library = library_of(tmp_path, "%y = pd_op.matmul(%a, %b)", inputs=inputs)
    ((y,),) = run_guarded(library, [[a, b]])
    np.testing.assert_allclose(y, a.astype(np.float64) @ b, atol=2e-5)
