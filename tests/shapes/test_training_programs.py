"""Programs that pirc cannot compile still translate, dump, and say all that they lack."""

import collections
import re

import pytest
from paddle.base.proto.framework_pb2 import ProgramDesc

from harness import tool
from harness.environment import PIRC
from harness.toolchain import attempt, refusal, run, text_file

PROGRAMS = [
    "ctr-dnn-train/main_program",
    "resnet50-train/trainer_0_main_program.desc",
    "resnet50-train-startup/trainer_0_startup_program.desc",
]


def op_counts(program):
    blocks = ProgramDesc.FromString(program.read_bytes()).blocks
    return collections.Counter(op.type for block in blocks for op in block.ops)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_training_program_is_read_and_refused_with_a_full_list(models, tmp_path, name):
    program = models / name
    known = {legacy for op in tool.supported_ops() for legacy in op["legacy_names"]}
    lacking = {op: count for op, count in op_counts(program).items() if op not in known}
    assert lacking

    message = refusal(PIRC, "compile", program, "-o", tmp_path / "model.o")
    listed = re.findall(r"^  (\w+): (\d+) uses?, first at [^:\n]*$", message, re.MULTILINE)
    assert {op: int(count) for op, count in listed} == lacking

    dump = attempt(PIRC, "shapes", program)
    assert dump.returncode == 0
    assert all(f"no shape rule for {op}: " in dump.stderr for op in lacking)

    text = run(PIRC, "translate", program)
    assert run(PIRC, "opt", text_file(tmp_path / "model.pir", text)) == text


def test_a_model_on_sequences_is_refused_for_that_reason(models, tmp_path):
    message = refusal(PIRC, "compile", models / "rumor-lstm", "-o", tmp_path / "model.o")
    assert "lstm: 1 use, first at op 4: LoD sequences are not supported" in message
