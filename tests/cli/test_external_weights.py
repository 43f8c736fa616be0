"""`--weights external`: retrained weights are swapped in without linking again."""

import ctypes
import hashlib
import os
import shutil

import pytest

from harness.compare import MODEL_TOLERANCE, difference, relative_error
from harness.digits import DIGITS
from harness.environment import PIRC
from harness.saved_program import reference_outputs
from harness.toolchain import Runner, compile_model, refusal, run
from harness.weight_files import perturbed, retrain


def pack(program, folder, *flags):
    folder.mkdir(exist_ok=True)
    compile_model(program, folder / "subject.o", "--cpu", "native", "--weights", "external", *flags)
    return folder / "subject.weights"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return pack(DIGITS / "json", tmp_path_factory.mktemp("external"))


@pytest.fixture(scope="module")
def runner(original):
    return Runner(original.with_name("app"), original.with_suffix(".o"))


def test_retrained_weights_are_swapped_in(
    runner, original, model, digits_answers, paddles, tmp_path
):
    images, before = digits_answers
    assert difference(runner(images, weights=original)[1], before) is None

    retrain(model / "inference.pdiparams", perturbed)
    ((after,),) = paddles["json"].call(reference_outputs, model / "inference.json", [[images]])
    assert relative_error(after, before) > 100 * MODEL_TOLERANCE
    assert difference(runner(images, weights=pack(model, tmp_path))[1], after) is None


@pytest.mark.parametrize("value", [0, 1])
def test_an_object_is_the_same_for_any_weights(original, model, tmp_path, value):
    """Zeros, ones and equal tensors all invite rewrites."""
    retrain(model / "inference.pdiparams", lambda tensor: value)
    code = pack(model, tmp_path).with_suffix(".o")
    assert code.read_bytes() == original.with_suffix(".o").read_bytes()


@pytest.mark.parametrize("name", ["ppocr-v2-cls", "pplcnet-x0_25-textline-ori"])
@pytest.mark.long
def test_a_real_object_is_the_same_for_any_weights(models, tmp_path, name):
    blank = shutil.copytree(models / name, tmp_path / name, copy_function=shutil.copyfile)
    blank.chmod(0o755)
    retrain(blank / "inference.pdiparams", lambda tensor: 1)
    first, second = pack(models / name, tmp_path / "first"), pack(blank, tmp_path / "second")
    assert first.with_suffix(".o").read_bytes() == second.with_suffix(".o").read_bytes()


def test_any_other_file_is_refused(runner, original, digits_answers, tmp_path):
    def refused(weights):
        return refusal(*runner.command(digits_answers[0], weights=weights))

    assert "has external weights; call pirc_load_weights" in refused("-")
    assert "No such file" in refused(tmp_path / "missing")
    assert "not weights that `pirc compile" in refused(DIGITS / "json/inference.pdiparams")
    other = pack(DIGITS / "json", tmp_path, "--disable-pass", "pack-weights")
    assert "packed for other code" in refused(other)

    damaged = bytearray(original.read_bytes())
    damaged[-100] ^= 1
    other.write_bytes(damaged)
    assert "their checksum is wrong" in refused(other)
    os.truncate(other, len(damaged) - 1)
    assert "truncated" in refused(other)


@pytest.mark.parametrize(
    ("weights", "hashed"), [("embedded", ["json", "pdiparams"]), ("external", ["json"])]
)
def test_an_object_records_the_hash_and_the_version(tmp_path, weights, hashed):
    flags = ["--cpu", "native", "--weights", weights]
    library = ctypes.CDLL(compile_model(DIGITS / "json", tmp_path / "subject.so", *flags))
    library.subject_model.restype = ctypes.c_void_p

    def ask(question):
        question.restype = ctypes.c_char_p
        return question(ctypes.c_void_p(library.subject_model())).decode()

    files = b"".join((DIGITS / f"json/inference.{suffix}").read_bytes() for suffix in hashed)
    assert ask(library.pirc_model_hash) == hashlib.sha256(files).hexdigest()
    assert f"pirc {ask(library.pirc_model_compiler_version)}\n" == run(PIRC, "--version")
