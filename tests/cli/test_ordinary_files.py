"""Files as users really save them give Paddle's answers, and near misses are named."""

import bz2
import gzip
import json
import lzma
import pickle
import shutil

import numpy as np
import pytest

from harness.digits import DIGITS, digit_images
from harness.environment import PIRC
from harness.toolchain import refusal, run

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 15750\n"
CHECKPOINT = pickle.dumps({"fc.w_0": np.zeros(3)}, protocol=4)
# ir_version 8, and a producer's name.
ONNX = b"\x08\x08\x12\x0cPaddlePaddle"


def reversed_keys(text):
    return json.dumps(json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs))))


def for_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


RESAVINGS = {
    "pretty": lambda text: "\n" + json.dumps(json.loads(text), indent="\t") + "\n\n",
    "reordered": reversed_keys,
    "windows": lambda text: for_windows(json.dumps(json.loads(text), indent=2) + "\n"),
}


def answers(model, folder, file="x.npy"):
    run(PIRC, "run", model, "--input", f"image={file}", "--output-dir", ".", cwd=folder)
    return np.load(folder / "0.npy")


@pytest.mark.parametrize("how", RESAVINGS)
def test_json_may_be_saved_again(model, digits_answers, tmp_path, how):
    images, expected = digits_answers
    program = model / "inference.json"
    program.write_bytes(RESAVINGS[how](program.read_text()).encode())
    np.save(tmp_path / "x.npy", images)
    np.testing.assert_allclose(answers(model, tmp_path), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("save", [for_windows, lambda text: text.replace("\n", "\r")])
def test_ir_text_may_have_any_line_ends(tmp_path, save):
    text = run(PIRC, "translate", DIGITS / "json")
    (tmp_path / "model.pir").write_bytes(save("// a comment\n" + text).encode())
    assert run(PIRC, "translate", tmp_path / "model.pir") == text


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
def test_npy_may_be_of_any_version_and_order(built, digits_answers, tmp_path, version, order):
    images, expected = digits_answers
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, np.asarray(images, order=order), version)
    assert (b"True" in (tmp_path / "x.npy").read_bytes()[:128]) == (order == "F")
    actual = answers(built / "libsubject.so", tmp_path)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


NEAR_MISSES = {
    "inference.pdmodel.lfs": (POINTER, "a Git LFS pointer (fetch its file with 'git lfs pull')"),
    "model.tar.gz": (gzip.compress(b"model"), "an archive (unpack it first)"),
    "model.tar.bz2": (bz2.compress(b"model"), "an archive (unpack it first)"),
    "model.tar.xz": (lzma.compress(b"model"), "an archive (unpack it first)"),
    "best_accuracy.pdparams": (CHECKPOINT, "a pickled training checkpoint (export the model"),
    "model.onnx": (ONNX, "an ONNX model"),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_named_wherever_it_is_given(tmp_path, name):
    contents, cause = NEAR_MISSES[name]
    file = tmp_path / name
    file.write_bytes(contents)
    command = [PIRC, "compile", "-o", tmp_path / "out.o"]
    assert f"this is {cause}" in refusal(*command, file)
    assert f"this is {cause}" in refusal(*command, DIGITS / "json", "--params", file)
    assert f"__model__); {name} is {cause}" in refusal(*command, tmp_path)
    shutil.copy(DIGITS / "json/inference.json", tmp_path)
    assert f"--params; {name} is {cause}" in refusal(*command, tmp_path)


@pytest.mark.parametrize("start", ["\n\n<!DOCTYPE html>\n<html>", "<html lang='en'>"])
def test_a_saved_web_page_is_named(model, start):
    (model / "inference.json").write_text(start)
    assert "this is a web page (download the raw file instead)" in refusal(PIRC, "shapes", model)


def test_a_model_one_folder_down_is_pointed_out(model):
    assert f"__model__), but {model} does" in refusal(PIRC, "shapes", model.parent)


def test_a_wrong_input_file_is_named(built, tmp_path):
    images = digit_images(1)
    np.savez(tmp_path / "several.npz", images)
    (tmp_path / "pointer.npy").write_bytes(POINTER)
    causes = {
        "several.npz": "this is a zip archive (.npz)",
        "pointer.npy": "this is a Git LFS pointer",
    }
    command = [PIRC, "run", built / "libsubject.so", "--output-dir", "out", "--input"]
    for file, cause in causes.items():
        assert cause in refusal(*command, f"image={file}", cwd=tmp_path)
