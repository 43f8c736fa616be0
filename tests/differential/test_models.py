"""Real models on pictures of text. A test's id is `model-configuration-values`.

One compiled library serves all of a model's sizes. The `inner` tests also compare values from
before the last sigmoid or softmax, which would flatten any error that reaches it.
"""

import functools
import itertools
from dataclasses import dataclass

import pytest

from harness import pictures, tool
from harness.case import seeded
from harness.compare import MODEL_TOLERANCE, difference, relative_error
from harness.compilation import compile_model
from harness.guarded_run import Refusal, run_guarded
from harness.real_models import REAL_MODELS
from harness.saved_program import inner_values, reference_outputs
from harness.worker import Worker


@dataclass(frozen=True)
class Trial:
    sizes: list  # of (height, width)
    inner: tuple  # op types: the operand of the last op of each is compared too
    source: object = pictures.pages
    batches: tuple = (1, 3)
    long: bool = False
    saturates: bool = False  # it is so sure of one class that only the inner values say anything


CLASSIFIER = ("softmax", "pool2d")  # the logits and the last feature map
DETECTOR = ("sigmoid", "conv2d")  # the logits and the merged pyramid
RECOGNISER = ("softmax", "layer_norm")
TRIALS = {
    "ppocr-v2-cls": Trial([(48, 192), (32, 100)], CLASSIFIER, pictures.lines),
    "ppocr-v2-cls-as-declared": Trial([(32, 100)], CLASSIFIER, pictures.lines),
    "pplcnet-x0_25-textline-ori": Trial([(80, 160)], CLASSIFIER, pictures.lines),
    "ppocr-v3-det": Trial([(288, 384), (96, 160), (125, 255), (160, 640), (416, 352)], DETECTOR),
    "resnet-cifar-2018": Trial([(32, 32)], CLASSIFIER, saturates=True),
    "ppocr-v4-det": Trial([(64, 96), (157, 126)], DETECTOR),
    "ppocr-v4-rec": Trial([(48, 320), (48, 77)], RECOGNISER, pictures.lines),
    "ppocr-v5-mobile-det": Trial([(64, 96), (157, 126)], DETECTOR),
    "ppocr-v5-mobile-rec": Trial([(48, 320), (48, 77)], RECOGNISER, pictures.lines),
    "ppocr-v5-server-det": Trial([(64, 96), (160, 128)], DETECTOR, long=True),
    "picodet-layout": Trial([(800, 608)], ("sigmoid",), batches=(1,)),
    "bisenet": Trial([(64, 96), (128, 160)], ("arg_max",)),
    "mobilenet-v1": Trial([(224, 224)], CLASSIFIER, batches=(2,)),
    "resnet50": Trial([(224, 224)], CLASSIFIER, batches=(2,)),
}
# These meet every configuration in the default run; the others, only the one that users get.
THOROUGH = ("ppocr-v2-cls", "pplcnet-x0_25-textline-ori", "ppocr-v3-det")


class Subject:
    """A model, its inputs and Paddle's answers. Each input is followed by itself upside down."""

    def __init__(self, name, models, paddles, folder):
        self._model, self._folder = REAL_MODELS[name.removesuffix("-as-declared")], folder
        self._flags = [] if name.endswith("-as-declared") else self._model.flags
        paddle, trial = paddles[self._model.format], TRIALS[name]
        self._program = self._model.with_weights(models, paddle)
        self.runs = [
            [pictures.as_batch(trial.source(models, rotated)[:batch], *size)]
            for size, batch, rotated in itertools.product(trial.sizes, trial.batches, (False, True))
        ]
        outputs, inner = paddle.call(inner_values, self._program, trial.inner)
        self.names = outputs + inner
        self.expected = paddle.call(reference_outputs, self._program, self.runs, self.names)
        self.results = functools.cache(self._compile_and_run)

    def _compile_and_run(self, configuration, values):
        flags = self._flags + (["--outputs", ",".join(self.names)] * (values == "inner"))
        folder = self._folder / values
        folder.mkdir(exist_ok=True)
        library = tool.compile_library(self._program, folder, configuration, flags)
        return run_guarded(library, self.runs)

    def assert_agree(self, results, references):
        problems = []
        for inputs, actual, expected in zip(self.runs, results, references, strict=True):
            assert not isinstance(actual, Refusal), actual.message
            for name, ours, theirs in zip(self.names, actual, expected, strict=False):
                if found := _difference(ours, theirs):
                    problems.append(f"{name} for an input of {list(inputs[0].shape)}: {found}")
        assert not problems, "\n".join([str(self._program), *problems])


def _difference(actual, expected):
    """Class indices may differ only as rarely as two scores tie within the tolerance."""
    if expected.dtype.kind == "i" and (actual.dtype, actual.shape) == (
        expected.dtype,
        expected.shape,
    ):
        wrong = (actual != expected).mean()
        return f"{wrong:.2%} of the indices differ" if wrong > 2 * MODEL_TOLERANCE else None
    return difference(actual, expected)


@pytest.fixture(scope="module")
def subject(models, paddles, tmp_path_factory):
    return functools.lru_cache(maxsize=1)(
        lambda name: Subject(name, models, paddles, tmp_path_factory.mktemp(name))
    )


def checks():
    """A model's checks are adjacent, so that they share its Subject."""
    for name, trial in TRIALS.items():
        usual = [("native", "inner")]
        others = [("native", "outputs")]
        others += [(each, "inner") for each in tool.CONFIGURATIONS if each != "native"]
        for configuration, values in usual + others:
            is_default = name in THOROUGH or ((configuration, values) in usual and not trial.long)
            marks = [pytest.mark.xdist_group(name)] + [pytest.mark.long] * (not is_default)
            yield pytest.param(name, configuration, values, marks=marks)


@pytest.mark.parametrize(("name", "configuration", "values"), list(checks()))
def test_model(subject, name, configuration, values):
    model = subject(name)
    _assert_answers_depend_on_input(model, TRIALS[name])
    results = model.results(configuration, values)
    assert len(results[0]) == len(model.names) - len(TRIALS[name].inner) * (values == "outputs")
    model.assert_agree(results, model.expected)
    if configuration == "O0":
        model.assert_agree(model.results("native", values), results)


def _assert_answers_depend_on_input(model, trial):
    """Otherwise a compiler that lost the backbone could pass."""
    first = -len(trial.inner) if trial.saturates else 0
    for upright, rotated in zip(model.expected[::2], model.expected[1::2], strict=True):
        for name, one, other in list(zip(model.names, upright, rotated, strict=True))[first:]:
            assert relative_error(one, other) > 100 * MODEL_TOLERANCE, name


def test_weights_in_a_file_each(models, paddles, tmp_path):
    program = models / "fit-a-line" / "__model__"
    runs = [[seeded("houses").standard_normal((rows, 13), "float32")] for rows in (1, 50)]
    expected = paddles["legacy"].call(reference_outputs, program, runs)
    results = run_guarded(tool.compile_library(program, tmp_path), runs)
    for (actual,), (reference,) in zip(results, expected, strict=True):
        assert difference(actual, reference) is None


def test_detector_compiles_within_a_gigabyte(models, tmp_path):
    program = REAL_MODELS["ppocr-v3-det"].program(models)
    with Worker() as worker:
        compilation = worker.call(compile_model, program, ["--cpu", "x86-64-v4"], tmp_path)
    assert compilation.library_bytes < compilation.peak_bytes <= 10**9
