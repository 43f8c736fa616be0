"""Compares results under `--precision` with Paddle's in float32, on any device."""

from dataclasses import dataclass

from harness import pictures, tool
from harness.batch import BATCH_SIZE
from harness.checker import Checker
from harness.compare import MODEL_TOLERANCE
from harness.environment import FORMATS
from harness.real_models import REAL_MODELS
from harness.subject import Standard, Subject


@dataclass(frozen=True)
class Trial:
    source: object
    shapes: list  # of (batch, height, width)
    standard: Standard
    # The error that is allowed, in roundings of the precision. Those of some fifty layers add up
    # like a random walk, and each model magnifies them to its own degree. This is about twice the
    # most that any precision gives.
    roundings: int = 4
    # On a GPU, the others need PIRC_LONG.
    precisions: tuple = ("fp32",)


DETECTOR = Standard(("sigmoid", "conv2d"))
RECOGNISER = Standard(("softmax", "layer_norm"))
TRIALS = {
    "ppocr-v2-cls": Trial(
        pictures.lines,
        [(1, 32, 60), (2, 16, 40)],
        Standard(("softmax", "pool2d")),
        # Both logits of one line are near 0, which magnifies their relative error.
        roundings=40,
        precisions=("fp32", "fp16"),
    ),
    # It must find some text: near 0, a sigmoid's relative error is its operand's absolute one.
    "ppocr-v3-det": Trial(pictures.lines, [(1, 32, 128)], DETECTOR, roundings=32),
    "ppocr-v2-en-rec": Trial(
        pictures.lines, [(1, 32, 24)], Standard(("softmax", "rnn")), roundings=36
    ),
    "ppocr-v4-det": Trial(pictures.pages, [(1, 32, 64)], DETECTOR, precisions=()),
    "ppocr-v4-rec": Trial(pictures.lines, [(1, 48, 80)], RECOGNISER, 28, precisions=()),
    "ppocr-v5-mobile-det": Trial(pictures.pages, [(1, 32, 64)], DETECTOR, precisions=()),
    "ppocr-v5-mobile-rec": Trial(pictures.lines, [(1, 48, 80)], RECOGNISER, 28, precisions=()),
}


def tolerance_for(precision, roundings):
    return max(MODEL_TOLERANCE, roundings * tool.ROUNDOFFS[precision])


def check_model(name, trial, configuration, models, paddles, folder):
    model = REAL_MODELS[name]
    runs = model.runs(models, trial.source, trial.shapes)
    paddle = paddles[model.format]
    program = model.with_weights(models, paddle)
    subject = Subject(program, model.flags, paddle, runs, trial.standard, folder)
    tolerance = tolerance_for(tool.precision_of(configuration), trial.roundings)
    subject.check(configuration, tolerance=tolerance)


def assert_cases_near_paddle(exporter, folders, cases, configuration):
    checker = Checker(exporter, lambda: folders.mktemp("case"))
    problems = {}
    for format in FORMATS:
        chosen = [case for case in cases if case.formats[0] == format]
        for start in range(0, len(chosen), BATCH_SIZE):
            problems |= checker.problems(chosen[start:][:BATCH_SIZE], format, configuration)
    assert len(problems) == len(cases) > 0
    assert not (found := [f"{case.id}: {each[0]}" for case, each in problems.items() if each]), (
        "\n".join(found)
    )
