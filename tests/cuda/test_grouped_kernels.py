"""The GPU's products by weights in groups of 8-bit and 4-bit codes, against NumPy."""

import numpy as np
import pytest

from harness import c_api, emulated_gpu, machine_code, tool
from harness.case import seeded
from harness.contractions import elements, stored
from harness.environment import PIRC
from harness.groups import Matrix
from harness.guarded_run import run_guarded
from harness.ir_text import text_program, with_prefix
from harness.machine_code import count
from harness.toolchain import compile_model, refusal, text_file

PRODUCT = "%y = pd_op.matmul(%x, %w) {transpose_y = true}"
ONE_ROW, FEW_ROWS = "A product in tiles of 1 by 16", "A product in tiles of 8 by 16"
long = pytest.mark.long


def program_of(folder, matrices, rows="M", ops=PRODUCT):
    """Each matrix has an input of its own."""
    names = [f"m{i}" for i in range(len(matrices))]
    pairs = list(zip(names, matrices, strict=True))
    text = text_program(
        *(with_prefix(name, f"{matrix.ops}\n{ops}") for name, matrix in pairs),
        inputs=", ".join(f"%{name}.x: float32[{rows}, {matrix.depth}]" for name, matrix in pairs),
        outputs=", ".join(f"%{name}.y" for name in names),
    )
    return text_file(folder / "m.pir", text)


def inputs_of(matrices, rows):
    return [seeded(str(rows)).standard_normal((rows, each.depth), np.float32) for each in matrices]


def assert_close(y, x, matrix, precision="fp32"):
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float64) @ matrix.values.T
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(y[~finite], expected[~finite])
    magnitudes = np.abs(np.nan_to_num(x, posinf=0)) @ np.abs(matrix.values).T
    allowed = (2 * tool.ROUNDOFFS[precision] + 1e-6) * magnitudes
    assert (np.abs(y[finite] - expected[finite]) <= allowed[finite]).all()


def check(folder, matrices, all_rows, precision="fp32", flags=()):
    configuration = "cuda" if precision == "fp32" else f"cuda_{precision}"
    library = tool.compile_library(program_of(folder, matrices), folder, configuration, flags)
    runs = [inputs_of(matrices, rows) for rows in all_rows]
    for xs, ys in zip(runs, run_guarded(library, runs), strict=True):
        for x, y, matrix in zip(xs, ys, matrices, strict=True):
            assert_close(y, x, matrix, precision)


@pytest.mark.parametrize(
    "precision",
    ["fp32", "fp16", pytest.param("tf32", marks=long), pytest.param("bf16", marks=long)],
)
def test_any_number_of_rows(tmp_path, precision):
    matrices = [Matrix(4, 70, 96), Matrix(8, 21, 75, scale_type="float32")]
    check(tmp_path, matrices, [0, 1, 3, 8, 9, 70], precision)


@long
@pytest.mark.parametrize("precision", tool.ROUNDOFFS)
def test_every_format_and_depths_that_blocks_share(tmp_path, precision):
    matrices = [
        Matrix(4, 3, 45, scale_type="bfloat16"),
        Matrix(4, 17, 6),
        Matrix(8, 17, 3100, size=64),
        Matrix(4, 40, 6200, size=128),
        Matrix(8, 5, 16384 + 40),
    ]
    check(tmp_path, matrices, [1, 5, 20], precision)


@long
@pytest.mark.parametrize("precision", tool.ROUNDOFFS)
def test_the_largest_tiles(tmp_path, precision):
    check(tmp_path, [Matrix(4, 1000, 72), Matrix(8, 1024, 64)], [1950], precision)


@long
def test_the_oldest_architecture(tmp_path):
    matrices = [Matrix(4, 70, 96)]
    flags = ["--target=cuda", "--arch=compute_75", "--precision=fp16", "--name", c_api.MODEL_NAME]
    library = compile_model(program_of(tmp_path, matrices), tmp_path / "cuda.so", *flags)
    runs = [inputs_of(matrices, rows) for rows in (1, 70)]
    for (x,), (y,) in zip(runs, run_guarded(library, runs), strict=True):
        assert_close(y, x, matrices[0], "fp16")


def test_a_transposed_factor_in_16_bits_keeps_nan_and_infinity(tmp_path):
    matrix = Matrix(4, 20, 45)
    ops = "%t = pd_op.transpose(%in) {perm = [1, 0]}\n%x = pd_op.cast(%t) {dtype = float32}"
    text = text_program(matrix.ops, ops, PRODUCT, inputs="%in: float16[45, M]", outputs="%y")
    library = tool.compile_library(text_file(tmp_path / "m.pir", text), tmp_path, "cuda")
    x = elements(seeded("x"), "float16", (12, 45))
    x[0, 44], x[1, 3] = np.inf, np.nan
    runs = [[stored(x[:rows].T.copy(), "float16")] for rows in (1, 4, 12)]
    for (y,) in run_guarded(library, runs):
        assert_close(y, x[: len(y)], matrix)


@pytest.mark.parametrize("bits", [4, pytest.param(8, marks=long)])
def test_few_rows_read_each_code_once(tmp_path, bits):
    matrices = [Matrix(bits, 64, 1024)]
    library = tool.compile_library(program_of(tmp_path, matrices), tmp_path, "cuda")
    codes = 64 * 1024 * bits // 8
    for rows, kind in [(1, ONE_ROW), (7, FEW_ROWS)]:
        counted = emulated_gpu.count_by_kind(library, inputs_of(matrices, rows))
        assert list(counted) == [kind]
        counters = counted[kind]
        # Each of four blocks reads the left factor in halves of sectors, and a scale for 4 words.
        others = 2 * 4 * rows * 1024 * 4 + rows * 64 * 4 + codes // 4
        assert 32 * counters["sectors"] <= codes + others
        assert counters["bank_conflicts"] == 0
    assert (
        emulated_gpu.count_by_kind(library, inputs_of(matrices, 40)).popitem()[1]["bank_conflicts"]
        == 0
    )


@long
@pytest.mark.parametrize(("bits", "most_for_a_weight"), [(8, 4.6), (4, 5)])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_machine_code(tmp_path, bits, most_for_a_weight, precision):
    program = program_of(tmp_path, [Matrix(bits, 1024, 1536)])
    flags = ["--target=cuda", "--arch=sm_80", f"--precision={precision}"]
    kernels = machine_code.kernels_in(compile_model(program, tmp_path / "m.o", *flags)).values()
    assert not any(
        count(kernel.opcodes, "LDL") + count(kernel.opcodes, "STL") for kernel in kernels
    )
    one_row = min(
        (kernel for kernel in kernels if count(kernel.opcodes, "SHFL")),
        key=lambda kernel: len(kernel.opcodes),
    )
    loop = one_row.main_loop("FFMA")
    assert one_row.registers <= 64 and not count(loop, "I2F")
    assert sum(opcode.startswith("LDG.E.128") for opcode in loop) >= 4
    assert len(loop) <= most_for_a_weight * 4 * 128 // bits


def test_weights_beyond_float16_are_refused_in_that_precision(tmp_path):
    matrix = Matrix(8, 16, 32)
    matrix.ops = matrix.ops.replace("%scales =", "%small =").replace(
        "%w =",
        "%big = prim.constant() {value = dense<float16[]>[4096.0]}\n"
        "%scales = pd_op.multiply(%small, %big)\n%w =",
    )
    command = ["compile", program_of(tmp_path, [matrix]), "-o", tmp_path / "m.o", *tool.CUDA]
    assert "too large for float16" in refusal(PIRC, *command, "--precision=fp16")
