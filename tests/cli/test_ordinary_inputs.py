"""`run` and `bench` take arrays as NumPy makes them, and sizes as Paddle takes them."""

import json

import numpy as np
import pytest

from harness import pictures
from harness.compare import MODEL_TOLERANCE, difference
from harness.digits import DIGITS
from harness.environment import PIRC, SUFFIXES
from harness.ir_text import text_program
from harness.saved_program import reference_outputs
from harness.toolchain import attempt, compile_model, complaint, run, text_file


@pytest.fixture(scope="module")
def copier(tmp_path_factory):
    """A library that gives back its inputs."""
    folder = tmp_path_factory.mktemp("copier")
    text = text_program(inputs="%real: float32[N, M], %whole: int32[K, L]", outputs="%real, %whole")
    return compile_model(text_file(folder / "m.pir", text), folder / "m.so", "--cpu", "native")


def attempt_run(model, folder, *flags, **inputs):
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
    files = [f"--input={name}={name}.npy" for name in inputs]
    return attempt(PIRC, "run", model, *files, "--output-dir", "out", *flags, cwd=folder)


@pytest.mark.parametrize(
    ("real_type", "whole_type"),
    [("<f8", "<i8"), (">f8", ">i8"), (">f4", ">i4"), (">f2", ">i2"), ("<f2", "i1"), ("<f4", "u1")]
    + [("<f4", order + width) for order in "<>" for width in ("u2", "u4", "u8")],
)
def test_any_width_and_byte_order_will_do(copier, tmp_path, real_type, whole_type):
    real = np.array([[0.1, -2.5, np.inf], [np.nan, 1e-3, 6e4]], real_type, order="F")
    limits = np.iinfo(whole_type)
    ends = [max(limits.min, -(2**31)), min(limits.max, 2**31 - 1)]
    whole = np.array([ends, [1, 100]], whole_type, order="F")
    complaint(attempt_run(copier, tmp_path, real=real, whole=whole), 0)
    for file, expected in (("0.npy", real.astype("<f4")), ("1.npy", whole.astype("<i4"))):
        np.testing.assert_array_equal(np.load(tmp_path / "out" / file), expected, strict=True)


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        (
            "whole",
            [[1, 2], [2**31, 4]],
            '"whole": the value 2147483648 at [1, 0] does not fit int32',
        ),
        ("whole", np.array([[2**32 - 1]], "u4"), "the value 4294967295 at [0, 0] does not fit"),
        ("whole", np.array([[2**63]], "u8"), "the value 9223372036854775808 does not fit"),
        ("real", [[0, -1e39]], '"real": the value -1e+39 at [0, 1] does not fit float32'),
        ("whole", [[1.5]], "has type float64, but the model takes int32"),
        ("real", np.array([[255]], "u1"), "has type uint8, but the model takes float32"),
    ],
)
def test_what_would_change_its_meaning_is_refused(copier, tmp_path, name, array, cause):
    inputs = {"real": [[1.0]], "whole": [[1]], name: array}
    assert cause in complaint(attempt_run(copier, tmp_path, **inputs))


def test_bfloat16_goes_in_and_out_as_float32(tmp_path):
    model = text_file(tmp_path / "m.pir", text_program(inputs="%x: bfloat16[N]"))
    complaint(attempt_run(model, tmp_path, x=np.array([1 + 2**-7, 1 + 2**-9, -3], "f")), 0)
    expected = np.array([1 + 2**-7, 1, -3], "f")
    np.testing.assert_array_equal(np.load(tmp_path / "out/0.npy"), expected, strict=True)


def first_pooling(program):
    dump = json.loads(run(PIRC, "shapes", program, "--format", "json"))
    return next(value["name"] for value in dump["values"] if value["op"] == "pool2d")


@pytest.mark.parametrize("format", SUFFIXES)
def test_sizes_may_differ_from_the_declared_ones(tmp_path, format):
    program = DIGITS / format / f"inference{SUFFIXES[format]}"
    flags = ["--outputs", first_pooling(program)]
    image = np.random.default_rng(0).uniform(0, 16, (2, 1, 12, 20))
    complaint(attempt_run(program, tmp_path, *flags, image=image), 0)
    whole = np.load(tmp_path / "out/0.npy")
    assert whole.shape == (2, 12, 6, 10)
    # Away from the edges, a part of the result is the result of that part.
    complaint(attempt_run(program, tmp_path, *flags, image=image[..., :8, :8]), 0)
    assert difference(whole[..., :3, :3], np.load(tmp_path / "out/0.npy")[..., :3, :3]) is None

    timing = ["--input", "image=[3,1,16,6]", "--seconds", 0, "--json"]
    report = json.loads(run(PIRC, "bench", program, *flags, *timing))
    assert report["inputs"] == {"image": [3, 1, 16, 6]}

    fixed = attempt_run(program, tmp_path, *flags, "--shape", "image=[N,1,8,8]", image=image)
    assert 'dimension 2 of input "image" is 12, but must be 8' in complaint(fixed)


def test_sizes_that_the_ops_refuse_are_named(built, tmp_path):
    image = np.zeros((1, 3, 8, 8))
    message = complaint(attempt_run(DIGITS / "json", tmp_path, image=image))
    assert "the input has 3 channels" in message
    assert 'The input "image" is [1, 3, 8, 8], where the model declares [?, 1, 8, 8]' in message
    assert "--shape" in complaint(attempt_run(built / "libsubject.so", tmp_path, image=image))


def test_the_direction_classifier_runs_at_the_size_that_paddleocr_uses(models, paddles, tmp_path):
    program = models / "ppocr-v2-cls/inference.pdmodel"
    lines = pictures.as_batch(pictures.lines(models), 48, 192)
    ((expected,),) = paddles["legacy"].call(reference_outputs, program, [[lines]])
    complaint(attempt_run(program.parent, tmp_path, x=lines.astype(np.float64)), 0)
    assert difference(np.load(tmp_path / "out/0.npy"), expected, MODEL_TOLERANCE) is None
