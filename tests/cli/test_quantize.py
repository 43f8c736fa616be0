"""`pirc quantize`: its samples, its messages, and the files that it leaves."""

import io
import json
import re
import shlex
import struct
import zipfile

import numpy as np
import pytest

from harness.compare import relative_error
from harness.contractions import constant
from harness.digits import DIGITS, digit_images
from harness.environment import PIRC, ROOT
from harness.ir_text import stateful_program, text_program
from harness.toolchain import attempt, refusal, run, succeeded, text_file

MODEL = DIGITS / "json"
IMAGES = digit_images(80).reshape(4, 20, 1, 8, 8)
EARLIER = "the earlier result"


@pytest.fixture
def samples(tmp_path):
    folder = tmp_path / "samples"
    folder.mkdir()
    for i, batch in enumerate(IMAGES):
        np.savez(folder / f"{i}.npz", image=batch)
    return folder


@pytest.fixture
def output(tmp_path):
    return text_file(tmp_path / "out.pir", EARLIER)


def command(samples, output, *flags, model=MODEL):
    return [PIRC, "quantize", model, "--samples", samples, "-o", output, *flags]


def probabilities(program, images):
    np.save(file := program.with_name("images.npy"), images)
    run(PIRC, "run", program, "--input", f"image={file}", "--output-dir", program.parent / "out")
    return np.load(program.parent / "out/0.npy")


def archive_of(*entries, **options):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", **options) as archive:
        for name, contents in entries:
            archive.writestr(name, contents)
    return buffer.getvalue()


def npy_of(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def npz_of(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def stating_size(size):
    """A deflated archive whose directory gives that size for its entry."""
    data = bytearray(archive_of(("image.npy", npy_of(IMAGES[0])), compression=zipfile.ZIP_DEFLATED))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, size)
    return bytes(data)


def test_the_manuals_commands_run_as_written(tmp_path, monkeypatch, digits_answers):
    with_samples, _ = (ROOT / "docs/quantizing.md").read_text().split("## Weights only")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", with_samples, re.DOTALL))
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    monkeypatch.chdir(tmp_path)
    exec(blocks["python"], {})
    report, _ = (run(PIRC, *shlex.split(line)[1:]) for line in blocks["sh"].splitlines())
    assert "2 in int8, 1 in float" in report and "12 to calibrate, 4 set aside" in report
    assert "too few input channels to gain: op" in report
    images, expected = digits_answers
    assert 0 < relative_error(probabilities(tmp_path / "digits.pir", images), expected) < 0.05


def test_the_file_depends_on_neither_the_threads_nor_the_samples_encoding(samples, output):
    assert run(*command(samples, output, "--threads", "1", "-q")) == ""
    first = output.read_text()
    assert "int8" in first
    np.savez_compressed(samples / "0.npz", image=IMAGES[0])
    np.savez(samples / "1.npz", image=np.asfortranarray(IMAGES[1], ">f8"))
    (samples / "2.npz").rename(samples / "2.NPZ")
    text_file(samples / "._0.npz", "what macOS leaves")
    text_file(samples / "README", "no sample")
    run(*command(samples, output, "--threads", "3"))
    assert output.read_text() == first


WHOLE = npz_of(image=IMAGES[0])
BAD_SAMPLES = {
    "name": (npz_of(arr_0=IMAGES[0]), 'the model has no input "arr_0"; it has "image"'),
    "missing": (npz_of(), 'the input "image" is missing'),
    "type": (npz_of(image=IMAGES[0].astype(np.uint8)), "it is uint8, but the model takes float32"),
    "shape": (npz_of(image=IMAGES[0, 0]), "rank"),
    "nan": (npz_of(image=IMAGES[0] * np.nan), 'input "image": it holds a NaN'),
    "no-elements": (npz_of(image=IMAGES[0, :0]), "it has no elements"),
    "range": (npz_of(image=np.full((1, 1, 8, 8), 1e300)), "does not fit float32"),
    "pickle": (npz_of(image=np.array([{}])), "element type '|O' is not supported"),
    "npy": (npy_of(IMAGES[0]), "this is a .npy file"),
    "empty": (b"", "this is not a .npz file"),
    "truncated": (WHOLE[:-30], "truncated or damaged"),
    "flipped": (WHOLE[:1000] + b"\xff" * 4 + WHOLE[1004:], 'array "image": it is damaged'),
    "twice": (
        archive_of(*((name, npy_of(IMAGES[0])) for name in ("image", "image.npy"))),
        "two arrays",
    ),
    "vast": (stating_size(3_000_000_000), "more than the limit of 2.00 GB"),
    "understated": (stating_size(200), "it is damaged"),
}


@pytest.mark.parametrize("fault", BAD_SAMPLES)
def test_a_sample_that_does_not_fit_is_named(samples, output, fault):
    contents, cause = BAD_SAMPLES[fault]
    (samples / "2.npz").write_bytes(contents)
    message = refusal(*command(samples, output))
    assert message.startswith(f"pirc: error: {samples}/2.npz: ") and cause in message
    assert output.read_text() == EARLIER


@pytest.mark.parametrize("value", [0, np.inf])
def test_a_sample_that_keeps_the_layers_in_float_is_named(tmp_path, output, value):
    random = np.random.default_rng(0)
    text = text_program(
        f"%w = {constant(random.standard_normal((16, 16)).astype(np.float32), 'float32')}",
        "%y = pd_op.matmul(%x, %w)",
        inputs="%x: float32[N, 16]",
        outputs="%y",
    )
    np.savez(tmp_path / "a.npz", x=random.standard_normal((50, 16)))
    np.savez(tmp_path / "b.npz", x=np.full((1, 16), value, np.float32))
    result = attempt(*command(tmp_path, output, model=text_file(tmp_path / "m.pir", text)))
    assert "0 in int8" in succeeded(result)
    assert f"error is infinite on {tmp_path}/b.npz;" in result.stderr


def test_a_bad_request_is_refused(tmp_path, samples, output):
    assert "No such file" in refusal(*command(tmp_path / "absent", output))
    assert "has no .npz file" in refusal(*command(tmp_path, output))
    assert "must end in .pir" in refusal(*command(samples, tmp_path / "out.so"), status=2)
    for limit in ("-1", "nan"):
        assert "must be 0 or more" in refusal(
            *command(samples, output, "--max-error", limit), status=2
        )
    assert output.read_text() == EARLIER


def test_neither_the_model_nor_a_sample_is_overwritten(tmp_path, samples):
    model = text_file(tmp_path / "model.pir", text := text_program())
    assert "model.pir" in refusal(*command(samples, model, model=model))
    (link := tmp_path / "link.pir").hardlink_to(samples / "0.npz")
    assert "0.npz" in refusal(*command(samples, link))
    assert model.read_text() == text and link.read_bytes().startswith(b"PK")


def test_one_sample_gives_a_warning_and_a_model_that_is_not_quantised_again(samples, output):
    for i in range(1, 4):
        (samples / f"{i}.npz").unlink()
    result = attempt(*command(samples, output, "--json"))
    report = json.loads(succeeded(result))
    assert "none can be set aside" in result.stderr
    assert (report["samples_set_aside"], report["file_bytes"]) == (0, output.stat().st_size)
    again = command(samples, output.with_name("again.pir"), model=output)
    assert "quantised already" in refusal(*again)


def test_a_limit_of_zero_gives_the_float_model_and_says_so(samples, output, digits_answers):
    result = attempt(*command(samples, output, "--max-error", "0"))
    assert "0 in int8, 3 in float" in succeeded(result)
    assert "nothing is quantised" in result.stderr
    images, expected = digits_answers
    assert relative_error(probabilities(output, images), expected) < 1e-5


def test_a_model_without_layers_is_written_as_it_is(tmp_path, output):
    text = text_program(
        "%y = pd_op.gather(%x, %i)", inputs="%x: float32[N], %i: int32[2]", outputs="%y"
    )
    np.savez(tmp_path / "a.npz", x=[1.0, 2.0], i=[1, 0])
    result = attempt(*command(tmp_path, output, model=text_file(tmp_path / "m.pir", text)))
    succeeded(result)
    assert "it has no convolution or matmul" in result.stderr and "gather" in output.read_text()


def test_a_model_with_state_is_refused(tmp_path, samples, output):
    model = text_file(tmp_path / "m.pir", stateful_program("%next = pd_op.add(%old, %x)"))
    assert 'keeps "total" from run to run' in refusal(*command(samples, output, model=model))
