"""What `pirc quantize --weights-only` writes, against Paddle and NumPy."""

import json

import numpy as np
import pytest

from harness import tool
from harness.case import seeded
from harness.compare import relative_error
from harness.contractions import constant, elements, stored
from harness.guarded_run import run_guarded
from harness.ir_text import text_program
from harness.narrow_weights import GROUP, lossless, stored_matrices
from harness.saved_program import reference_outputs
from harness.small_decoder import VOCABULARY, save_small_decoder
from harness.toolchain import text_file

LONG_ON_GPU = [pytest.mark.long, pytest.mark.cuda]
either_width = pytest.mark.parametrize("bits", [8, 4])


def quantize(model, bits, *flags):
    """Gives the file and the report."""
    output = model.with_name(f"int{bits}.pir")
    command = ["quantize", model, "--weights-only", f"int{bits}", "-o", output, "--json", *flags]
    return output, json.loads(tool.pirc(*command))


def product_by(folder, w, dtype="float32"):
    """Each row of `w` is an output channel."""
    ops = f"%w = {constant(w, dtype)}", "%y = pd_op.matmul(%x, %w) {transpose_y = true}"
    inputs = f"%x: {dtype}[M, {w.shape[1]}]"
    return text_file(folder / "m.pir", text_program(*ops, inputs=inputs, outputs="%y"))


def rounded_by_peak(w, bits):
    """The usual rounding, in groups of the same size."""
    groups = w.reshape(-1, GROUP * bits // 4)
    peaks = np.take_along_axis(groups, np.abs(groups).argmax(1, keepdims=True), 1)
    scales = (peaks / (127 if bits == 8 else -8)).astype(np.float16).astype(np.float64)
    return (np.round(groups / scales).clip(max=2 ** (bits - 1) - 1) * scales).reshape(w.shape)


@pytest.mark.parametrize(
    ("bits", "format", "configuration", "tolerance"),
    [
        (8, "json", "native", 1e-3),
        (4, "legacy", "native", 0.05),
        (4, "json", "O0", 1e-5),
        pytest.param(4, "json", "cuda_planned", 1e-5, marks=pytest.mark.cuda),
        pytest.param(8, "legacy", "cuda", 1e-5, marks=LONG_ON_GPU),
        pytest.param(4, "json", "cuda_fp16", 0.01, marks=LONG_ON_GPU),
    ],
)
def test_a_decoder_with_a_loop_and_a_branch(
    tmp_path, paddles, bits, format, configuration, tolerance
):
    """No weight changes, so only a CPU's rounding of the activations shows."""
    model = paddles[format].call(save_small_decoder, tmp_path)
    file, report = quantize(model, bits)
    shapes = sorted((each["rows"], each["depth"], each["bits"]) for each in report["matrices"])
    assert shapes == [(50, 64, 8), (64, 64, bits), (64, 64, bits), (64, 75, bits), (75, 64, bits)]
    assert all(each["error"] == 0 for each in report["matrices"])
    assert sorted(layer["reason"] for layer in report["float_layers"]) == [
        "a table of factors, as for rotary positions",
        "too small to gain",
    ]
    assert report["trial_tokens"] == 512

    tokens = seeded("tokens").integers(0, VOCABULARY, (2, 21))
    runs = [[tokens, np.array([2])], [tokens[:1, :1], np.array([1])]]
    expected = paddles[format].call(reference_outputs, model, runs)
    found = run_guarded(tool.compile_library(file, tmp_path, configuration), runs)
    for outputs, wanted in zip(found, expected, strict=True):
        assert max(map(relative_error, outputs, wanted)) < tolerance


@either_width
@pytest.mark.parametrize("freedom", [5, 1000], ids=["heavy_tails", "normal"])
def test_the_error_is_below_that_of_scaling_by_the_peak(tmp_path, bits, freedom):
    w = (0.05 * seeded("w").standard_t(freedom, (100, 256))).astype(np.float32)
    file, report = quantize(product_by(tmp_path, w), bits)
    (found,) = stored_matrices(file.read_text())
    error = relative_error(found, w)
    assert error < 0.95 * relative_error(rounded_by_peak(w, bits), w)
    assert report["matrices"][0]["error"] == pytest.approx(error, rel=1e-4)
    assert report["weight_bytes"] == w.size * {8: 8.25, 4: 4.5}[bits] / 8


@either_width
@pytest.mark.parametrize("exponents", [(-3, 3), (-4.5, -3.5), (-30, 30)], ids=str)
def test_each_row_keeps_its_accuracy_at_any_magnitude(tmp_path, bits, exponents):
    magnitudes = np.logspace(*exponents, 40)[:, None]
    w = (seeded("w").standard_normal((40, 70)) * magnitudes).astype(np.float32)
    w[5], w[7, :GROUP] = 0, 0
    file, _ = quantize(product_by(tmp_path, w), bits)
    (found,) = stored_matrices(file.read_text())
    errors = np.linalg.norm((found - w) / magnitudes, axis=1) / 70**0.5
    assert errors.max() < {8: 0.01, 4: 0.13}[bits]
    assert not found[w == 0].any()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_model_in_16_bits_keeps_its_types(tmp_path, dtype):
    w, x = lossless(seeded("w"), 90, 40), elements(seeded("x"), dtype, (3, 40))
    file, _ = quantize(product_by(tmp_path, w, dtype), 8)
    np.testing.assert_array_equal(stored_matrices(file.read_text()), [w])
    [[y]] = run_guarded(tool.compile_library(file, tmp_path), [[stored(x, dtype)]])
    assert y.dtype == stored(x, dtype).dtype
    if dtype == "bfloat16":
        y = (y.astype(np.uint32) << 16).view(np.float32)
    assert relative_error(y.astype(np.float64), x @ w.T) < 2**-8


@either_width
def test_random_tokens_show_the_channels_that_matter(tmp_path, bits):
    """The inputs must also suit a rule, a cache, a mask, and a loop that only real ones end."""
    random = seeded("outliers")
    gains = np.where(np.arange(128) % GROUP == 5, 30.0, 1.0)
    table, w = random.standard_normal((2, 64, 128)).astype(np.float32)
    text = text_program(
        f"%table = {constant(table, 'float32')}\n%w = {constant(w, 'float32')}",
        f"%gains = {constant(gains, 'float32')}",
        "%rows = pd_op.embedding(%tokens, %table)\n%scaled = pd_op.multiply(%rows, %gains)",
        "%all = prim.concat(%cache, %scaled) {axis = 0}\n%x = pd_op.multiply(%all, %mask)",
        "%y = pd_op.matmul(%x, %w) {transpose_y = true}",
        "%z = pd_op.while(%forever, %y) region block(%v: none) { cf.yield(%forever, %v) }",
        inputs="%tokens: int64[T], %cache: float32[P, 128], %mask: float32[L, 1], %forever: bool[]",
        outputs="%z",
    )
    flags = ["--assume", "T <= 40", "--assume", "L == P + T"]
    file, report = quantize(text_file(tmp_path / "m.pir", text), bits, *flags)
    assert report["trial_tokens"] == 512
    _, found = stored_matrices(file.read_text())
    (blind,) = stored_matrices(quantize(product_by(tmp_path, w), bits)[0].read_text())
    assert relative_error(found * gains, w * gains) < 0.7 * relative_error(blind * gains, w * gains)
