"""Models that Paddle has quantised compute what Paddle does, and do so in integers."""

import re

import numpy as np
import pytest

from harness import quantized_models, tool
from harness.c_api import MODEL_NAME
from harness.case import seeded
from harness.compare import assert_agree
from harness.guarded_run import run_guarded
from harness.saved_program import reference_outputs
from harness.toolchain import ARM, ARM_TOOLS, Runner, arm_emulator, compile_model, refusal

# Many of these lie halfway between two levels, and some outside them all.
RUNS = [
    [(seeded("ties").integers(-300, 300, (batch, 8, *size)) / 32).astype(np.float32)]
    for batch, size in ((1, (7, 9)), (2, (12, 5)))
]


def check(paddle, program, twin, folder, configuration="native"):
    """Gives what the compiler reports."""
    library = folder / f"{configuration}.so"
    flags = ["--name", MODEL_NAME, *tool.flags_of(configuration)]
    if configuration in tool.GPU_CONFIGURATIONS:
        flags += ["--dump-ir", folder / configuration]
    report = tool.pirc("compile", program, "-o", library, *flags)
    expected = paddle.call(reference_outputs, twin, RUNS)
    for results, references in zip(run_guarded(library, RUNS), expected, strict=True):
        assert all(len(np.unique(each)) > 20 for each in references)
        assert_agree(results, references, 1e-6)
    return report


@pytest.mark.parametrize("format", ["legacy", "json"])
@pytest.mark.parametrize(
    ("form", "bits", "rounding"),
    [("Frozen", 8, 1), ("Frozen", 5, 0), ("Simulated", 8, 1), ("Linear", 8, 0), ("Linear", 4, 1)],
)
def test_every_layer_runs_in_integers(paddles, tmp_path, format, form, bits, rounding):
    files = paddles[format].call(
        quantized_models.export, tmp_path, "residual_network", form, bits=bits, rounding=rounding
    )
    assert re.search(r"integers +5 of 5 contractions", check(paddles[format], *files, tmp_path))


@pytest.mark.parametrize(
    "configuration", ["O0", "sse2", pytest.param("cuda", marks=pytest.mark.cuda)]
)
def test_other_configurations(paddles, tmp_path, configuration):
    files = paddles["legacy"].call(
        quantized_models.export, tmp_path, "residual_network", "Simulated"
    )
    report = check(paddles["legacy"], *files, tmp_path, configuration)
    assert ("the pass use-integers is turned off" in report) == (configuration == "O0")


def test_levels_after_a_relu_have_seven_bits_however_often_they_are_rounded(paddles, tmp_path):
    program, _ = paddles["legacy"].call(
        quantized_models.export, tmp_path, "residual_network", "Frozen"
    )
    compile_model(program, tmp_path / "m.o", "--cpu=x86-64-v3", "--dump-ir", tmp_path / "dumps")
    (fused,) = (tmp_path / "dumps").glob("*-fuse.pir")
    # Only the input is signed.
    assert fused.read_text().count("prim.xor") == 1
    assert fused.read_text().count("small_pairs") == 3


def test_on_arm(paddles, tmp_path):
    program, _ = paddles["legacy"].call(quantized_models.export, tmp_path, "one_layer", "Frozen")
    code = compile_model(program, tmp_path / "subject.o", "--triple", ARM, "--cpu", "cortex-a76")
    _, result = Runner(tmp_path / "app", code, **ARM_TOOLS)(*RUNS[0], emulator=arm_emulator("max"))
    assert_agree([result], paddles["legacy"].call(reference_outputs, program, RUNS)[0], 1e-6)


@pytest.mark.parametrize("format", ["legacy", "json"])
def test_a_scale_that_the_run_computes(paddles, tmp_path, format):
    files = paddles[format].call(quantized_models.export, tmp_path, "one_layer", "Dynamic")
    assert "1 of 1 contraction" in check(paddles[format], *files, tmp_path)


def test_weights_that_are_not_levels_stay_floats_and_need_other_code(paddles, tmp_path):
    objects = []
    for spoiled in (False, True):
        folder = tmp_path / str(spoiled)
        folder.mkdir()
        files = paddles["legacy"].call(
            quantized_models.export, folder, "one_layer", "Frozen", spoiled=spoiled
        )
        report = check(paddles["legacy"], *files, folder)
        assert ("(conv2d): its weights are not int8 levels" in report) == spoiled
        flags = ["--cpu", "native", "--weights", "external"]
        objects.append(compile_model(files[0], folder / "subject.o", *flags))
    for code, other in (objects, objects[::-1]):
        command = Runner(tmp_path / "app", code).command(
            *RUNS[0], weights=other.with_suffix(".weights")
        )
        assert "packed for other code" in refusal(*command)


def test_other_levels_and_scales_fit_the_same_object(paddles, tmp_path):
    programs, objects = [], []
    for seed in ("first", "second"):
        folder = tmp_path / seed
        folder.mkdir()
        programs += paddles["legacy"].call(
            quantized_models.export, folder, "residual_network", "Linear", seed=seed
        )
        flags = ["--cpu=native", "--weights=external", "--params", folder / "model0.pdiparams"]
        objects.append(compile_model(programs[0], folder / "m.o", *flags))
    first, second = objects
    assert first.with_suffix(".weights").read_bytes() != second.with_suffix(".weights").read_bytes()
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize(("bits", "granularity"), [(8, "channel_wise_abs_max"), (16, "abs_max")])
def test_integer_weights_with_scales_in_attributes(paddles, tmp_path, bits, granularity):
    paddle = paddles["legacy"]
    program, twin = paddle.call(quantized_models.with_integer_weights, tmp_path, bits, granularity)
    report = check(paddle, program, twin, tmp_path)
    assert ("its input is not quantised" in report) == (bits == 8)
    # The twin has the same attributes, which must not scale its floats again.
    check(paddle, twin, twin, tmp_path)

    floats = tmp_path / "float.pdmodel"
    with pytest.raises(tool.ToolError, match="quantised, but the program has no scale for it"):
        tool.compile_library(
            floats, tmp_path, flags=["--params", program.with_suffix(".pdiparams")]
        )


def test_int8_in_the_file_for_a_weight_declared_float32(paddles, tmp_path):
    program = paddles["legacy"].call(quantized_models.calibrated, tmp_path, *RUNS[0])
    assert "2 of 2 contractions" in check(paddles["legacy"], program, program, tmp_path)
