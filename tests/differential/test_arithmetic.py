"""The corners of float arithmetic in which a faster way would give another answer than Paddle's."""

import numpy as np
import pytest

from harness import tool
from harness.guarded_run import run_guarded
from harness.ir_text import text_program


@pytest.mark.parametrize("configuration", ["native", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_product_is_rounded_before_a_sum_that_is_rounded_down(tmp_path, configuration):
    program = tmp_path / "steps.pir"
    ops = "%p = pd_op.multiply(%x, %step)", "%s = pd_op.add(%p, %start)", "%y = pd_op.floor(%s)"
    inputs = "%x: float32[N], %step: float32[1], %start: float32[1]"
    program.write_text(text_program(*ops, inputs=inputs, outputs="%y"))
    x, step, start = np.arange(200, dtype="f"), np.array([0.7], "f"), np.array([-63], "f")
    ((y,),) = run_guarded(
        tool.compile_library(program, tmp_path, configuration), [[x, step, start]]
    )
    expected = np.floor(x * step + start)
    assert (expected != np.floor((x * step.astype(np.float64) + start).astype("f"))).any()
    np.testing.assert_array_equal(y, expected)
