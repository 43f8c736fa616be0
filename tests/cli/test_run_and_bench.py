"""`pirc run` and `pirc bench`, on a model and on a library."""

import csv
import json
import os
import shutil

import numpy as np
import pytest

from harness import tool
from harness.compare import difference
from harness.digits import DIGITS, digit_images
from harness.environment import PIRC
from harness.ir_text import text_program
from harness.saved_program import reference_outputs
from harness.toolchain import (
    INCLUDE,
    PROGRAMS,
    attempt,
    compile_model,
    complaint,
    contents_of,
    refusal,
    run,
    text_file,
)


def run_command(model, folder, images, *flags):
    np.save(folder / "in.npy", images)
    files = ["--input", f"image={folder / 'in.npy'}", "--output-dir", folder / "out"]
    return [PIRC, "run", model, *files, *flags]


@pytest.mark.parametrize("kind", ["model", "library", "external"])
def test_run_gives_paddles_answers(built, digits_answers, tmp_path, kind):
    model = built / "libsubject.so" if kind == "library" else DIGITS / "legacy"
    if kind == "external":
        model = compile_model(model, tmp_path / "a.so", "--cpu", "native", "--weights", "external")
    images, expected = digits_answers
    run(*run_command(model, tmp_path, images, "--threads", 2))
    assert difference(np.load(tmp_path / "out/0.npy"), expected) is None


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (np.zeros((1, 1, 8, 8), int), 'input "image" has type int64, but the model takes float32'),
        (np.zeros((8, 8), "f"), "has rank 2, shape [8, 8], but the model takes rank 4"),
        (np.zeros((1, 3, 8, 8), "f"), 'dimension 1 of input "image" is 3, but must be 1'),
    ],
    ids=["type", "rank", "size"],
)
def test_a_wrong_input_is_named_and_earlier_results_stay(built, tmp_path, images, cause):
    run(*run_command(built / "libsubject.so", tmp_path, digit_images(1)))
    before = contents_of(tmp_path / "out")
    assert cause in refusal(*run_command(built / "libsubject.so", tmp_path, images))
    assert contents_of(tmp_path / "out") == before


def test_a_broken_rule_is_put_in_terms_of_the_input(tmp_path):
    command = run_command(DIGITS / "json", tmp_path, digit_images(6), "--assume", "N % 4 == 0")
    assert refusal(*command).endswith(
        'dimension 0 (N) of input "image" is 6, but --assume needs N % 4 == 0; '
        "the nearest sizes that would do: N = 4 or 8\n"
    )


@pytest.mark.parametrize(("format", "file"), [("json", "json"), ("legacy", "pdmodel")])
def test_dumped_values_are_paddles(paddles, tmp_path, format, file):
    program, images = DIGITS / format / f"inference.{file}", digit_images(3)
    run(*run_command(program, tmp_path, images, "--dump-values", tmp_path / "values"))
    with open(tmp_path / "values/values.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert [row["op"] for row in rows].count("conv2d") == 2
    rows = [row for row in rows if row["type"].startswith("float32[3,")]
    assert len(rows) >= 12
    names = [row["value"] for row in rows]
    (expected,) = paddles[format].call(reference_outputs, program, [[images]], names)
    for row, reference in zip(rows, expected, strict=True):
        assert difference(np.load(tmp_path / "values" / row["file"]), reference) is None


def test_inputs_are_matched_by_name(built, tmp_path):
    np.save(tmp_path / "in.npy", digit_images(1))
    command = [PIRC, "run", built / "libsubject.so", "--output-dir", "out"]
    assert '"image" is missing' in refusal(*command, cwd=tmp_path)
    assert 'no input "x"; it has "image"' in refusal(*command, "--input", "x=in.npy", cwd=tmp_path)
    assert "NAME=FILE.npy" in refusal(*command, "--input", "in.npy", status=2, cwd=tmp_path)
    assert "twice" in refusal(*command, *["--input", "image=in.npy"] * 2, status=2, cwd=tmp_path)
    assert not (tmp_path / "out").exists()


def test_what_cannot_be_loaded_is_refused(built, tmp_path):
    def refused(model, *flags, **options):
        return refusal(*run_command(model, tmp_path, digit_images(1), *flags), **options)

    cut = shutil.copy(built / "libsubject.so", tmp_path)
    os.truncate(cut, 5000)
    assert "the library is truncated" in refused(cut)
    assert "not a shared library" in refused(built / "subject.o")
    assert "compiled already" in refused(built / "libsubject.so", "--cpu", "native", status=2)
    assert "compiled already" in refused(built / "libsubject.so", "--precision=bf16", status=2)


def test_bench_reports_whole_calls_and_kernels(built):
    flags = ["--input", "image=[7,1,8,8]", "--threads", 1, "--seconds", 0, "--profile"]
    result = json.loads(run(PIRC, "bench", built / "libsubject.so", *flags, "--json"))
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["p90_ms"]
    assert (result["inputs"], result["threads"]) == ({"image": [7, 1, 8, 8]}, 1)
    second_convolution = 2 * 7 * 4 * 4 * 24 * 12 * 3 * 3
    assert second_convolution in [kernel["flops"] for kernel in result["kernels"]]
    assert "conv2d" in run(PIRC, "bench", built / "libsubject.so", *flags)


def test_bench_gives_a_roofline_and_a_trace(built, tmp_path):
    flags = ["--seconds", 0, "--profile", "--json", "--trace", tmp_path / "trace.json"]
    result = json.loads(run(PIRC, "bench", built / "libsubject.so", *flags))
    assert len(result["kernels"]) >= 3
    for kernel in result["kernels"]:
        assert kernel["roofline_ms"] >= 0.999e-6 * kernel["flops"] / result["peak_gflop_per_s"] > 0

    call, *launches = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(each["name"], each["args"]["ops"]) for each in launches] == [
        (kernel["kind"], kernel["ops"]) for kernel in result["kernels"]
    ]
    edges = [edge for each in launches for edge in (each["ts"], each["ts"] + each["dur"])]
    assert edges == sorted(edges) and edges[0] >= 0 and edges[-1] <= call["dur"]


@pytest.mark.parametrize(("format", "file"), [("json", "json"), ("legacy", "pdmodel")])
@pytest.mark.parametrize("op", ["softmax", "conv2d"])
def test_append_argmax(paddles, tmp_path, format, file, op):
    program, images = DIGITS / format / f"inference.{file}", digit_images(3)
    dump = json.loads(run(PIRC, "shapes", program, "--format", "json"))
    name = dump["outputs"][0]["name"]
    reference = None
    if op != "softmax":
        name = next(value["name"] for value in dump["values"] if value["op"] == op)
        reference = [name]
    flags = ["--outputs", name, "--append-argmax", name, "--dump-ir", tmp_path / "ir"]
    said = run(*run_command(program, tmp_path, images, *flags))
    assert f'"{name}.index" int64' in said and f'"{name}.value" float32' in said

    ((whole,),) = paddles[format].call(reference_outputs, program, [[images]], reference)
    for output, expected in (("0.npy", whole.argmax(-1)), ("1.npy", whole.max(-1))):
        assert difference(np.load(tmp_path / "out" / output), expected) is None
    lowered = max((tmp_path / "ir").glob("*.pir")).read_text()
    assert lowered.count("prim.exp") == (op == "softmax")


def test_outputs_may_be_values_whose_types_the_text_leaves_out(tmp_path):
    program = tmp_path / "model.pir"
    program.write_text("""pir 1 program(%image: float32[N, 1, 8, 8]) {
      %negated = pd_op.scale(%image) {scale = -1.0}
      %list = builtin.combine(%negated)
      builtin.output(%image) {names = ["y"]}
    }""")
    run(*run_command(program, tmp_path, digit_images(2), "--outputs", "negated"))
    np.testing.assert_array_equal(np.load(tmp_path / "out/0.npy"), -digit_images(2))
    command = run_command(program, tmp_path, digit_images(2), "--outputs", "list")
    assert "list cannot be an output, since it is not a tensor" in refusal(*command)


def test_append_argmax_names_an_output(tmp_path):
    command = run_command(DIGITS / "json", tmp_path, digit_images(1), "--append-argmax", "y")
    assert 'there is no output "y"; there is "fetch_name_0"' in refusal(*command)


def test_bench_makes_up_inputs_and_uses_the_cpus_that_it_may():
    one_cpu = {min(os.sched_getaffinity(0))}
    command = [PIRC, "bench", DIGITS / "json", "--seconds", 0, "--json"]
    result = json.loads(run(*command, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu)))
    assert (result["inputs"], result["threads"]) == ({"image": [1, 1, 8, 8]}, 1)


def test_dumped_values_come_from_the_run_that_gives_the_outputs(tmp_path):
    """The C function reports each call."""
    library = 'pir 1 op report(%x: float32[N, M], limit: int, label: str) calls "report"'
    ops = ["%t = pd_op.tanh(%x)", 'custom_op.report(%t) {limit = 9, label = "rows"}']
    text_file(tmp_path / "ops.pir", library)
    text_file(tmp_path / "m.pir", text_program(*ops, outputs="%t"))
    np.save(tmp_path / "x.npy", x := np.eye(3, 4, dtype=np.float32))
    run("cc", "-c", "-fPIC", "-I", INCLUDE, PROGRAMS / "callees.c", cwd=tmp_path)
    flags = ["--op-library", "ops.pir", "--link", "callees.o", "--input", "x=x.npy"]
    flags += ["--append-argmax", "y", "--output-dir", "out", "--dump-values", "out"]
    assert complaint(attempt(PIRC, "run", "m.pir", *flags, cwd=tmp_path), 0) == "rows 3\n"
    assert contents_of(tmp_path / "out").keys() == {"0.npy", "1.npy", "0000-t.npy", "values.tsv"}
    assert np.load(tmp_path / "out/0.npy").tolist() == [0, 1, 2]
    assert difference(np.load(tmp_path / "out/0000-t.npy"), np.tanh(x)) is None


def test_bench_times_ir_text_at_the_shape_that_the_flag_fixes(tmp_path):
    text = text_program("%y = pd_op.abs(%x)", inputs="%x: float32[B, N]", outputs="%y")
    program = text_file(tmp_path / "m.pir", text)
    assert "[3, 256]" in tool.pirc("bench", program, "--shape", "x=[3,256]", "--seconds", "0")
