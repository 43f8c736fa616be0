"""What a GPU makes of the attention that Paddle's models spell out."""

import re

import numpy as np
import pytest

from harness import c_api, emulated_gpu, tool
from harness.attention import attention
from harness.case import family, seeded
from harness.compare import LEAST_NORM, assert_agree
from harness.environment import FORMATS
from harness.guarded_run import run_guarded
from harness.ir_text import text_program
from harness.saved_program import reference_outputs
from harness.toolchain import text_file
from harness.weight_files import perturbed, retrain

CASES = family("attention").by_name
FIRST_PASSES = "decompose,cse,fold-constants,simplify,cse,dce,recognize-attention"
# Its kernel takes deeper heads, but no windows of only nine tokens.
OTHERWISE_ON_A_CPU = ("near_too_deep", "swin")


@pytest.mark.parametrize("target", [tool.CUDA, []], ids=["cuda", "cpu"])
@pytest.mark.parametrize("format", FORMATS)
def test_it_is_recognized_and_its_near_misses_are_not(exporter, format, target):
    cases = [case for case in CASES.values() if format in case.formats]
    batch = exporter.export(cases, format)
    outputs = [each["name"] for each in tool.shapes(batch.path)["outputs"]]
    wrong = {}
    for case, indices in batch.output_ranges().items():
        chosen = ",".join(outputs[i] for i in indices)
        text = tool.pirc("opt", batch.path, *target, "--passes", FIRST_PASSES, "--outputs", chosen)
        found = re.findall(r"prim\.attention\(.*causal = (\w+)", text)
        causal = str(case.name.endswith("_causal")).lower()
        is_fused = not case.name.startswith("near_")
        if not target and case.name in OTHERWISE_ON_A_CPU:
            is_fused = not is_fused
        if found != [causal] * is_fused:
            wrong[case.name] = found
    assert wrong == {}


def checked_on_gpu(batch, folder):
    """Returns the kind of each step."""
    results = run_guarded(tool.compile_library(batch.path, folder, "cuda"), batch.runs())
    assert batch.differences(results, least_norm=LEAST_NORM) == []
    return re.findall(r"^step \d+: (.*?),", (folder / "cuda/cuda.launches").read_text(), re.M)


# Nothing is copied, and the products for the query, key and value are one if they share an input.
STEPS = {
    "svtr": "matmul attention matmul",
    "bert": "matmul elementwise attention matmul",
    "gpt_causal": "matmul attention",
    "swin": "matmul attention",
    "rt_detr": "elementwise matmul matmul attention",
    "heads_in_the_batch": "matmul attention",
    "scaled_dot_product_causal": "attention",
    "tiled_heads": "attention",
    "row_of_minus_infinity": "attention",
}


def test_it_takes_the_fewest_steps(exporter, tmp_path):
    batch = exporter.export([CASES[name] for name in STEPS], "json")
    assert checked_on_gpu(batch, tmp_path) == " ".join(STEPS.values()).split()


@pytest.mark.long
@pytest.mark.parametrize("format", FORMATS)
def test_every_case_matches_paddle(exporter, tmp_path, format):
    cases = [case for case in CASES.values() if format in case.formats]
    steps = checked_on_gpu(exporter.export(cases, format), tmp_path)
    assert steps.count("attention") == sum(not case.name.startswith("near_") for case in cases)


def test_merged_weights_can_be_retrained(exporter, paddles, tmp_path):
    batch = exporter.export([CASES["first_ernie"]], "json")
    program = batch.copy_program(tmp_path / "program")

    def compiled(name):
        (tmp_path / name).mkdir()
        return tool.compile_library(program, tmp_path / name, "cuda", ["--weights", "external"])

    first = compiled("first")
    retrain(program.with_suffix(".pdiparams"), lambda tensor: 1)
    assert compiled("ones").read_bytes() == first.read_bytes()

    batch.copy_program(program.parent)
    retrain(program.with_suffix(".pdiparams"), perturbed)
    (x,) = batch.runs()[0]
    ((expected,),) = paddles["json"].call(reference_outputs, program, [[x]])
    emulated_gpu.activate()
    with c_api.Context(first, 1) as context:
        context.call("load_weights", bytes(compiled("second").with_suffix(".weights")))
        assert_agree(context.run_on([x]), [expected])


def test_it_is_recognized_in_a_branch(tmp_path):
    """The mask and the weights come from outside, and the other branch uses one weight too."""
    random = seeded("branch")
    x, mask = (random.standard_normal(shape, np.float32) for shape in ((2, 20, 2), (20, 20)))
    a, b = np.array([[[1, -2], [0.5, 3]], [[2, 0], [-1, 0.25]]], np.float32)
    constants = [
        f"%{name} = prim.constant() {{learned = true, "
        f"value = dense<float32[2, 2]>{matrix.ravel().tolist()}}}"
        for name, matrix in (("a", a), ("b", b))
    ]
    text = text_program(
        *constants,
        "%y = pd_op.if(%flag) region block() {",
        "  %k = pd_op.matmul(%x, %a)",
        "  %v = pd_op.matmul(%x, %b)",
        "  %products = pd_op.matmul(%x, %k) {transpose_y = true}",
        "  %scores = pd_op.add(%products, %mask)",
        "  %weights = pd_op.softmax(%scores)",
        "  %mixed = pd_op.matmul(%weights, %v)",
        "  cf.yield(%mixed)",
        "} region block() {",
        "  %other = pd_op.matmul(%x, %a)",
        "  cf.yield(%other)",
        "}",
        inputs="%x: float32[N, T, 2], %mask: float32[T, T], %flag: bool[]",
        outputs="%y",
    )
    library = tool.compile_library(text_file(tmp_path / "m.pir", text), tmp_path, "cuda")
    (y,), (other,) = run_guarded(library, [[x, mask, np.array(flag)] for flag in (True, False)])
    expected = attention(*(t[:, None] for t in (x, x @ a, x @ b)), 1, mask, causal=False)[:, 0]
    assert_agree([y, other], [expected.astype(np.float32), x @ a])
    listing = (tmp_path / "cuda/cuda.launches").read_text()
    assert (listing.count(": attention,"), listing.count(": matmul,")) == (1, 2)
