"""A program's own assertion fails the run, but only where its branch is taken."""

import numpy as np

from harness import tool
from harness.case import find_case
from harness.guarded_run import Refusal, run_guarded


def test_a_false_assertion_fails_the_run(exporter, tmp_path):
    batch = exporter.export([find_case("control_flow.assertion")], "json")
    x = np.ones((2, 3), np.float32)
    runs = [[x, np.array([taken]), np.array([False])] for taken in (True, False)]
    refusal, (doubled,) = run_guarded(tool.compile_library(batch.path, tmp_path), runs)
    assert isinstance(refusal, Refusal)
    assert "(assert): the assertion fails" in refusal.message
    assert (doubled == 2).all()
