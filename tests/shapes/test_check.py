"""pirc shapes --check: what passes, what fails, and how a difference reads."""

import itertools
import json
import random

import pytest

from harness.digits import DIGITS
from harness.environment import PIRC
from harness.toolchain import attempt, refusal, run, text_file
from pyramid import AWKWARD_NAME, PYRAMID, edited, renaming

EXTRA_OP = (r"%active = pd_op.relu\(%sum\)", r"%more = pd_op.exp(%sum) %active = pd_op.relu(%more)")


@pytest.fixture(params=["text", "json"])
def store(request, tmp_path):
    def write(model, *flags):
        dump = run(PIRC, "shapes", model, "--format", request.param, *flags)
        return text_file(tmp_path / "stored", dump)

    return write


def passes(model, stored, *flags):
    return "matches" in run(PIRC, "shapes", model, "--check", stored, *flags)


def difference(model, stored, *flags):
    result = attempt(PIRC, "shapes", model, "--check", stored, *flags)
    assert (result.returncode, result.stderr) == (1, "")
    return result.stdout


@pytest.mark.parametrize(
    "changes",
    [
        [],
        [("%half", "%tmp_7"), ("%skip", "%half"), ('"y"', '"fetch_name_0"'), ("filter", "w_9")],
        [("N, 8, H, W", "S2, 8, S1, S0")],
        [("N, 8, H, W", "N, 8, W, H"), ("program", "symbol H input symbol W input program")],
        [(r"(  %up = .*\n)(  %skip = .*\n)", r"\2\1")],
    ],
    ids=["same", "value names", "symbol names", "swapped symbols", "op order"],
)
def test_a_new_export_of_the_same_model_passes(store, tmp_path, changes):
    assert passes(edited(tmp_path, *changes), store(PYRAMID))


def test_a_changed_size_is_shown_in_the_current_names(store, tmp_path):
    stored = store(edited(tmp_path, ("N, 8, H, W", "A, 8, B, C")))
    report = difference(edited(tmp_path, ("N, 8", "1, 8")), stored)
    assert "- float32 shape[A, 8, H, W], data[NULL]" in report


def test_an_added_op_is_the_only_difference(store, tmp_path):
    report = difference(edited(tmp_path, EXTRA_OP), store(PYRAMID))
    assert "value more = pd_op.exp at line 10 is new" in report
    assert report.endswith("\n1 difference\n")
    report = difference(PYRAMID, store(edited(tmp_path, EXTRA_OP)))
    assert "value more = pd_op.exp is gone" in report
    assert report.endswith("\n1 difference\n")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ((r"%x\b", "%image"), "the name of input 0\n  - x\n  + image"),
        (("float32", "float64"), "input 0 (x)\n  - float32 shape[N, 8, H, W], data[NULL]\n  + f"),
        (("1.3", "1.7"), "* 1.3)\n  + trunc(float64("),
        (("program", "require (N <= 64) program"), "is new\n  + N <= 64"),
        ((r'\(%zoomed\) \{names = \["y"', '(%zoomed, %sum) {names = ["y", "z"'), "1 (z) is new"),
    ],
    ids=["input name", "element type", "scale", "rule", "output"],
)
@pytest.mark.parametrize("flags", [[], ["--interface-only"]])
def test_a_changed_interface_fails(store, tmp_path, change, expected, flags):
    assert expected in difference(edited(tmp_path, change), store(PYRAMID), *flags)


def test_a_lost_rule_fails(store):
    report = difference(PYRAMID, store(PYRAMID, "--assume", "N <= 64"), "--interface-only")
    assert "a rule is gone\n  - N <= 64" in report


def test_rewiring_fails_though_every_shape_stays(store, tmp_path):
    def gated_by(operand):
        gate = rf"%a = pd_op.relu(%sum) %active = pd_op.multiply(%a, {operand})"
        return edited(tmp_path, (r"%active = pd_op.relu\(%sum\)", gate))

    stored = store(gated_by("%sum"))
    assert "- reads sum\n  + reads a" in difference(gated_by("%a"), stored)


def test_the_interface_alone_survives_a_new_backbone(store, tmp_path):
    model = edited(tmp_path, EXTRA_OP, ("tanh", "sigmoid"))
    assert passes(model, store(PYRAMID), "--interface-only")
    interface = store(PYRAMID, "--interface-only")
    assert "quarter" not in interface.read_text()
    assert passes(model, interface, "--interface-only")
    assert "holds no values" in refusal(PIRC, "shapes", model, "--check", interface)


def test_awkward_names_read_back(store, tmp_path):
    model = edited(tmp_path, renaming("x", AWKWARD_NAME), renaming("sum", "#"))
    assert passes(model, store(model))


def test_a_dump_saved_on_windows_passes_or_says_why(store):
    stored = store(PYRAMID)
    text = stored.read_text()
    stored.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert passes(PYRAMID, stored)
    stored.write_text(text, encoding="utf-16")
    assert "UTF-16" in refusal(PIRC, "shapes", PYRAMID, "--check", stored)


def test_a_damaged_dump_never_passes(store):
    stored = store(PYRAMID)
    text = stored.read_text()
    for length in range(0, text.rindex("data"), 61):
        stored.write_text(text[:length])
        refusal(PIRC, "shapes", PYRAMID, "--check", stored)
    stored.write_text(text.replace(" 1", " 99", 1))
    assert "version 99" in refusal(PIRC, "shapes", PYRAMID, "--check", stored)
    assert "not a text or JSON dump" in refusal(PIRC, "shapes", PYRAMID, "--check", PYRAMID)


def test_every_real_model_has_a_repeatable_dump_that_it_matches(models, tmp_path):
    folders = sorted(path for path in models.glob("*/") if path.name != "ocr-images")
    assert len(folders) > 20
    for folder, form in zip(folders, itertools.cycle(["text", "json"])):
        files = list(folder.iterdir())
        model = files[0] if len(files) == 1 else folder
        first, second = (run(PIRC, "shapes", model, "--format", form) for _ in range(2))
        assert first == second, folder.name
        assert passes(model, text_file(tmp_path / "stored", first)), folder.name


def test_a_real_model_passes_with_its_values_renumbered(models, store, tmp_path):
    original = models / "ppocr-v5-mobile-rec/inference.json"
    numbers = [0, *random.Random(0).sample(range(1, 10_000), 9_999)]

    def renumber(node):
        return {**node, "%": numbers[node["%"]]} if "%" in node else node

    program = json.loads(original.read_text(), object_hook=renumber)
    assert passes(text_file(tmp_path / "inference.json", json.dumps(program)), store(original))


def test_the_two_formats_of_one_model_have_one_interface(store):
    assert passes(DIGITS / "json", store(DIGITS / "legacy"), "--interface-only")
