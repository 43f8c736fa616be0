"""samples/ocr, built against the installed package."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from harness import ocr_sample
from harness.ocr_sample import build
from harness.paddle_as_models import run_with_paddle
from harness.real_models import REAL_MODELS
from harness.toolchain import INCLUDE, PROGRAMS, refusal, run

pytestmark = pytest.mark.xdist_group("installed")

# The rank of a model's output tells which it is.
BY_RANK = {4: "ppocr-v3-det", 2: "ppocr-v2-cls", 3: "ppocr-v2-en-rec"}
# Some of what table.jpg shows.
WORDS = {"Methods", "FPS", "70.0", "86.0", "73.2", "91.5", "88.05", "85.40", "84.54", "12.31"}


@pytest.fixture(scope="module")
def ocr(prefix, models, tmp_path_factory):
    return build(prefix, tmp_path_factory.mktemp("ocr"), **ocr_sample.float_settings(models))


def pieces(output):
    """The corners and the text of each line."""
    rows = [line.split("\t") for line in output.splitlines()]
    return [(row[:4], row[5]) for row in rows]


def words_in(output):
    return {word for _, text in pieces(output) for word in text.split()}


def test_it_reads_a_table_as_the_same_pipeline_does_on_paddle(
    ocr, prefix, models, paddles, tmp_path
):
    table = models / "ocr-images/table.jpg"
    ours = run(ocr, table)
    assert words_in(ours) >= WORDS

    asker = tmp_path / "ask.o"
    run("cc", "-c", "-I", INCLUDE, PROGRAMS / "ask_for_outputs.c", "-o", asker)
    elsewhere = {"CMAKE_RUNTIME_OUTPUT_DIRECTORY": tmp_path}
    build(prefix, ocr.parent, CMAKE_EXE_LINKER_FLAGS=f"-Wl,--wrap=pirc_run {asker}", **elsewhere)
    programs = {rank: models / name / "inference.pdmodel" for rank, name in BY_RANK.items()}
    theirs = paddles["legacy"].call(run_with_paddle, [tmp_path / "ocr", table], programs)
    assert pieces(ours) == pieces(theirs)


@pytest.mark.parametrize("degrees", [4, 180])
def test_it_reads_turned_text(ocr, models, tmp_path, degrees):
    with Image.open(models / "ocr-images/table.jpg") as table:
        larger = table.resize((2 * table.width, 2 * table.height))
    turned = larger.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    turned.save(tmp_path / "turned.png")
    assert len(words_in(run(ocr, tmp_path / "turned.png")) & WORDS) >= len(WORDS) // 2


def test_it_takes_a_blank_picture_and_refuses_another_file(ocr, tmp_path):
    Image.new("L", (1, 1), "white").save(tmp_path / "blank.png")
    assert run(ocr, tmp_path / "blank.png") == ""
    assert "unknown image type" in refusal(ocr, __file__)


def test_it_keeps_each_input_of_its_models_once(ocr, tmp_path):
    picture = Image.new("RGB", (64, 32), (255, 0, 0))
    picture.save(tmp_path / "red.png")
    (page,) = ocr_sample.write_pages([0], tmp_path)
    samples = tmp_path / "new/samples"
    lines = run(ocr, "--samples", samples, page, tmp_path / "red.png", tmp_path / "red.png")
    assert lines == run(ocr, page)

    (red,) = samples.glob("detector/red-*.npz")
    blue_green_red = (np.array([0, 0, 1]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = np.broadcast_to(blue_green_red[:, None, None], (1, 3, 32, 64))
    np.testing.assert_allclose(np.load(red)["x"], expected.astype(np.float32), 1e-5, strict=True)
    for role, height in (("classifier", 48), ("recogniser", 32)):
        shapes = [np.load(file)["x"].shape[:3] for file in (samples / role).iterdir()]
        assert shapes == [(1, 3, height)] * 10
    assert "red.png" in refusal(ocr, "--samples", tmp_path / "red.png", page)


@pytest.mark.long
def test_in_int8_it_reads_what_it_reads_in_float32(ocr, prefix, models, tmp_path):
    assert ocr_sample.share_read(["sitting"], ["kitten"]) == 0.5
    calibration = ocr_sample.write_pages(ocr_sample.CALIBRATION_PAGES, tmp_path)
    samples = ocr_sample.write_samples(ocr, calibration, tmp_path / "samples")
    programs = {
        role: ocr_sample.quantize(role, models, samples, tmp_path / f"{role}.pir")
        for role in ocr_sample.MODELS
    }
    settings = ocr_sample.float_settings(models) | ocr_sample.int8_settings(programs)
    in_int8 = build(prefix, tmp_path / "int8", **settings)
    assert in_int8.stat().st_size < ocr.stat().st_size

    pages = ocr_sample.write_pages(ocr_sample.TEST_PAGES, tmp_path)
    in_float32 = ocr_sample.read(ocr, pages)
    assert ocr_sample.share_read(in_float32, list(pages.values())) > 0.9
    assert ocr_sample.share_read(ocr_sample.read(in_int8, pages), in_float32) >= 0.99


@pytest.mark.long
def test_it_builds_from_pp_ocr_v5_with_settings_from_inference_yml(
    prefix, models, paddles, tmp_path
):
    """The weights are synthetic, so what it reads means nothing. JSON is YAML too."""
    decode = {"DecodeImage": {"img_mode": "BGR"}}
    normalise = {"NormalizeImage": {"mean": [0.5] * 3, "std": [0.5] * 3, "scale": "1./255."}}
    characters = [chr(0x4E00 + i) for i in range(18383)]
    downloads = {
        "det": ([decode, normalise], {"thresh": -1, "box_thresh": 0}),
        "rec": ([decode], {"character_dict": characters}),
    }
    for part, (before, after) in downloads.items():
        program = REAL_MODELS[f"ppocr-v5-mobile-{part}"].with_weights(models, paddles["json"])
        settings = {"PreProcess": {"transform_ops": before}, "PostProcess": after}
        folder = shutil.copytree(program.parent, tmp_path / part)
        (folder / "inference.yml").write_text(json.dumps(settings, ensure_ascii=False))
    parts = {"DETECTOR": tmp_path / "det", "RECOGNISER": tmp_path / "rec"}
    classifier = models / "pplcnet-x0_25-textline-ori"
    ocr = build(prefix, tmp_path / "build", CLASSIFIER=classifier, CPU="native", **parts)
    # With those thresholds, the whole picture is one box.
    picture = models / "ocr-images/ch_doc3.jpg"
    lines = pieces(run(ocr, picture))
    assert len(lines) <= 1 and all(set(text) <= {*characters, " "} for _, text in lines)

    # That line is printed only if the recogniser is confident. This shows that it was recognised.
    settings["PostProcess"]["character_dict"] = characters[1:]
    (tmp_path / "rec/inference.yml").write_text(json.dumps(settings, ensure_ascii=False))
    build(prefix, ocr.parent)
    assert "the dictionary, of 18382 characters, is not" in refusal(ocr, picture)
