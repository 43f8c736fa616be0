"""Sums of millions of terms, against float64. Equal terms are the worst: they round one way."""

import numpy as np
import pytest

from harness import tool
from harness.case import seeded
from harness.guarded_run import run_guarded
from harness.ir_text import text_program

CONFIGURATIONS = [
    "native",
    "O0",
    pytest.param("cuda", marks=pytest.mark.cuda),
    pytest.param("sse2", marks=pytest.mark.long),
]
LENGTH = 1_000_003


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def gram(x):
    return x @ x.T


ROWS, COLUMNS, IMAGE = (2, LENGTH), (LENGTH // 4, 5), (1, 2, 701, 703)
# The input's shape, the op, and its definition.
SUMS = {
    "all": (ROWS, "sum(%x)", np.sum),
    "rows": (ROWS, "sum(%x) {axis = [1]}", lambda x: x.sum(1)),
    "columns": (COLUMNS, "mean(%x) {axis = [0]}", lambda x: x.mean(0)),
    "short_runs": ((LENGTH // 16, 2, 9), "sum(%x) {axis = [0, 2]}", lambda x: x.sum((0, 2))),
    "norm": (ROWS, "p_norm(%x) {porder = 2.0, axis = 1}", lambda x: np.linalg.norm(x, axis=1)),
    "softmax": (ROWS, "softmax(%x) {axis = 1}", lambda x: softmax(x, 1)),
    "softmax_columns": (COLUMNS, "softmax(%x) {axis = 0}", lambda x: softmax(x, 0)),
    "layer_norm": (ROWS, "layer_norm(%x) {begin_norm_axis = 1}", lambda x: normalized(x, 1)),
    "average_pool": (
        IMAGE,
        'pool2d(%x) {kernel_size = [1, 1], pooling_type = "avg", adaptive = true}',
        lambda x: x.mean((2, 3), keepdims=True),
    ),
    "few_rows": ((2, LENGTH // 4), "matmul(%x, %x) {transpose_y = true}", gram),
    "tiles": ((9, 20_011), "matmul(%x, %x) {transpose_y = true}", gram),
}


def compiled(folder, configuration, op, sizes, dtype="float32"):
    program = folder / "sum.pir"
    inputs = f"%x: {dtype}[{', '.join(map(str, sizes))}]"
    program.write_text(text_program(f"%y = pd_op.{op}", inputs=inputs, outputs="%y"))
    return tool.compile_library(program, folder, configuration)


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_is_as_accurate_as_a_short_one(tmp_path, name, configuration):
    shape, op, definition = SUMS[name]
    x = np.where(seeded(name).random(shape) < 0.1, 0.7, 0.1).astype(np.float32)
    ((y,),) = run_guarded(compiled(tmp_path, configuration, op, "ABCD"[: len(shape)]), [[x]])
    np.testing.assert_allclose(y, definition(x.astype(np.float64)), rtol=1e-5)


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
@pytest.mark.parametrize("op", ["sum(%x) {axis = [1]}", "matmul(%x, %x) {transpose_y = true}"])
def test_a_long_sum_keeps_its_infinities(tmp_path, op, configuration):
    x = np.ones((4, 70_001), np.float32)
    x[0, 3], x[1, 40_000], x[2, [9, -1]] = np.inf, -np.inf, [np.inf, -np.inf]
    x[3] = 1e34 if op.startswith("sum") else 1e17  # only all of them together overflow
    ((y,),) = run_guarded(compiled(tmp_path, configuration, op, "AB"), [[x]])
    wide = x.astype(np.float64)
    with np.errstate(all="ignore"):
        expected = (wide.sum(1) if op.startswith("sum") else gram(wide)).astype(np.float32)
    assert not np.isfinite(expected).any()
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("op", ["sum(%x) {axis = [1]}", "matmul(%x, %x) {transpose_y = true}"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 5e-4), ("float64", 2e-14)])
def test_a_long_sum_of_another_width(tmp_path, op, dtype, tolerance):
    x = np.full((1, 500_009), 0.1, dtype)
    ((y,),) = run_guarded(compiled(tmp_path, "native", op, "AB", dtype), [[x]])
    term = float(x[0, 0]) ** (1 if op.startswith("sum") else 2)
    np.testing.assert_allclose(y.astype(np.float64), term * x.size, rtol=tolerance)
