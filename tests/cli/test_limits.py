"""Input past a limit of docs/limits.md is refused within 2 s of CPU time and 2 GB of memory."""

import os
import resource

import numpy as np
import pytest

from harness.digits import DIGITS
from harness.environment import PIRC
from harness.ir_text import text_program
from harness.toolchain import compile_model, refusal, text_file

PAST_OP_LIMIT = 200_001


def within_budget():
    resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
    resource.setrlimit(resource.RLIMIT_AS, (2_000_000_000, 2_000_000_000))


def quick_refusal(folder, *arguments, status=1):
    command = [PIRC, "compile", *arguments, "-o", folder / "out.o", "--cpu", "x86-64"]
    return refusal(*command, status=status, preexec_fn=within_budget)


def program(*ops, x="float32[N]", result="x"):
    return text_program(*ops, inputs=f"%x: {x}", outputs=f"%{result}").encode()


def protobuf_field(number, payload):
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def legacy_block(index, ops):
    return protobuf_field(1, b"\x08" + bytes([index]) + b"\x10\0" + ops)


def nested_legacy_blocks(count):
    def op(index):
        kind_and_block = b"\x10\x08\x60" + bytes([index + 1])
        attribute = protobuf_field(4, protobuf_field(1, b"sub_block") + kind_and_block)
        return protobuf_field(4, protobuf_field(3, b"scope") + attribute)

    return b"".join(legacy_block(index, op(index)) for index in range(count))


def json_ops(count):
    op = b'{"#":"1.relu","A":[],"I":[{"%":1}],"O":[]}'
    return b'{"program":{"regions":[{"blocks":[{"ops":[' + b",".join([op] * count) + b"]}]}]}}"


def doublings(count, start):
    ops = [f"%v0 = {start}", "%axis = pd_op.full() {shape = [1], value = 0, dtype = int32}"]
    for i in range(count):
        ops += [f"%l{i} = builtin.combine(%v{i}, %v{i})", f"%v{i + 1} = pd_op.concat(%l{i}, %axis)"]
    return program(*ops, result=f"v{count}")


def nested_loops(count):
    starts = [f"%y{i} = pd_op.while(%x, %x) region block(%a{i}: none) {{" for i in range(count)]
    ends = [f"cf.yield(%x, %a{i}) }}" for i in reversed(range(count))]
    return program(*starts, *ends, x="bool[]")


def product_of_sums(count):
    return " * ".join(f"(A{i} + B{i})" for i in range(count))


def full(shape):
    return f"pd_op.full() {{shape = {shape}, value = 1.0, dtype = float32}}"


PAST_A_LIMIT = {
    "json ops": (lambda: json_ops(PAST_OP_LIMIT), "limit of 200000 ops"),
    "legacy ops": (lambda: legacy_block(0, b"\x22\0" * 50_000_000), "limit of 200000 ops"),
    "text ops": (lambda: program(*["other.op(%x)"] * PAST_OP_LIMIT), "limit of 200000 ops"),
    "json nesting": (lambda: b'{"a":' + b"[" * 100_000_000, "nested past the limit of 400"),
    "legacy nesting": (lambda: nested_legacy_blocks(120), "nested past the limit of 100"),
    "text regions": (lambda: program("a.b() region block() {" * 100_000), "limit of 200"),
    "text lists": (lambda: program("a.b() {c = " + "[" * 100_000), "limit of 200"),
    "loops": (lambda: nested_loops(60), "loops are nested past the limit of 8"),
    "formula nesting": (lambda: program(x=f"bool[{'(' * 9999}N{')' * 9999}]"), "200 levels deep"),
    "formula size": (lambda: program(x=f"bool[{product_of_sums(40)}]"), "expression is too large"),
    "declared rank": (lambda: program(x=f"bool{[1] * 13}"), "rank 13 is past the limit of 12"),
    "computed rank": (
        lambda: program(f"%y = pd_op.reshape(%x) {{shape = {[1] * 12 + [-1]}}}", result="y"),
        "rank 13 is past the limit of 12",
    ),
    "parts": (
        lambda: program("%y = pd_op.split_with_num(%x) {num = 1000000000, axis = 0}"),
        "past the limit of 65536",
    ),
    "unstacked parts": (
        lambda: program("%y = pd_op.unstack(%x) {axis = 0}", x="bool[1000000000]"),
        "past the limit of 65536",
    ),
    "window": (
        lambda: program(f"%y = pd_op.lrn(%x) {{n = {1 << 62}}}", x="float32[1, 4, 2, 2]"),
        "past the limit of 2147483647",
    ),
    "elements": (lambda: program(f"%y = {full([1 << 30] * 2)}", result="y"), "2^56 elements"),
    "elements past 64 bits": (lambda: program(x=f"bool{[1 << 30] * 5}"), "2^56 elements"),
    "folded constant": (
        lambda: doublings(29, "prim.constant() {value = dense<float32[2]>[1.0, 2.0]}"),
        "is past this program's limit",
    ),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_program_past_a_limit(tmp_path, name):
    contents, cause = PAST_A_LIMIT[name]
    model = tmp_path / "model.pir"  # a name under which every format is read
    model.write_bytes(contents())
    message = quick_refusal(tmp_path, model)
    model.unlink()
    assert cause in message


VAST_BUT_CHEAP = {
    "taps": text_program(
        "%y = pd_op.conv2d_transpose(%x, %w) {strides = [3, 1]}",
        inputs="%x: float32[1, 1, 4, 4], %w: float32[1, 1, 2000000000, 1]",
        outputs="%y",
    ),
    "an empty constant from a vast one": text_program(
        "%a = prim.iota() {size = 2000000000}",
        "%b = pd_op.expand(%a) {shape = [0, 2000000000]}",
        "%y = pd_op.abs(%b)",
        outputs="%y",
    ),
}


@pytest.mark.parametrize("name", VAST_BUT_CHEAP)
def test_a_vast_size_within_the_limits_costs_the_compiler_nothing(tmp_path, name):
    model = text_file(tmp_path / "m.pir", VAST_BUT_CHEAP[name])
    output = compile_model(model, tmp_path / "m.o", "--cpu", "x86-64", preexec_fn=within_budget)
    assert output.exists()


def padded_to_10_gb(path, start):
    path.write_bytes(start)
    os.truncate(path, 10_000_000_000)  # which takes no room
    return path


@pytest.mark.parametrize(
    "start, cause",
    [
        (b'{"base_code":', "past the limit of 250.0 MB"),
        (legacy_block(0, b""), "past the limit of 250.0 MB"),
        (b"\x1f\x8b", "this is an archive"),
    ],
    ids=["json", "legacy", "archive"],
)
def test_a_huge_program_file(tmp_path, start, cause):
    assert cause in quick_refusal(tmp_path, padded_to_10_gb(tmp_path / "model.pir", start))


def test_huge_ir_text(tmp_path):
    model = padded_to_10_gb(tmp_path / "model.pir", program())
    # It is not read beyond the mistake, so its size is no obstacle.
    assert "expected the end of the text" in refusal(PIRC, "shapes", model)
    os.truncate(model, 201_000_000_000)
    assert "past the limit of 200.00 GB" in quick_refusal(tmp_path, model)


def test_a_weights_file_far_larger_than_the_weights(model, tmp_path):
    weights = model / "inference.pdiparams"
    padded_to_10_gb(weights, weights.read_bytes())
    assert "goes on after the program's last weight" in quick_refusal(tmp_path, model)


def test_a_huge_table_of_rings_or_op_library(tmp_path):
    huge = padded_to_10_gb(tmp_path / "huge", b"")
    assert "limit of 10.0 MB" in quick_refusal(tmp_path, DIGITS / "json", "--rings", huge)
    assert "limit of 250.0 MB" in quick_refusal(tmp_path, DIGITS / "json", "--op-library", huge)


@pytest.mark.parametrize("uses, cause", [(1, "nest past the limit of 32"), (2, "of 200000 ops")])
def test_an_op_library_whose_ops_use_each_other_too_much(tmp_path, uses, cause):
    lines = ["pir 1", "op f0(%x0) -> (%y) { %y = pd_op.exp(%x0) }"]
    for level in range(1, 100):
        calls = " ".join(f"%x{i + 1} = custom_op.f{level - 1}(%x{i})" for i in range(uses))
        lines.append(f"op f{level}(%x0) -> (%x{uses}) {{ {calls} }}")
    library = text_file(tmp_path / "ops.pir", "\n".join(lines))
    assert cause in quick_refusal(tmp_path, DIGITS / "json", "--op-library", library)


def test_flags_past_a_limit(tmp_path):
    def refused(flag, value):
        return quick_refusal(tmp_path, DIGITS / "json", flag, value, status=2)

    assert "from 0 to 2147483647" in refused("--shape", f"image=[{1 << 31},1,8,8]")
    assert "200 levels deep" in refused("--assume", "(" * 9999 + "N > 1" + ")" * 9999)
    assert "64 bits" in refused("--assume", " * ".join(["2147483647"] * 3) + " > N")


def test_sizes_that_overflow_only_at_run_time(tmp_path):
    """The input is empty, so only the sizes that follow from it are too large."""
    ops = ["%s = pd_op.shape64(%x)", "%t = pd_op.slice(%s) {axes = [0], starts = [1], ends = [4]}"]
    ops += ["%y = pd_op.full(%t) {value = 1.0, dtype = float32}"]
    (tmp_path / "m.pir").write_bytes(program(*ops, x="bool[Z, A, B, C]", result="y"))
    library = compile_model(tmp_path / "m.pir", tmp_path / "m.so", "--cpu", "x86-64")
    for side, cause in [(1 << 30, "would not fit in 64 bits"), (1 << 19, "cannot allocate")]:
        with open(tmp_path / "x.npy", "wb") as file:
            header = {"descr": "|b1", "fortran_order": False, "shape": (0, side, side, side)}
            np.lib.format.write_array_header_1_0(file, header)
        command = [PIRC, "run", library, "--input", "x=x.npy", "--output-dir", "out"]
        assert cause in refusal(*command, cwd=tmp_path, preexec_fn=within_budget)
