"""Ops that only a GPU build of Paddle has, against Paddle's answer by other ops."""

import json

import pytest

from cases import gpu_only
from harness import tool
from harness.compare import difference
from harness.guarded_run import run_guarded

ATTRIBUTE_KINDS = {bool: "0.a_bool", float: "0.a_f32"}


def replace_by_one_op(path, name, operands, attributes):
    stored = json.loads(path.read_text())
    block = stored["program"]["regions"][0]["blocks"][0]
    inputs = [op for op in block["ops"] if op["#"] == "1.data"]
    *_, last, fetch = block["ops"]
    fused = {
        "#": f"1.{name}",
        "I": [{"%": 0 if i is None else inputs[i]["O"][0]["%"]} for i in operands],
        "O": last["O"][:1],
        "A": [
            {"N": key, "AT": {"#": ATTRIBUTE_KINDS[type(value)], "D": value}}
            for key, value in attributes.items()
        ],
    }
    block["ops"] = [*inputs, fused, fetch]
    path.write_text(json.dumps(stored))


@pytest.mark.parametrize("name", gpu_only.FUSED_FORMS)
def test_fused_op_matches_its_definition(exporter, tmp_path, name):
    case = gpu_only.cases.by_name[name]
    batch = exporter.export([case], "json")
    program = batch.copy_program(tmp_path)
    replace_by_one_op(program, *gpu_only.FUSED_FORMS[name])
    results = run_guarded(tool.compile_library(program, tmp_path), batch.runs())
    for (actual,), (reference,) in zip(results, batch.expected[case], strict=True):
        assert difference(actual, reference, case.tolerance) is None
