"""The CPU's attention on 16-bit floats: caches that hold them, and products of bfloat16s."""

import re

import numpy as np
import pytest

from harness import tool
from harness.attention import attention
from harness.case import seeded
from harness.compare import relative_error
from harness.guarded_run import run_guarded
from harness.ir_text import text_program
from harness.toolchain import ARM, ARM_TOOLS, Runner, arm_emulator, compile_model, run, text_file

ROUNDOFF = tool.ROUNDOFFS["bf16"]
SCALE = "%scale = prim.constant() {value = dense<float32[]>[0.25]}"


def bits_of(x):
    """Those of the nearest bfloat16s, with ties away from zero."""
    return ((x.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def widened(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32)


def steps_in(dump):
    (listing,) = dump.glob("*.loops")
    return re.findall(r"^step \d+: (.*?),", listing.read_text(), re.M)


@pytest.mark.parametrize(("dtype", "heads_first"), [("float16", True), ("bfloat16", False)])
def test_a_narrow_cache_is_read_where_it_lies(tmp_path, dtype, heads_first):
    """The cache has spare room, and the program widens it and repeats it for each head."""
    ops = [SCALE]
    for name in "kv":
        order = [0, 1, 2, 3] if heads_first else [0, 2, 1, 3]
        ops += [
            f"%{name}1 = pd_op.transpose(%{name}) {{perm = {order}}}",
            f"%{name}2 = prim.slice(%{name}1) {{axis = 2, start = 0, size = <C - 5>, step = 1}}",
            f"%{name}3 = pd_op.repeat_interleave(%{name}2) {{repeats = 3, axis = 1}}",
            f"%{name}4 = pd_op.cast(%{name}3) {{dtype = float32}}",
        ]
    shape = "1, 2, C, 20" if heads_first else "1, C, 2, 20"
    text = text_program(
        *ops,
        "%products = pd_op.matmul(%q, %k4) {transpose_y = true}",
        "%scores = pd_op.multiply(%products, %scale)",
        "%weights = pd_op.softmax(%scores)",
        "%y = pd_op.matmul(%weights, %v4)",
        inputs=f"%q: float32[1, 6, M, 20], %k: {dtype}[{shape}], %v: {dtype}[{shape}]",
        outputs="%y",
    )
    flags = ["--assume", "C >= 5", "--dump-ir", tmp_path / "dump"]
    library = tool.compile_library(text_file(tmp_path / "m.pir", text), tmp_path, "native", flags)
    assert steps_in(tmp_path / "dump") == ["attention"]

    random, runs, expected = seeded(dtype), [], []
    for queries, room in ((1, 30), (1, 700), (40, 160)):
        query = random.standard_normal((1, 6, queries, 20), np.float32)
        caches = random.standard_normal((2, 1, 2, room, 20), np.float32)
        caches[:, :, :, -5:] = np.nan
        stored = caches.astype(dtype) if dtype == "float16" else bits_of(caches)
        key, value = (stored if dtype == "float16" else widened(stored))[:, :, :, :-5]
        runs.append([query, *np.array(stored if heads_first else stored.swapaxes(2, 3), order="C")])
        expected.append(attention(query, key, value, 0.25, causal=False))
    for (y,), reference in zip(run_guarded(library, runs), expected, strict=True):
        np.testing.assert_allclose(y, reference, 1e-5, 1e-5)


def self_attention(dtype, depth):
    """With a depth that may be odd, so that a pair of factors is not full."""
    return text_program(
        SCALE,
        "%y = prim.attention(%x, %x, %x, %scale) {causal = true}",
        inputs=f"%x: {dtype}[1, 2, N, {depth}]",
        outputs="%y",
    )


def assert_rounded(y, x, is_rounded=True):
    """Rounded factors give the attention of the rounded input, but for the weights' rounding."""
    exact, rounded = (attention(t, t, t, 0.25, causal=True) for t in (x, widened(bits_of(x))))
    if is_rounded:
        assert relative_error(y, rounded) < min(ROUNDOFF / 3, relative_error(y, exact))
    else:
        assert relative_error(y, exact) < 1e-6


@pytest.mark.parametrize("depth", [15, 34])
def test_factors_are_rounded_where_the_cpu_multiplies_bfloat16(tmp_path, depth):
    program = text_file(tmp_path / "m.pir", self_attention("float32", depth))
    runs = [[seeded("rounded").standard_normal((1, 2, n, depth), np.float32)] for n in (17, 275)]
    for configuration, is_rounded in (("znver4_schedule_bf16", True), ("sse2_bf16", False)):
        results = run_guarded(tool.compile_library(program, tmp_path, configuration), runs)
        for (y,), (x,) in zip(results, runs, strict=True):
            assert_rounded(y, x, is_rounded)


def test_arm_multiplies_with_its_own_instructions(tmp_path):
    program = text_file(tmp_path / "m.pir", self_attention("float32", 15))
    code = compile_model(program, tmp_path / "subject.o", "--triple", ARM, "--precision", "bf16")
    assert "bfdot" in run(f"{ARM}-objdump", "-d", code)
    runner = Runner(tmp_path / "app", code, **ARM_TOOLS)
    x = seeded("arm").standard_normal((1, 2, 141, 15), np.float32)
    for cpu, is_rounded in (("cortex-a53", False), ("max", True)):
        assert_rounded(runner(x, emulator=arm_emulator(cpu))[1], x, is_rounded)


def test_a_bfloat16_program_needs_no_flag(tmp_path):
    program = text_file(tmp_path / "m.pir", self_attention("bfloat16", 16))
    code = compile_model(program, tmp_path / "m.o", "--cpu", "znver4")
    assert "vdpbf16ps" in run("objdump", "-d", code)

    library = tool.compile_library(program, tmp_path, "native", ["--schedule-for", "znver4"])
    x = seeded("bfloat16").standard_normal((1, 2, 150, 16), np.float32)
    x[0, 1, 100, 3] = np.nan
    x = widened(bits_of(x))
    ((y,),) = run_guarded(library, [[bits_of(x)]])
    expected = attention(x, x, x, 0.25, causal=True)
    np.testing.assert_allclose(widened(y), expected, 2 * ROUNDOFF, 2 * ROUNDOFF, True)
