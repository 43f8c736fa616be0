"""`--state OUTPUT=INPUT`. test_caches.py compares whole decoders with Paddle."""

import numpy as np
import pytest

from harness import c_api
from harness.case import seeded
from harness.environment import PIRC
from harness.failures import failure
from harness.ir_text import text_program
from harness.toolchain import refusal, run, text_file

# y is the sum of the cache's rows at %i, y1 the next cache, and y2 the next total.
STEP = text_program(
    "%longer = prim.concat(%past, %x) {axis = 1}",
    "%sum = pd_op.sum(%x) {axis = [1]}",
    "%more = pd_op.add(%total, %sum)",
    "%picked = pd_op.index_select(%longer, %i) {axis = 1}",
    inputs="%past: float32[A, P, 3], %x: float32[N, T, 3], %total: float32[B, 3], %i: int64[1]",
    outputs="%picked, %longer, %more",
)
PAIRS = ("--state", "y1=past", "--state", "y2=total")


def rows(batch, count, start=0):
    return np.arange(start, start + batch * count * 3, dtype=np.float32).reshape(batch, count, 3)


def at(index):
    return np.array([index])


def test_state_starts_empty_or_as_zeros_in_the_batch_of_the_inputs(library_for):
    with c_api.Context(library_for(STEP, *PAIRS), 1) as context:
        for batch in (2, 5):
            assert [context.get_state(i).shape for i in (0, 1)] == [(0, 0, 3), (0, 3)]
            first, second = rows(batch, 4), rows(batch, 1, 100)
            (picked,) = context.run_on([first, at(3)])
            assert picked.tolist() == first[:, 3:].tolist()
            assert context.run_on([second, at(4)])[0].tolist() == second.tolist()
            both = np.concatenate([first, second], 1)
            assert context.get_state(0).tolist() == both.tolist()
            assert context.get_state(1).tolist() == both.sum(1).tolist()
            context.call("reset_state")


def test_what_was_read_can_be_set_again_at_any_time(library_for):
    with c_api.Context(library_for(STEP, *PAIRS), 1) as context:
        saved = [[context.get_state(i) for i in (0, 1)]]
        context.run_on([rows(2, 4), at(0)])
        saved.append([context.get_state(i) for i in (0, 1)])
        for values, batch in zip(saved, (3, 2), strict=True):
            for index, value in enumerate(values):
                context.set_state(index, value)
            length = values[0].shape[1]
            assert context.run_on([rows(batch, 1), at(length)])[0].shape == (batch, 1, 3)
            assert context.get_state(0).shape == (batch, length + 1, 3)
        assert context.get_state(0)[:, :4].tolist() == rows(2, 4).tolist()


def test_another_batch_is_refused_in_the_states_name(library_for):
    with c_api.Context(library_for(STEP, *PAIRS), 1) as context:
        context.run_on([rows(2, 1), at(0)])
        with failure(c_api.INVALID_INPUT, r'dimension 0 \(A\) of state "past" is 2'):
            context.run_on([rows(3, 1), at(0)])
        assert context.get_state(0).tolist() == rows(2, 1).tolist()


def test_a_first_run_that_fails_leaves_the_batch_open(library_for):
    with c_api.Context(library_for(STEP, *PAIRS), 1) as context:
        with failure(c_api.INVALID_INPUT, "index_select"):
            context.run_on([rows(2, 1), at(1)])
        context.run_on([rows(3, 1), at(0)])
        assert context.get_state(1).tolist() == rows(3, 1)[:, 0].tolist()


def test_rules_hold_for_the_sizes_of_state(library_for):
    with c_api.Context(library_for(STEP, *PAIRS, "--assume", "P + T <= 5"), 1) as context:
        context.run_on([rows(1, 4), at(0)])
        with failure(c_api.INVALID_INPUT, r'\(P\) of state "past" is 4.*--assume'):
            context.run_on([rows(1, 2), at(0)])
        context.run_on([rows(1, 1), at(0)])


def test_a_mask_as_long_as_the_cache_does_not_make_the_first_one_longer(library_for):
    text = text_program(
        "%longer = prim.concat(%past, %x) {axis = 0}",
        "%y = pd_op.dot(%longer, %mask)",
        inputs="%mask: float32[M], %x: float32[T], %past: float32[P]",
        outputs="%y, %longer",
    )
    with c_api.Context(library_for(text, "--state", "y1=past"), 1) as context:
        with failure(c_api.INVALID_INPUT, 'state "past" is 0'):
            context.run_on([np.ones(3, np.float32), np.float32([2])])
        assert context.run_on([np.ones(1, np.float32), np.float32([2])])[0] == 2
        assert context.run_on([np.float32([1, 10]), np.float32([3])])[0] == 32


def test_the_first_size_may_be_a_multiple_of_an_inputs(library_for):
    text = text_program(
        "%beams = pd_op.tile(%x) {repeat_times = [3, 1]}",
        "%longer = prim.concat(%past, %beams) {axis = 1}",
        "%y = pd_op.sum(%longer)",
        inputs="%x: float32[N, 1], %past: float32[B, P]",
        outputs="%y, %longer",
    )
    with c_api.Context(library_for(text, "--state", "y1=past"), 1) as context:
        assert [context.run_on([np.float32([[1], [2]])])[0] for _ in range(2)] == [9, 18]
        assert context.get_state(0).shape == (6, 2)


LAYERS = """pir 1 program(%x: float32[T], %past.b: float32[Q], %past.a: float32[P]) {
  %a = prim.concat(%past.a, %x) {axis = 0}
  %b = prim.concat(%past.b, %x) {axis = 0}
  %y = pd_op.add(%a, %b)
  %twice = pd_op.add(%x, %x)
  builtin.output(%y, %a, %b) {names = ["y", "present.a", "present.b"]}
}"""


def test_a_pattern_names_many_pairs_whose_lengths_are_one_size(tmp_path):
    program = text_file(tmp_path / "m.pir", LAYERS)
    flags = ["--state", "present.*=past.*"]
    report = run(PIRC, "compile", program, "-o", tmp_path / "m.o", "--cpu", "native", *flags)
    lines = [line.split(None, 1) for line in report.splitlines()]
    assert [text for label, text in lines if label in ("input", "output", "state")] == [
        "x: float32[T]",
        "y: float32[Q + T]",
        "past.b: float32[Q]",
        "past.a: float32[P]",
    ]
    assert "present" not in run(PIRC, "shapes", program, "--interface-only", *flags)


def test_chosen_outputs_need_not_list_the_pairs(library_for):
    flags = ["--outputs", "twice", "--state", "present.a=past.a", "--shape", "past.b=[0]"]
    with c_api.Context(library_for(LAYERS, *flags), 1) as context:
        (twice,) = context.run_on([np.float32([1, 2]), np.float32([])])
        assert (twice.tolist(), context.get_state(0).tolist()) == ([2, 4], [1, 2])


@pytest.mark.parametrize("command", [["translate"], ["opt", "--passes", "decompose"]])
def test_the_pairs_survive_the_text_form(library_for, tmp_path, command):
    text = run(PIRC, command[0], text_file(tmp_path / "step.pir", STEP), *command[1:], *PAIRS)
    with c_api.Context(library_for(text), 1) as context:
        context.run_on([rows(2, 2), at(0)])
        assert context.run_on([rows(2, 1), at(1)])[0].tolist() == rows(2, 2)[:, 1:].tolist()


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["y1"], 2, "expected OUTPUT=INPUT"),
        (["y*=past"], 2, "one * on each side"),
        (["y9=past"], 1, 'names the output "y9", but the program\'s outputs are: y, y1, y2'),
        (["z*=past*"], 1, 'names the output "z*"'),
        (
            ["y1=post"],
            1,
            'names the input "post", but the program\'s inputs are: past, x, total, i',
        ),
        (["y*=past*"], 1, 'names the input "past1"'),
        (["y1=past", "--state", "y=past"], 2, 'the input "past" has an output already'),
        (["y2=past"], 1, 'does not fit the input "past", float32[A, P, 3]'),
        (["y=i"], 1, 'does not fit the input "i", int64[1]'),
        (["y1=past", "--shape", "past=[A,4,3]"], 1, "if axis 1 grows, it must be dynamic"),
    ],
)
def test_pairs_that_cannot_be_are_refused(tmp_path, flags, status, message):
    program = text_file(tmp_path / "m.pir", STEP)
    command = [PIRC, "compile", program, "-o", tmp_path / "m.o", "--state", *flags]
    assert message in refusal(*command, status=status)


def test_a_program_that_quantize_wrote_takes_pairs(library_for, tmp_path):
    weights = seeded("weights").standard_normal((64, 64), np.float32)
    literal = f'dense<float32[64, 64]>"{weights.tobytes().hex()}"'
    text = text_program(
        f"%w = prim.constant() {{learned = true, value = {literal}}}",
        "%key = pd_op.matmul(%x, %w)",
        "%keys = prim.concat(%past, %key) {axis = 1}",
        "%y = pd_op.abs(%keys)",
        inputs="%x: float32[N, T, 64], %past: float32[B, P, 64]",
        outputs="%y, %keys",
    )
    narrow = tmp_path / "int8.pir"
    run(
        PIRC,
        "quantize",
        text_file(tmp_path / "m.pir", text),
        "--weights-only",
        "int8",
        "-o",
        narrow,
    )
    x = seeded("x").standard_normal((2, 3, 64), np.float32)
    with c_api.Context(library_for(narrow, "--state", "y1=past"), 1) as context:
        context.run_on([x[:, :2].copy()])
        (y,) = context.run_on([x[:, 2:].copy()])
    assert 0 < np.linalg.norm(y - abs(x @ weights)) / np.linalg.norm(y) < 0.01
