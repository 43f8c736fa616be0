"""`--precision bf16` on the CPU, against Paddle's float32 results and against NumPy."""

import re

import numpy as np
import pytest

from harness import tool
from harness.c_api import Context
from harness.case import all_families, family, seeded
from harness.compare import relative_error
from harness.contractions import constant, convolved, elements, geometry
from harness.environment import PIRC
from harness.guarded_run import run_guarded
from harness.ir_text import text_program
from harness.precisions import TRIALS, assert_cases_near_paddle, check_model
from harness.toolchain import (
    ARM,
    ARM_TOOLS,
    Runner,
    arm_emulator,
    compile_model,
    refusal,
    run,
    text_file,
)

BF16 = ("--precision", "bf16")
ROUNDOFF = tool.ROUNDOFFS["bf16"]
RANDOM_PROGRAMS = 200


@pytest.mark.xdist_group("wide_layers-json")
@pytest.mark.parametrize("configuration", tool.BF16_CONFIGURATIONS)
def test_wide_layers(exporter, tmp_path_factory, configuration):
    cases = list(family("wide_layers").by_name.values())
    assert_cases_near_paddle(exporter, tmp_path_factory, cases, configuration)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(each.name, marks=() if each.name == "half_storage" else pytest.mark.long)
        for each in all_families()
    ],
)
def test_family(exporter, tmp_path_factory, name):
    cases = list(family(name).by_name.values())[:RANDOM_PROGRAMS]
    assert_cases_near_paddle(exporter, tmp_path_factory, cases, "znver4_schedule_bf16")


QUICK = {("ppocr-v3-det", "native_bf16"), ("ppocr-v2-en-rec", "znver4_schedule_bf16")}


@pytest.mark.parametrize(
    ("name", "configuration"),
    [
        pytest.param(name, each, marks=() if (name, each) in QUICK else pytest.mark.long)
        for name in TRIALS
        for each in ("native_bf16", "znver4_schedule_bf16")
    ],
)
def test_model(models, paddles, tmp_path, name, configuration):
    check_model(name, TRIALS[name], configuration, models, paddles, tmp_path)


def rounded(x):
    """To the nearest bfloat16, and a tie to the even one."""
    with np.errstate(all="ignore"):
        fraction, exponent = np.frexp(x.astype(np.float64))
        lost = np.maximum(-125 - exponent, 0)  # by a subnormal
        return np.ldexp(np.rint(np.ldexp(fraction, 8 - lost)), exponent - 8 + lost).astype("f")


def around_every_bfloat16():
    """Each one, the ties, and their neighbours."""
    lower = np.array([0, 1, 0x7F00, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    return (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | lower).view(np.float32).ravel()


CASTS = text_program(
    "%narrow = prim.cast(%x) {dtype = bfloat16}",
    "%y = prim.cast(%narrow) {dtype = float32}",
    inputs="%x: float32[N]",
    outputs="%y",
)


def assert_rounded(actual, x, may_flush):
    expected = rounded(x)
    if may_flush:
        is_subnormal = x.view(np.uint32) & 0x7F800000 == 0
        expected = np.where(is_subnormal & (actual.view(np.uint32) << 1 == 0), actual, expected)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(x))
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(x))
    np.testing.assert_array_equal(*(y[~np.isnan(x)].view(np.uint32) for y in (actual, expected)))


@pytest.mark.parametrize("configuration", ["native", "native_bf16", "sse2_bf16"])
def test_a_cast_rounds_to_nearest_even(tmp_path, configuration):
    x = around_every_bfloat16()[:-1]
    library = tool.compile_library(text_file(tmp_path / "m.pir", CASTS), tmp_path, configuration)
    ((actual,),) = run_guarded(library, [[x]])
    assert_rounded(actual, x, may_flush=configuration != "native")


def test_moves_keep_every_bfloat16(tmp_path):
    text = text_program(
        "%y = prim.transpose(%x) {order = [1, 0]}", inputs="%x: bfloat16[N, 256]", outputs="%y"
    )
    x = np.arange(1 << 16, dtype=np.uint16).reshape(256, 256)
    library = tool.compile_library(text_file(tmp_path / "m.pir", text), tmp_path, "native_bf16")
    np.testing.assert_array_equal(run_guarded(library, [[x]])[0][0], x.T)


def on_arm(tmp_path, text, x):
    """The machine code, and the results on a CPU without bfloat16 and on one with it."""
    program = text_file(tmp_path / "m.pir", text)
    code = compile_model(program, tmp_path / "subject.o", "--triple", ARM, *BF16)
    runner = Runner(tmp_path / "app", code, **ARM_TOOLS)
    results = [runner(x, emulator=arm_emulator(cpu))[1] for cpu in ("cortex-a53", "max")]
    return run(f"{ARM}-objdump", "-d", code), results


def test_a_cast_rounds_alike_on_arm(tmp_path):
    x = around_every_bfloat16()[:-1]
    listing, results = on_arm(tmp_path, CASTS, x)
    assert "bfcvtn" in listing
    for actual in results:
        assert_rounded(actual, x, may_flush=True)


def two_convolutions():
    """A program, its input, and its weights as they are rounded."""
    random = seeded("two convolutions")
    x = random.standard_normal((1, 40, 9, 11), np.float32)
    first, second = (random.standard_normal((40, 40, n, n), np.float32) for n in (5, 1))
    text = text_program(
        f"%first = {constant(first, 'float32')}",
        f"%second = {constant(second, 'float32')}",
        f"%hidden = prim.conv(%x, %first) {{{geometry(x.shape, 5)}}}",
        f"%y = prim.conv(%hidden, %second) {{{geometry(x.shape, 1)}}}",
        inputs="%x: float32[N, 40, 9, 11]",
        outputs="%y",
    )
    return text, x, rounded(first).astype(np.float64), rounded(second).astype(np.float64)


def assert_layers_match(actual, x, first, second, rounds_left):
    """A tenth of a rounding tells which factors were rounded."""
    left = rounded if rounds_left else lambda values: values
    expected = convolved(left(convolved(left(x), first)), second)
    assert relative_error(actual, expected) < ROUNDOFF / 10


def test_only_a_cpu_with_the_instructions_rounds_left_factors(tmp_path):
    text, x, *weights = two_convolutions()
    listing, (old, new) = on_arm(tmp_path, text, x)
    assert re.search(r"bfmmla|bfdot", listing)
    assert_layers_match(old, x, *weights, rounds_left=False)
    assert_layers_match(new, x, *weights, rounds_left=True)

    library = tool.compile_library(tmp_path / "m.pir", tmp_path, "znver4_schedule_bf16")
    assert_layers_match(run_guarded(library, [[x]])[0][0], x, *weights, rounds_left=True)


def test_zen_4_multiplies_and_rounds_with_its_own_instructions(tmp_path):
    program = text_file(tmp_path / "m.pir", two_convolutions()[0])
    code = compile_model(program, tmp_path / "m.o", "--cpu", "znver4", *BF16)
    listing = run("objdump", "-d", code)
    assert "vdpbf16ps" in listing
    assert "vcvtne2ps2bf16" in listing
    assert "vfmadd" not in listing


@pytest.mark.parametrize(
    ("depth", "configuration"), [(21, "native_bf16"), (101, "native_bf16"), (24, "sse2_bf16")]
)
def test_winograd_reads_and_writes_bfloat16(tmp_path, depth, configuration):
    """The first layer copies its input, which is then exact in 16 bits."""
    random = seeded("winograd")
    copy = np.pad(np.eye(depth)[:, :, None, None], [(0, 0), (0, 0), (1, 1), (1, 1)])
    w = elements(random, "float32", (40, depth, 3, 3))
    text = text_program(
        f"%copy = {constant(copy, 'float32')}",
        f"%w = {constant(w, 'float32')}",
        "%between = pd_op.conv2d(%x, %copy) {paddings = [1, 1]}",
        "%y = pd_op.conv2d(%between, %w) {paddings = [1, 1]}",
        inputs=f"%x: float32[1, {depth}, H, W]",
        outputs="%y",
    )
    flags = ["--dump-ir", str(tmp_path / "ir")]
    library = tool.compile_library(
        text_file(tmp_path / "m.pir", text), tmp_path, configuration, flags
    )
    final = max((tmp_path / "ir").glob("*.pir")).read_text()
    assert final.count("prim.winograd_conv") == 2
    assert re.search(r"prim.winograd_conv.*accumulator = float32", final)
    x = elements(random, "bfloat16", (1, depth, 13, 18))
    # The guard refuses the patches around it.
    x[0, 3, 6, 7] = 2.0**40
    ((y,),) = run_guarded(library, [[x.astype(np.float32)]])
    assert (np.abs(y - convolved(x, w)) <= 1e-4 * convolved(abs(x), abs(w))).all()


def test_a_product_that_becomes_an_index_is_exact(tmp_path):
    """Neither 257 nor 259 is a bfloat16."""
    random = seeded("indices")
    x, w = random.choice([0, 1, 257], (50, 40)), random.choice([0, 1, 259], (40, 32))
    text = text_program(
        f"%w = {constant(w, 'float32')}",
        "%sums = prim.matmul(%x, %w)",
        "%y = prim.cast(%sums) {dtype = int64}",
        inputs="%x: float32[N, 40]",
        outputs="%y",
    )
    program = text_file(tmp_path / "m.pir", text)
    library = tool.compile_library(program, tmp_path, "znver4_schedule_bf16")
    np.testing.assert_array_equal(run_guarded(library, [[x.astype("f")]])[0][0], x @ w)


def test_state_keeps_all_its_digits(tmp_path):
    """Each run adds far less than the total's last place in bfloat16, and a layer then reads it."""
    random = seeded("state")
    x, w = (random.standard_normal((64, 64), np.float32) for _ in range(2))
    text = text_program(
        f"%w = {constant(w, 'float32')}",
        f"%initial = {constant(np.full((64, 64), 4096), 'float32')}",
        '%old = state.read(%initial) {name = "total"}',
        "%step = prim.matmul(%x, %w)",
        "%next = prim.add(%old, %step)",
        'state.write(%next) {name = "total"}',
        "%y = prim.matmul(%next, %w)",
        inputs="%x: float32[64, 64]",
        outputs="%y",
    )
    program = text_file(tmp_path / "m.pir", text)
    with Context(tool.compile_library(program, tmp_path, "znver4_schedule_bf16"), 1) as context:
        for _ in range(10):
            (y,) = context.run_on([x / 16])
        total = context.get_state(0)
    assert relative_error(total - 4096, 10 * rounded(x / 16) @ rounded(w)) < ROUNDOFF / 4
    assert relative_error(y, rounded(total) @ rounded(w)) < ROUNDOFF / 10


def test_gradients(tmp_path):
    random = seeded("gradients")
    x, w, v = (random.standard_normal(n, np.float32) / 4 for n in [(300, 40), (40, 48), (48, 33)])
    text = text_program(
        f"%v = {constant(v, 'float32')}",
        "%sums = prim.matmul(%x, %w)",
        "%hidden = prim.tanh(%sums)",
        "%out = prim.matmul(%hidden, %v)",
        "%squares = prim.mul(%out, %out)",
        "%y = pd_op.mean_all(%squares)",
        inputs="%x: float32[N, 40], %w: float32[40, 48]",
        outputs="%y",
    )
    program = tmp_path / "gradients.pir"
    tool.pirc("grad", text_file(tmp_path / "m.pir", text), "--of=y", "--wrt=x,w", "-o", program)
    library = tool.compile_library(program, tmp_path, "znver4_schedule_bf16")
    ((of_x, of_w, *_),) = run_guarded(library, [[x, w]])
    hidden = np.tanh(x.astype(np.float64) @ w)
    of_sums = 2 * (hidden @ v) @ v.T * (1 - hidden**2) / (len(x) * v.shape[1])
    for actual, expected in ((of_x, of_sums @ w.T), (of_w, x.T @ of_sums)):
        assert ROUNDOFF / 100 < relative_error(actual, expected) < 3 * ROUNDOFF


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
def test_a_cpu_refuses_the_precisions_of_gpus(tmp_path, precision):
    program = text_file(tmp_path / "m.pir", CASTS)
    command = [PIRC, "compile", program, "-o", tmp_path / "m.o", "--precision", precision]
    assert "a CPU takes fp32 or bf16" in refusal(*command, status=2)
