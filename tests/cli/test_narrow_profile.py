"""`pirc bench --profile` on kernels in int8 and bfloat16."""

import json

import numpy as np
import pytest

from harness.contractions import constant
from harness.environment import PIRC
from harness.ir_text import text_program
from harness.toolchain import run, text_file


def matmul(folder, left, right, accumulator):
    weights = constant(np.arange(64 * 32).reshape(64, 32) % 7, right)
    ops = f"%w = {weights}", f"%y = prim.matmul(%x, %w) {{accumulator = {accumulator}}}"
    text = text_program(*ops, inputs=f"%x: {left}[40, 64]", outputs="%y")
    return text_file(folder / "m.pir", text)


@pytest.mark.parametrize(
    ("word", "types"),
    [("int8", ("uint8", "int8", "int32")), ("bf16", ("bfloat16", "bfloat16", "float32"))],
)
def test_a_narrow_kernel_is_named_and_has_its_own_peak(tmp_path, word, types):
    flags = ["--seconds", 0, "--threads", 1, "--profile", "--json"]
    result = json.loads(run(PIRC, "bench", matmul(tmp_path, *types), *flags))
    (kernel,) = result["kernels"]
    assert (kernel["kind"], kernel["flops"]) == (f"{word} matmul", 2 * 40 * 64 * 32)
    ((name, peak),) = result["narrow_peaks_gflop_per_s"].items()
    assert name == word and peak > 0
    assert kernel["roofline_ms"] >= 0.999e-6 * kernel["flops"] / max(
        peak, result["peak_gflop_per_s"]
    )
