"""An op that Paddle has dropped must compute what its successors do."""

import pytest

from cases import retired
from harness import old_files, tool
from harness.compare import difference
from harness.guarded_run import run_guarded


@pytest.mark.parametrize("name", retired.OLD_FORMS)
def test_retired_op(exporter, paddles, tmp_path, name):
    batch = exporter.export([retired.cases.by_name[name]], "legacy")
    (expected,) = batch.expected.values()
    program = batch.copy_program(tmp_path)
    paddles["legacy"].call(old_files.replace_all_ops, program, *retired.OLD_FORMS[name])
    results = run_guarded(tool.compile_library(program, tmp_path), batch.runs())
    for (actual,), (reference,) in zip(results, expected, strict=True):
        assert difference(actual, reference, 0) is None
