"""Programs that pirc cannot compile still translate, dump, and say all that they lack."""

import collections
import re

import pytest

from harness import tool
from harness.environment import PIRC
from toolchain import attempt, refusal, run, text_file

PROGRAMS = [
    "ctr-dnn-train/main_program",
    "resnet50-train/trainer_0_main_program.desc",
    "resnet50-train-startup/trainer_0_startup_program.desc",
]


def fields(message, wanted):
    """The length-delimited protobuf fields with one number, read without pirc or a schema."""
    position = 0

    def varint():
        nonlocal position
        digits = re.compile(rb"[\x80-\xff]*[\x00-\x7f]").match(message, position).group()
        position += len(digits)
        return sum((digit & 0x7F) << 7 * i for i, digit in enumerate(digits))

    while position < len(message):
        number, wire_type = divmod(varint(), 8)
        length = varint()
        if wire_type == 2:
            if number == wanted:
                yield message[position : position + length]
            position += length


def op_counts(program):
    ops = (op for block in fields(program.read_bytes(), 1) for op in fields(block, 4))
    return collections.Counter(next(fields(op, 3)).decode() for op in ops)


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
