"""`pirc quantize --weights-only`: its report, its refusals, and the files that it leaves."""

import json

import numpy as np
import pytest

from harness.case import seeded
from harness.contractions import constant
from harness.digits import DIGITS
from harness.environment import PIRC
from harness.ir_text import text_program
from harness.toolchain import attempt, refusal, run, succeeded, text_file

EARLIER = "the earlier result"
PRODUCT = "%y = pd_op.matmul(%x, %w)"
LOOKUP = "%y = pd_op.embedding(%ids, %w)"


@pytest.fixture
def output(tmp_path):
    return text_file(tmp_path / "out.pir", EARLIER)


def weights(*shape):
    return seeded(str(shape)).standard_normal(shape)


def model_of(folder, w, *ops, dtype="float32"):
    inputs = f"%x: {dtype}[64, 64], %ids: int64[T]"
    text = text_program(f"%w = {constant(w, dtype)}", *ops, inputs=inputs, outputs="%y")
    return text_file(folder / "m.pir", text)


def command(model, output, *flags, width="int4"):
    return [PIRC, "quantize", model, "--weights-only", width, "-o", output, *flags]


def report_of(model, output):
    return json.loads(run(*command(model, output, "--json")))


def test_the_report_says_what_is_narrow_and_what_is_not(tmp_path, output):
    ops = f"%h = pd_op.matmul(%x, %w)\n%v = {constant(weights(64, 2), 'float32')}"
    model = model_of(tmp_path, weights(64, 64), ops, "%y = pd_op.matmul(%h, %v)")
    said = run(*command(model, output))
    assert "\n  weights  2.8 kB, from 16.9 kB\n" in said
    assert "\n  int4     1 matrix; the greatest relative error is 0.0" in said
    assert said.endswith("\nLeft in float:\n  too small to gain: line 5 (pd_op.matmul)\n")
    assert run(*command(model, output, "--quiet")) == ""
    assert "\n  a convolution: op " in run(*command(DIGITS / "json", output))


@pytest.mark.parametrize(("layers", "bits"), [(1, [4, 4]), (2, [4, 4, 8])])
def test_a_head_keeps_8_bits_if_it_is_at_most_a_third(tmp_path, output, layers, bits):
    ops = ["%h0 = pd_op.abs(%x)"]
    for i in range(layers):
        ops += [f"%w{i} = {constant(weights(64, 64) + i + 1, 'float32')}"]
        ops += [f"%h{i + 1} = pd_op.matmul(%h{i}, %w{i})"]
    ops += [f"%logits = pd_op.matmul(%h{layers}, %w)", "%y = pd_op.softmax(%logits)"]
    head, *others = report_of(model_of(tmp_path, weights(64, 64), *ops), output)["matrices"]
    assert [matrix["bits"] for matrix in (*others, head)] == bits


@pytest.mark.parametrize(
    ("w", "ops", "dtype", "reason"),
    [
        (weights(64, 15), PRODUCT, "float32", "too small to gain"),
        (weights(64, 31), LOOKUP, "float32", "too small to gain"),
        (weights(64, 64), PRODUCT, "float64", "in float64"),
        (weights(2, 64, 64), PRODUCT, "float32", "a batch of matrices"),
        (weights(64, 64), "%y = pd_op.matmul(%w, %x)", "float32", "the left factor"),
        (weights(64, 64), "%y = pd_op.add(%w, %x)", "float32", "neither a matmul nor a lookup"),
        (np.triu(np.full((64, 64), -np.inf)), LOOKUP, "float32", "as in a mask"),
        (np.full((64, 64), 3e38), PRODUCT, "float32", "near infinity"),
    ],
)
def test_weights_that_stay_in_float(tmp_path, output, w, ops, dtype, reason):
    result = attempt(*command(model_of(tmp_path, w, ops, dtype=dtype), output, "--json"))
    report = json.loads(succeeded(result))
    (layer,) = report["float_layers"]
    assert reason in layer["reason"] and not report["matrices"]
    assert "warning: nothing is quantised" in result.stderr


@pytest.mark.parametrize(
    ("ops", "value", "cause"),
    [
        (PRODUCT, np.nan, "the weights of output channel 9 hold a NaN"),
        (PRODUCT, -np.inf, "the weights of output channel 9 hold an infinity"),
        (LOOKUP, np.nan, "the weights of row 40 hold a NaN"),
    ],
)
def test_weights_that_are_not_finite(tmp_path, output, ops, value, cause):
    w = weights(64, 64)
    w[40, 9] = value
    said = refusal(*command(model_of(tmp_path, w, ops), output))
    assert "line 3 (pd_op." in said and cause in said
    assert output.read_text() == EARLIER


def test_a_trial_run_that_fails_gives_a_warning(tmp_path, output):
    ops = [
        "%rows = pd_op.embedding(%ids, %w)\n%y = pd_op.matmul(%rows, %w) {transpose_y = true}",
        "%no = prim.constant() {value = dense<bool[]>[0]}",
        'prim.require(%no) {problem = "these are no words"}',
    ]
    result = attempt(*command(model_of(tmp_path, weights(64, 64), *ops), output, "--json"))
    report = json.loads(succeeded(result))
    assert (report["trial_tokens"], len(report["matrices"])) == (0, 1)
    assert "warning: the trial run failed" in result.stderr and "no words" in result.stderr


def test_the_file_is_the_same_with_any_number_of_threads(tmp_path, output):
    ops = "%rows = pd_op.embedding(%ids, %w)\n%y = pd_op.matmul(%rows, %w) {transpose_y = true}"
    model, texts = model_of(tmp_path, weights(500, 64), ops), set()
    for threads in (1, 3):
        run(*command(model, output, "--threads", threads))
        texts.add(output.read_text())
    assert len(texts) == 1


def test_a_model_is_quantised_only_once(tmp_path, output):
    run(*command(model_of(tmp_path, weights(64, 64), PRODUCT), tmp_path / "once.pir"))
    assert "quantised already" in refusal(*command(tmp_path / "once.pir", output))
    assert output.read_text() == EARLIER


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--samples is required, unless --weights-only is given"),
        (["--weights-only", "int2"], "int2 not in {int8,int4}"),
        (["--weights-only", "int8", "--samples", "."], "excludes"),
        (["--weights-only", "int8", "--max-error", "0.1"], "excludes"),
    ],
)
def test_flags_that_do_not_go_together(output, flags, cause):
    assert cause in refusal(PIRC, "quantize", DIGITS / "json", "-o", output, *flags, status=2)
    assert output.read_text() == EARLIER


def test_the_model_is_not_written_over(tmp_path):
    model = model_of(tmp_path, weights(64, 64), PRODUCT)
    before = model.read_text()
    assert attempt(*command(model, model)).returncode != 0
    assert model.read_text() == before
