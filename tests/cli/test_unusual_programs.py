"""Programs and callers that are legal, but that no exporter or usual caller gives."""

import ctypes
import json
import shutil

import numpy as np
import pytest

from harness import c_api, tool
from harness.digits import DIGITS
from harness.environment import PIRC
from harness.ir_text import text_program
from harness.saved_program import main_ops
from harness.toolchain import refusal, text_file
from harness.weight_files import record_of

RESIZE = """pir 1
program(%x: float32[1, 1, H, W]) {
  %y = pd_op.nearest_interp(%x) {scale = [0.7, 0.7]}
  builtin.output(%y) {names = ["y"]}
}"""


def test_a_derived_size_does_not_follow_the_callers_rounding_mode(tmp_path):
    library = tool.compile_library(text_file(tmp_path / "m.pir", RESIZE), tmp_path)
    image = np.ones((1, 1, 10, 10), np.float32)
    side = int(10 * 0.7)
    fesetround, downward = ctypes.CDLL("libm.so.6").fesetround, 0x400
    with c_api.Context(library, 1) as context:
        assert fesetround(downward) == 0
        try:
            (result,) = context.run_on([image])
        finally:
            fesetround(0)
    assert result.shape == (1, 1, side, side) == (1, 1, 7, 7)


WEIGHT_IN_BRANCH = """pir 1
program(%flag: bool[], %x: float32[3]) {
  %y = pd_op.if(%flag) region block() {
    %w = builtin.parameter() {name = "w"} : float32[3]
    cf.yield(%w)
  } region block() {
    cf.yield(%x)
  }
  builtin.output(%y) {names = ["y"]}
}"""


def test_a_weight_may_stand_inside_a_branch(tmp_path):
    weight = np.array([1, 2, 3], np.float32)
    (tmp_path / "m.pdiparams").write_bytes(record_of(weight))
    library = tool.compile_library(text_file(tmp_path / "m.pir", WEIGHT_IN_BRANCH), tmp_path)
    with c_api.Context(library, 1) as context:
        (result,) = context.run_on([np.array(True), np.zeros(3, np.float32)])
    assert result.tolist() == weight.tolist()


def test_one_branch_may_not_read_the_other(tmp_path):
    file = shutil.copy(DIGITS / "json/inference.json", tmp_path / "inference.json")
    saved = json.loads(file.read_text())
    ops = main_ops(saved)
    (image,) = next(op for op in ops if op["#"] == "1.data")["O"]

    def branch(source, result):
        relu = {"#": "1.relu", "A": [], "I": [{"%": source}], "O": [image | {"%": result}]}
        end = {"#": "2.yield", "A": [], "I": [], "O": []}
        return {"blocks": [{"args": [], "ops": [relu, end]}]}

    regions = [branch(image["%"], 9001), branch(9001, 9002)]
    ops.append({"#": "1.if", "A": [], "I": [{"%": image["%"]}], "O": [], "regions": regions})
    file.write_text(json.dumps(saved))
    assert "relu): operand 0 is used before it is defined, or outside its block" in refusal(
        PIRC, "shapes", file
    )


@pytest.mark.parametrize(
    "op, inputs, owner",
    [
        ("pd_op.flip(%x) {axis = [0]}", "%x: complex64[4]", 'input "x"'),
        ("pd_op.exp(%x)", "%x: float32[4], %unused: complex64[4]", 'input "unused"'),
        ('builtin.parameter() {name = "w"} : complex64[4]', "", "a result of line 2"),
    ],
)
def test_complex_numbers_are_refused_even_where_they_are_only_moved(tmp_path, op, inputs, owner):
    model = text_file(tmp_path / "m.pir", text_program(f"%y = {op}", inputs=inputs, outputs="%y"))
    message = refusal(PIRC, "compile", model, "-o", tmp_path / "m.o")
    assert owner in message
    assert "is complex64, which is not supported" in message
