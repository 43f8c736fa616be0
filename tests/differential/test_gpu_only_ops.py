"""Ops that only a GPU build of Paddle has, against Paddle's answer by other ops."""

import json

import pytest

from cases import gpu_only
from harness import tool
from harness.guarded_run import run_guarded
from harness.saved_program import main_ops

ATTRIBUTE_KINDS = {bool: "0.a_bool", float: "0.a_f32"}


def replace_by_one_op(path, name, operands, attributes):
    stored = json.loads(path.read_text())
    ops = main_ops(stored)
    inputs = [op for op in ops if op["#"] == "1.data"]
    *_, last, fetch = ops
    fused = {
        "#": f"1.{name}",
        "I": [{"%": 0 if i is None else inputs[i]["O"][0]["%"]} for i in operands],
        "O": last["O"][:1],
        "A": [
            {"N": key, "AT": {"#": ATTRIBUTE_KINDS[type(value)], "D": value}}
            for key, value in attributes.items()
        ],
    }
    ops[:] = [*inputs, fused, fetch]
    path.write_text(json.dumps(stored))


@pytest.mark.parametrize("name", gpu_only.FUSED_FORMS)
def test_fused_op_matches_its_definition(exporter, tmp_path, name):
    case = gpu_only.cases.by_name[name]
    batch = exporter.export([case], "json")
    program = batch.copy_program(tmp_path)
    replace_by_one_op(program, *gpu_only.FUSED_FORMS[name])
    results = run_guarded(tool.compile_library(program, tmp_path), batch.runs())
    assert batch.differences(results) == []
