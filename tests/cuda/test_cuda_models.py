"""Real models and a transformer layer on the emulated driver, at small sizes, in each precision."""

import pytest

from harness import layers, pictures, tool
from harness.case import seeded
from harness.compare import assert_agree
from harness.guarded_run import run_guarded
from harness.precisions import DETECTOR, TRIALS, Trial, check_model, tolerance_for
from harness.saved_program import reference_outputs
from harness.subject import Standard

# Which boxes are kept, and in what order, is not continuous in the scores. So only in float32.
FACE_DETECTOR = Trial(
    pictures.pages,
    [(1, 50, 71)],
    Standard(("multiclass_nms3:BBoxes", "softmax"), has_flat_output=True),
)


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        pytest.param(name, each, marks=() if each in trial.precisions else pytest.mark.long)
        for name, trial in TRIALS.items()
        for each in tool.ROUNDOFFS
    ],
)
def test_model(models, paddles, tmp_path, name, precision):
    check_model(name, TRIALS[name], f"cuda_{precision}", models, paddles, tmp_path)


def test_face_detector(models, paddles, tmp_path):
    check_model("blazeface", FACE_DETECTOR, "cuda_fp32", models, paddles, tmp_path)


SMALL = [(1, 50, 71)]
HEAD = ("softmax", "pool2d")
OTHER_MODELS = {
    "bisenet": Trial(pictures.pages, SMALL, Standard(("arg_max",))),
    "lac": Trial(pictures.pages, [(3, 8, 17)], Standard(("viterbi_decode",))),
    "mobilenet-v1": Trial(pictures.pages, [(1, 224, 224)], Standard(HEAD)),
    "pplcnet-x0_25-textline-ori": Trial(pictures.lines, [(2, 80, 160)], Standard(HEAD)),
    "ppocr-v5-server-det": Trial(pictures.pages, [(1, 32, 64)], DETECTOR),
    "resnet-cifar-2018": Trial(pictures.pages, [(3, 32, 32)], Standard(HEAD, has_flat_output=True)),
    "slanet-plus": Trial(pictures.pages, SMALL, Standard(("softmax", "transpose"))),
}


@pytest.mark.long
@pytest.mark.parametrize("name", OTHER_MODELS)
def test_other_model(models, paddles, tmp_path, name):
    check_model(name, OTHER_MODELS[name], "cuda_fp32", models, paddles, tmp_path)


@pytest.fixture(scope="module")
def layer(paddles, tmp_path_factory):
    """A program, its runs and Paddle's answers."""
    width = 128
    program = paddles["json"].call(layers.save_layer, width, tmp_path_factory.mktemp("layer"), 2)
    sizes = [(2, 35), (1, 1)]
    runs = [[seeded("layer").standard_normal((*each, width), "float32")] for each in sizes]
    return program, runs, paddles["json"].call(reference_outputs, program, runs)


@pytest.mark.xdist_group("layer")
@pytest.mark.parametrize(
    ("precision", "flags"),
    [*((each, []) for each in tool.ROUNDOFFS), ("fp16", ["--cuda-libs"])],
    ids=[*tool.ROUNDOFFS, "fp16-libraries"],
)
def test_transformer_layer(layer, tmp_path, precision, flags):
    """About a dozen roundings lie in a row, each of which adds 0.4 of the greatest on average."""
    program, runs, expected = layer
    library = tool.compile_library(program, tmp_path, f"cuda_{precision}", flags)
    for actual, wanted in zip(run_guarded(library, runs), expected, strict=True):
        assert_agree(actual, wanted, tolerance_for(precision, 3))
