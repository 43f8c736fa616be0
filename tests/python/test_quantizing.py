"""`pirc.quantize`."""

import os
import sys

import numpy as np
import pytest

import pirc
from building import normal, program_of
from harness.compare import relative_error
from pirc._progress import run_captured

WEIGHTS = normal(32, 24)


@pytest.fixture
def program():
    """`np.savez` would take the input's name for an argument of its own."""
    return program_of(lambda x: x @ pirc.constant(WEIGHTS), file=["N", 32])


def test_a_built_program_is_quantised_from_samples_in_memory(program, tmp_path):
    samples = ({"file": normal(30 * (1 + seed % 4), 32, seed=seed)} for seed in range(8))
    report = pirc.quantize(program, samples, tmp_path / "q.pir", max_error=0.03, threads=1)
    assert (report.int8_layers, report.float_layers, report.samples_set_aside) == (1, (), 2)
    assert report.errors == {"y0": report.error} and 0 < report.error < 0.03
    assert report.weight_bytes < report.float_weight_bytes / 2
    x = normal(50, 32, seed=9)
    assert 0 < relative_error(pirc.compile(tmp_path / "q.pir")(x), x @ WEIGHTS) < 0.03


def test_an_infinite_input_leaves_its_layer_in_float_with_a_warning_at_the_call(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.full((2, 32), np.inf))
    program = program_of(lambda x: x @ pirc.constant(WEIGHTS), x=["N", 32])
    with pytest.warns(UserWarning, match="nothing is quantised") as caught:
        report = pirc.quantize(program, tmp_path, tmp_path / "q.pir")
    assert caught[0].filename == __file__
    assert [layer.reason for layer in report.float_layers] == [
        "the input is huge or not finite in a sample"
    ]


def test_bad_samples_are_named_by_their_number(program, tmp_path):
    output = tmp_path / "q.pir"
    with pytest.raises(pirc.InputError, match=r'^sample 1: the input "file" is missing'):
        pirc.quantize(program, [{"file": normal(2, 32)}, {}], output)
    with pytest.raises(TypeError, match="sample 0 must map input names to arrays"):
        pirc.quantize(program, [normal(2, 32)], output)
    for ragged_or_none in ([[1.0], [1.0, 2.0]], None):
        with pytest.raises(pirc.InputError, match="sample 0: an input is no array of numbers"):
            pirc.quantize(program, [{"file": ragged_or_none}], output)
    with pytest.raises(pirc.InputError, match="there are no samples"):
        pirc.quantize(program, [], output)
    assert not output.exists()


def test_progress_reaches_a_terminal_and_messages_do_not(monkeypatch, capfd):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    script = "import os; assert os.isatty(2); os.write(2, b'\\r[1 s] pirc: error: x\\n'); print(7)"
    result = run_captured([sys.executable, "-c", script], shows_progress=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"7\n", b"pirc: error: x\n")
    assert capfd.readouterr().err == "\r[1 s] "


def test_the_weights_alone_need_no_samples(program, tmp_path):
    report = pirc.quantize_weights(program, "int4", tmp_path / "q.pir", threads=1)
    (matrix,) = report.matrices
    assert (matrix.rows, matrix.depth, matrix.bits, report.float_layers) == (24, 32, 4, ())
    x = normal(50, 32, seed=9)
    error = relative_error(pirc.compile(tmp_path / "q.pir")(x), x @ WEIGHTS)
    assert error == pytest.approx(matrix.error, rel=0.2) and error < 0.1
    with pytest.raises(pirc.UsageError, match="int3"):
        pirc.quantize_weights(program, "int3", tmp_path / "q.pir")
    with pytest.raises(TypeError, match="max_error"):
        pirc.quantize_weights(program, "int8", tmp_path / "q.pir", max_error=0.1)
