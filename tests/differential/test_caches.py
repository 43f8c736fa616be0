"""Decoders whose caches grow, from run to run and inside a loop, against Paddle."""

import numpy as np
import pytest

from harness import architectures, c_api, decoders, emulated_gpu, tool
from harness.case import seeded
from harness.compare import assert_agree
from harness.environment import FORMATS
from harness.guarded_run import Refusal, run_guarded
from harness.saved_program import reference_outputs

CACHES = 2 * decoders.LAYERS
ON_GPU, LONG = pytest.mark.cuda, pytest.mark.long


def compiled(program, folder, configuration, *flags):
    """The library, and the lines of the report that are about caches."""
    library = folder / f"{configuration}.so"
    options = ["-o", library, "--name", c_api.MODEL_NAME, *tool.flags_of(configuration), *flags]
    lines = [line.split(None, 1) for line in tool.pirc("compile", program, *options).splitlines()]
    return library, [text for label, text in lines if label in ("caches", "copied")]


def steps():
    # The cache moves after the first and after the third of these.
    random = seeded("steps")
    return [
        [random.integers(decoders.WORDS, size=(3, count)), random.integers(3, size=3)]
        for count in (3, 1, 18, 1, 2, 1)
    ]


@pytest.mark.parametrize(
    ("attention", "reorders", "format", "configuration", "obstacle"),
    [
        (decoders.Attention, None, "json", "native", None),
        (decoders.HeadsInside, None, "legacy", "native", None),
        (decoders.TransposedAround, None, "json", "native", None),
        (decoders.Attention, "before", "json", "native", "index_select"),
        pytest.param(decoders.Attention, None, "json", "cuda_planned", None, marks=ON_GPU),
        pytest.param(decoders.LengthLast, None, "json", "native", None, marks=LONG),
        pytest.param(decoders.NoSoftmax, None, "json", "native", None, marks=LONG),
        pytest.param(decoders.Window, None, "json", "native", "slice", marks=LONG),
        pytest.param(decoders.Attention, "after", "legacy", "native", "gather", marks=LONG),
        pytest.param(decoders.Attention, "after", "json", "cuda", "gather", marks=[LONG, ON_GPU]),
    ],
)
def test_a_step_with_state(paddles, tmp_path, attention, reorders, format, configuration, obstacle):
    program = paddles[format].call(decoders.save_step, attention, reorders, tmp_path)
    logits, caches = paddles[format].call(decoders.feed_back, program, attention, steps())

    outputs = [output["name"] for output in tool.shapes(program)["outputs"]]
    flags = [f"--state={name}=past{i}" for i, name in enumerate(outputs[1:])]
    library, report = compiled(program, tmp_path, configuration, *flags)
    if obstacle is None:
        assert report == [f"{CACHES} of {CACHES} grow in place"]
    else:
        assert report[0] == f"0 of {CACHES} grow in place"
        assert obstacle in report[1]

    assert_agree([results[0] for results in run_guarded(library, steps())], logits)
    if configuration in tool.GPU_CONFIGURATIONS:
        emulated_gpu.activate()
    with c_api.Context(library, 1) as context:
        for each in steps():
            context.run_on(each)
        assert_agree([context.get_state(i) for i in range(CACHES)], caches)


def loops():
    yield decoders.Greedy, "json", "native"
    yield pytest.param(decoders.Greedy, "legacy", "native", marks=LONG)
    for format in FORMATS:
        yield decoders.UntilTheEnd, format, "native"
        yield pytest.param(decoders.Beams, format, "native", marks=LONG)
    yield pytest.param(decoders.UntilTheEnd, "json", "cuda_planned", marks=[LONG, ON_GPU])


@pytest.mark.parametrize(("kind", "format", "configuration"), list(loops()))
def test_a_loop_that_decodes(paddles, tmp_path, kind, format, configuration):
    random = seeded("prompts")
    runs = [
        [random.integers(decoders.WORDS, size=shape), np.array([count])]
        for shape, count in [((3, 2), 22), ((1, 5), 0), ((1, 4), 9)]
    ]
    program = paddles[format].call(architectures.save_own, kind, tmp_path)
    expected = paddles[format].call(reference_outputs, program, runs)
    library, report = compiled(program, tmp_path, configuration)
    if kind is decoders.Beams:
        assert report[0] == f"0 of {CACHES + 1} grow in place"
        assert "index_select" in report[1]
    else:
        assert report == [f"{CACHES + 1} of {CACHES + 1} grow in place"]
    for actual, references in zip(run_guarded(library, runs), expected, strict=True):
        assert not isinstance(actual, Refusal), actual.message
        assert_agree(actual, references)
