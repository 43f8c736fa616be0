"""The pitfalls that need a refusal, or a file that today's Paddle does not write."""

import json

import numpy as np
import pytest

from harness import old_files, tool
from harness.case import find_case
from harness.compare import difference
from harness.environment import FORMATS
from harness.formulas import Formulas
from harness.guarded_run import Refusal, run_guarded
from harness.saved_program import accepts, reference_outputs


@pytest.mark.parametrize("format", FORMATS)
def test_related_sizes_that_do_not_broadcast_are_refused(checker, paddles, tmp_path, format):
    program = checker.export([find_case("pitfalls.broadcast_of_related_sizes")], format).path
    runs = [[np.ones(length, np.float32)] for length in (2, 3, 4, 2)]
    by_paddle = paddles[format].call(accepts, program, runs)
    assert by_paddle == [True, False, False, True]
    dump = tool.shapes(program)
    assert [not Formulas(dump, inputs).broken_constraints() for inputs in runs] == by_paddle
    results = run_guarded(tool.compile_library(program, tmp_path), runs)
    assert [not isinstance(result, Refusal) for result in results] == by_paddle


def test_an_element_of_a_shape_has_rank_1_in_old_files(checker, paddles, tmp_path):
    """Up to Paddle 2.4, a slice that dropped its only axis left shape [1]."""
    batch = checker.export([find_case("pitfalls.concat_of_rank1_sizes")], "legacy")
    expected = paddles["legacy"].call(reference_outputs, batch.path, batch.runs())
    paddles["legacy"].call(old_files.drop_sliced_axis_as_before_2_5, batch.path)
    assert tool.shapes(batch.path)["outputs"][1]["shape"] == ["1"]
    results = run_guarded(tool.compile_library(batch.path, tmp_path), batch.runs())
    for actual, reference in zip(results, expected, strict=True):
        assert [difference(*pair, 0) for pair in zip(actual, reference, strict=True)] == [None] * 2


@pytest.mark.parametrize("kind", ["0.a_f32", "0.a_f64"])
def test_epsilon_may_be_stored_in_either_width(checker, tmp_path, kind):
    case = find_case("pitfalls.epsilon_dominates")
    batch = checker.export([case], "json")
    expected = checker.expected(batch)[case]
    stored = json.loads(batch.path.read_text())
    ops = stored["program"]["regions"][0]["blocks"][0]["ops"]
    (norm,) = (op for op in ops if op["#"] == "1.layer_norm")
    (epsilon,) = (attribute["AT"] for attribute in norm["A"] if attribute["N"] == "epsilon")
    epsilon["#"] = kind
    batch.path.write_text(json.dumps(stored))
    results = run_guarded(tool.compile_library(batch.path, tmp_path), batch.runs())
    for (actual,), (reference,) in zip(results, expected, strict=True):
        assert difference(actual, reference, case.tolerance) is None
