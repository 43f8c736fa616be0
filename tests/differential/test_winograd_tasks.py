"""Winograd's convolution of a small image has work for many threads, and the same bits on any."""

import numpy as np
import pytest

from harness import tool
from harness.case import seeded
from harness.contractions import constant, convolved, elements, geometry
from harness.dense_layers import SCHEDULES
from harness.guarded_run import run_divided
from harness.ir_text import text_program
from harness.toolchain import compile_model, text_file

THREADS = [2, 3, 7, 64]


def run_layer(folder, x, w, types, schedule):
    left, right, accumulator = types
    text = text_program(
        f"%w = {constant(w, right)}",
        f"%y = prim.conv(%x, %w) {{accumulator = {accumulator}, {geometry(x.shape, 3)}}}",
        inputs=f"%x: {left}{list(x.shape)}",
        outputs="%y",
    )
    flags = ["--name", tool.MODEL_NAME, "--dump-ir", folder / "ir", *SCHEDULES[schedule]]
    library = compile_model(text_file(folder / "m.pir", text), folder / "m.so", *flags)
    (y,), shares = run_divided(library, [x.astype(left)], THREADS)
    assert [max(shares[threads]) for threads in THREADS] == THREADS
    return y


@pytest.mark.parametrize(
    ("side", "inputs", "filters", "schedule"),
    [
        (28, 64, 128, "native"),
        (27, 48, 203, "avx512"),
        pytest.param(27, 48, 203, "sse2", marks=pytest.mark.long),
        pytest.param(20, 128, 256, "native", marks=pytest.mark.long),
    ],
)
def test_floats(tmp_path, side, inputs, filters, schedule):
    random = seeded("floats")
    w = elements(random, "float32", (filters, inputs, 3, 3))
    x = elements(random, "float32", (1, inputs, side, side))
    # The guard refuses the patches near this pixel, but not for the channels that ignore it.
    x[0, 5, 9, 10] *= 1e9
    w[::3, 5] = 0
    y = run_layer(tmp_path, x, w, ["float32"] * 3, schedule)
    assert "prim.winograd_conv" in max((tmp_path / "ir").glob("*.pir")).read_text()
    assert (np.abs(y - convolved(x, w)) <= 1e-4 * convolved(np.abs(x), np.abs(w))).all()


@pytest.mark.parametrize(("inputs", "filters"), [(32, 200), (136, 120)])
def test_integers(tmp_path, inputs, filters):
    random = seeded("integers")
    w = elements(random, "int8", (filters, inputs, 3, 3))
    x = elements(random, "uint8", (1, inputs, 38, 39))
    y = run_layer(tmp_path, x, w, ["uint8", "int8", "int32"], "avx2")
    np.testing.assert_array_equal(y, convolved(x, w))
