"""Tensors that a concat extends stay where they are. NumPy gives the expected values."""

import json
import mmap

import numpy as np
import pytest

from harness import c_api, emulated_gpu, tool
from harness.case import seeded
from harness.compare import assert_agree
from harness.failures import failure
from harness.guarded_memory import GuardedAllocator
from harness.guarded_run import run_guarded
from harness.ir_text import text_program
from harness.toolchain import succeeds_in_a_fork, text_file

STATE = ("--state", "y1=past")
ROW = mmap.PAGESIZE // 4

# y is the row of the longer cache at %i.
PICKING = text_program(
    "%next = prim.concat(%past, %x) {axis = 1}",
    "%y = pd_op.index_select(%next, %i) {axis = 1}",
    inputs=f"%x: float32[2, T, {ROW}], %i: int64[1], %past: float32[2, P, {ROW}]",
    outputs="%y, %next",
)


def noise(*shape, dtype=np.float32):
    return seeded(str(shape)).standard_normal(shape).astype(dtype)


def at(index):
    return np.array([index])


def report_of(tmp_path, text, *flags):
    program = text_file(tmp_path / "report.pir", text)
    return tool.pirc("compile", program, "-o", tmp_path / "report.o", "--cpu", "native", *flags)


def step_with_old_rows_forbidden(library, length):
    allocator = GuardedAllocator("start")
    with c_api.Context(library, 1, allocator.callbacks) as context:
        context.run_on([noise(2, length, ROW), at(0)])
        store = allocator.largest_buffer()
        for start in (0, store.size // 2):
            store.forbid(start, length * mmap.PAGESIZE)
        for i in range(length // 2):
            row = noise(2, 1, ROW) + i
            assert_agree(context.run_on([row, at(length + i)]), [row], 0)


def test_a_step_touches_no_old_row(tmp_path):
    library = tool.compile_library(text_file(tmp_path / "m.pir", PICKING), tmp_path, flags=STATE)
    assert succeeds_in_a_fork(step_with_old_rows_forbidden, library, 40)


@pytest.mark.cuda
def test_a_steps_traffic_on_a_gpu_does_not_grow_with_the_cache(tmp_path):
    program = text_file(tmp_path / "m.pir", PICKING)
    library = tool.compile_library(program, tmp_path, "cuda_planned", STATE)
    emulated_gpu.activate(counting=1)
    kernels = emulated_gpu.kernel_kinds(library.with_suffix(""))

    def sectors_after(length):
        with c_api.Context(library, 1) as context:
            context.run_on([noise(2, length, ROW), at(0)])
            for kernel in kernels:
                emulated_gpu.take_counters(kernel)
            context.run_on([noise(2, 1, ROW), at(0)])
        return sum(emulated_gpu.take_counters(kernel)["sectors"] for kernel in kernels)

    assert sectors_after(1) == sectors_after(30) > 0


def test_a_cache_moves_ever_more_rarely_and_leaves_nothing_behind(tmp_path):
    library = tool.compile_library(text_file(tmp_path / "m.pir", PICKING), tmp_path, flags=STATE)
    allocator, sizes, step = GuardedAllocator("end"), set(), noise(2, 1, ROW)
    with c_api.Context(library, 1, allocator.callbacks) as context:
        for _ in range(400):
            context.run_on([step, at(0)])
            sizes.add(allocator.live_bytes())
    assert len(sizes) <= 8
    assert max(sizes) < 1.7 * 400 * step.nbytes


@pytest.mark.parametrize("added", [1, 40], ids=["within the capacity", "after a move"])
def test_a_failed_run_leaves_the_cache_as_it_was(library_for, added):
    first, last = noise(2, 3, ROW), noise(2, 2, ROW)
    with c_api.Context(library_for(PICKING, *STATE), 1) as context:
        context.run_on([first, at(0)])
        with failure(c_api.INVALID_INPUT, "index_select"):
            context.run_on([noise(2, added, ROW), at(99)])
        assert_agree([context.get_state(0)], [first], 0)
        context.run_on([last, at(0)])
        assert_agree([context.get_state(0)], [np.concatenate([first, last], 1)], 0)


def test_a_cache_that_finds_no_room_stays_as_it_was(library_for):
    first = noise(2, 3, ROW)
    limit = 30 * noise(2, 1, ROW).nbytes
    with c_api.Context(library_for(PICKING, *STATE), 1, workspace_limit=limit) as context:
        context.run_on([first, at(0)])
        with failure(c_api.OUT_OF_MEMORY, "the limit"):
            context.run_on([noise(2, 25, ROW), at(0)])
        assert_agree([context.get_state(0)], [first], 0)


def test_a_cache_can_be_cut_short_and_go_on(library_for):
    first, last = noise(2, 9, ROW), noise(2, 1, ROW)
    with c_api.Context(library_for(PICKING, *STATE), 1) as context:
        context.run_on([first, at(0)])
        for length in (9, 4):
            context.set_state(0, np.ascontiguousarray(first[:, :length]))
            context.run_on([last, at(0)])
            assert_agree([context.get_state(0)], [np.concatenate([first[:, :length], last], 1)], 0)


def half(x):
    return x.astype(np.float16)


def joined(*parts):
    return np.concatenate(parts, 1)


# By name: the ops that make %y and %next, the same in NumPy, and the element type of %past.
BODIES = {
    "the old value is read after the new one is made": (
        """%next = prim.concat(%past, %x) {axis = 1}
        %all = pd_op.sum(%next)
        %y = pd_op.multiply(%past, %all)""",
        lambda past, x: (past * joined(past, x).sum(), joined(past, x)),
    ),
    "another concat extends it too": (
        """%twice = pd_op.add(%x, %x)
        %next = prim.concat(%past, %x) {axis = 1}
        %other = prim.concat(%past, %twice) {axis = 1}
        %y = pd_op.add(%other, %next)""",
        lambda past, x: (joined(2 * past, 3 * x), joined(past, x)),
    ),
    "in several parts, of which one is itself": (
        """%one = prim.concat(%past, %x) {axis = 1}
        %last = pd_op.slice(%one) {axes = [1], starts = [-1], ends = [2147483647]}
        %next = prim.concat(%one, %last, %x) {axis = 1}
        %y = pd_op.abs(%one)""",
        lambda past, x: (abs(joined(past, x)), joined(past, x, joined(past, x)[:, -1:], x)),
    ),
    "a reader changes its own copy": (
        """%next = prim.concat(%past, %x) {axis = 1}
        %negated = pd_op.scale(%x) {scale = -1.0}
        %y = prim.update_slice(%next, %negated) {starts = [0, 0, 0], steps = [1, 1, 1]}""",
        lambda past, x: (joined(-x, joined(past, x)[:, x.shape[1] :]), joined(past, x)),
    ),
    "reshaped across the axis": (
        """%next = prim.concat(%past, %x) {axis = 1}
        %flat = pd_op.flatten(%next) {start_axis = 0, stop_axis = 2}
        %y = pd_op.cumsum(%flat) {axis = 0}""",
        lambda past, x: (joined(past, x).ravel().cumsum(), joined(past, x)),
    ),
    "either factor of a product": (
        """%next = prim.concat(%past, %x) {axis = 1}
        %scores = pd_op.matmul(%x, %next) {transpose_y = true}
        %mixed = pd_op.matmul(%scores, %next)
        %y = pd_op.matmul(%next, %mixed) {transpose_y = true}""",
        lambda past, x: ((n := joined(past, x)) @ (x @ n.swapaxes(1, 2) @ n).swapaxes(1, 2), n),
    ),
    "by as much as the data says": (
        """%seen = pd_op.sum(%past)
        %first = pd_op.max(%x) {axis = [0, 2]}
        %kept = pd_op.greater_than(%first, %seen)
        %where = pd_op.nonzero(%kept)
        %rows = pd_op.flatten(%where) {start_axis = 0, stop_axis = 1}
        %some = pd_op.index_select(%x, %rows) {axis = 1}
        %next = prim.concat(%past, %some) {axis = 1}
        %y = pd_op.abs(%past)""",
        lambda past, x: (abs(past), joined(past, x[:, x.max((0, 2)) > past.sum()])),
    ),
    "in a loop, and in a branch of that": (
        """%zero = pd_op.full() {shape = [], value = 0.0, dtype = int64}
        %one = pd_op.full() {shape = [], value = 1.0, dtype = int64}
        %three = pd_op.full() {shape = [], value = 3.0, dtype = int64}
        %go = pd_op.less_than(%zero, %three)
        %n, %next = pd_op.while(%go, %zero, %past)
        region block(%k: int64[], %now: float32[2, ?, 5]) {
          %skips = pd_op.equal(%k, %one)
          %after = pd_op.if(%skips) region block() {
            cf.yield(%now)
          } region block() {
            %longer = prim.concat(%now, %x) {axis = 1}
            cf.yield(%longer)
          }
          %k1 = pd_op.add(%k, %one)
          %again = pd_op.less_than(%k1, %three)
          cf.yield(%again, %k1, %after)
        }
        %all = pd_op.sum(%next)
        %y = pd_op.add(%past, %all)""",
        lambda past, x: (past + joined(past, x, x).sum(), joined(past, x, x)),
    ),
    "in float16, rounded before the concat": (
        """%narrow = pd_op.cast(%x) {dtype = float16}
        %next = prim.concat(%past, %narrow) {axis = 1}
        %wide = pd_op.cast(%next) {dtype = float32}
        %y = pd_op.matmul(%x, %wide) {transpose_y = true}""",
        lambda past, x: (x @ (n := joined(past, half(x))).swapaxes(1, 2), n),
    ),
    "in float16, rounded after the concat": (
        """%wide = pd_op.cast(%past) {dtype = float32}
        %y = prim.concat(%wide, %x) {axis = 1}
        %next = pd_op.cast(%y) {dtype = float16}""",
        lambda past, x: (joined(past, x), half(joined(past, x))),
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_every_reader_sees_its_own_value(tmp_path, target, name):
    ops, reference = BODIES[name]
    dtype = "float16" if "float16" in name else "float32"
    inputs = f"%x: float32[2, T, 5], %past: {dtype}[2, P, 5]"
    text = text_program(ops, inputs=inputs, outputs="%y, %next")
    assert "1 of 1 grow in place" in report_of(tmp_path, text, *STATE)
    library = tool.compile_library(text_file(tmp_path / "m.pir", text), tmp_path, target, STATE)
    runs = [[noise(2, count, 5)] for count in (2, 1, 21, 1, 3, 40)]
    past = np.zeros((2, 0, 5), dtype)
    for (x,), results in zip(runs, run_guarded(library, runs), strict=True):
        expected, past = reference(past, x)
        assert_agree(results, [expected])


COUNTING = text_program(
    """%zero = pd_op.full() {shape = [1], value = 0.0, dtype = int64}
    %one = pd_op.full() {shape = [1], value = 1.0, dtype = int64}
    %go = pd_op.less_than(%zero, %count)
    %n, %all = pd_op.while(%go, %zero, %x) region block(%k: int64[1], %now: float32[2, ?, 64]) {
      %row = pd_op.index_select(%now, %k) {axis = 1}
      %more = pd_op.scale(%row) {bias = 1.0}
      %longer = prim.concat(%now, %more) {axis = 1}
      %k1 = pd_op.add(%k, %one)
      %again = pd_op.less_than(%k1, %count)
      cf.yield(%again, %k1, %longer)
    }""",
    inputs="%x: float32[2, 1, 64], %count: int64[1]",
    outputs="%all",
)


def test_a_loops_kernels_move_bytes_in_proportion_to_its_iterations(tmp_path):
    library = tool.compile_library(text_file(tmp_path / "m.pir", COUNTING), tmp_path)

    def bytes_moved(count):
        np.save(tmp_path / "count.npy", at(count))
        flags = ["--input", f"count={tmp_path / 'count.npy'}", "--seconds", "0.01"]
        tool.pirc("bench", library, *flags, "--trace", tmp_path / "trace.json")
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        return sum(event.get("args", {}).get("bytes", 0) for event in events)

    first, second, third = map(bytes_moved, (100, 200, 300))
    assert third - second == second - first > 0


def test_the_dump_of_a_program_with_caches_compiles_again(tmp_path):
    report_of(tmp_path, COUNTING, "--dump-ir", tmp_path / "ir")
    library = tool.compile_library(next((tmp_path / "ir").glob("*-grow-in-place.pir")), tmp_path)
    x = noise(2, 1, 64)
    (results,) = run_guarded(library, [[x, at(50)]])
    assert_agree(results, [x + np.arange(51, dtype=np.float32)[:, None]])


def test_the_report_says_what_copies_a_cache(tmp_path):
    text = text_program(
        "%next = prim.concat(%past, %x) {axis = 0}",
        "%y = pd_op.transpose(%next) {perm = [1, 0]}",
        inputs="%x: float32[T, 4], %past: float32[P, 4]",
        outputs="%y, %next",
    )
    assert "(pd_op.transpose): it needs the whole cache" in report_of(tmp_path, text, *STATE)
    report = report_of(tmp_path, text.replace("%past, %x)", "%x, %past)"), *STATE)
    assert "0 of 1 grow in place" in report
    assert "(prim.concat): the next value is not just the old one" in report


def if_else_as_paddle_2_writes_it(then, otherwise):
    """Each side is an `if` of its own, with zeros on its other side."""

    def side(name, condition, part):
        return f"""%{name} = pd_op.if({condition}) region block() {{
          %{name}.longer = prim.concat(%past, {part}) {{axis = 0}}
          cf.yield(%{name}.longer)
        }} region block() {{
          %{name}.dummy = pd_op.full() {{shape = [1], value = 0.0, dtype = float32}}
          cf.yield(%{name}.dummy)
        }}"""

    selection = "region block() { cf.yield(%a) } region block() { cf.yield(%b) }"
    return text_program(
        "%not = pd_op.logical_not(%flag)",
        side("a", then, "%x"),
        "%negated = pd_op.scale(%x) {scale = -1.0}",
        side("b", otherwise, "%negated"),
        f"%next = pd_op.if(%flag) {selection}",
        "%y = pd_op.scale(%next) {scale = 2.0}",
        inputs="%x: float32[T], %flag: bool[], %past: float32[P]",
        outputs="%y, %next",
    )


@pytest.mark.parametrize(("otherwise", "in_place"), [("%not", 1), ("%flag", 0)])
def test_two_branches_share_a_store_only_if_one_alone_runs(tmp_path, otherwise, in_place):
    text = if_else_as_paddle_2_writes_it("%flag", otherwise)
    assert ("1 of 1 grow in place" in report_of(tmp_path, text, *STATE)) == in_place
    library = tool.compile_library(text_file(tmp_path / "m.pir", text), tmp_path, flags=STATE)
    runs = [[noise(count), np.array(count % 2 == 1)] for count in (3, 2, 20, 21, 1)]
    past = np.zeros(0, np.float32)
    for (x, flag), results in zip(runs, run_guarded(library, runs), strict=True):
        past = np.append(past, x if flag else -x) if flag or in_place else np.zeros(1, np.float32)
        assert_agree(results, [2 * past])
