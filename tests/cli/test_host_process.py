"""A model is a good guest in its host's process: on small stacks, and when it is unloaded."""

import re

import pytest

from harness.ir_text import text_program
from harness.toolchain import PROGRAMS, compile_model, link, run, text_file


def largest_frame(code):
    """In bytes, from the unwinding tables."""
    tables = run("readelf", "--debug-dump=frames", code)
    return max(map(int, re.findall(r"DW_CFA_def_cfa_offset: (\d+)", tables)))


def test_the_stack_of_the_host_code_does_not_grow_with_the_model(tmp_path):
    """Each value lives to the end, at a place that depends on N."""
    count = 600
    ops = ["%v0 = pd_op.cumsum(%x) {axis = 0}"]
    ops += [f"%v{i} = pd_op.cumsum(%v{i - 1}) {{axis = 0}}" for i in range(1, count)]
    ops += ["%s0 = pd_op.cumsum(%x) {axis = 1}"]
    for i in range(1, count):
        ops += [f"%t{i} = pd_op.add(%s{i - 1}, %v{count - i})"]
        ops += [f"%s{i} = pd_op.cumsum(%t{i}) {{axis = 1}}"]
    program = text_file(tmp_path / "m.pir", text_program(*ops, outputs=f"%s{count - 1}"))
    assert largest_frame(compile_model(program, tmp_path / "m.o", "--cpu", "native")) <= 2048


@pytest.mark.parametrize(
    "model, flags",
    [("subject.o", []), ("libsubject.so", []), ("subject.o", ["-DWITH_STAGE"])],
)
def test_a_library_is_unloaded_with_its_context_alive(built, tmp_path, model, flags):
    shared = ["-shared", "-fPIC", f"-Wl,-rpath,{built}", *flags]
    plugin = link(tmp_path / "plugin.so", *shared, PROGRAMS / "plugin.c", built / model)
    host = link(tmp_path / "host", PROGRAMS / "unload_plugin.c", "-ldl")
    threads = int(run(host, plugin))
    assert flags or threads == 1  # ZeroMQ's own stay with a stage
