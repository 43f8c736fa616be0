"""One object on old and new CPUs, on AArch64, on an old C library, and in a long-lived process."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from harness import pictures
from harness.attention import attention
from harness.case import seeded
from harness.compare import MODEL_TOLERANCE, Array, difference
from harness.contractions import constant, convolved, elements, geometry
from harness.digits import DIGITS
from harness.environment import PIRC
from harness.ir_text import text_program
from harness.saved_program import reference_outputs
from harness.toolchain import (
    ARM,
    ARM_TOOLS,
    BUILD,
    PROGRAMS,
    Runner,
    arm_emulator,
    arm_runner,
    compile_model,
    link,
    refusal,
    run,
    symbols,
    text_file,
)

ARM_EMULATOR = arm_emulator("cortex-a53")
# The emulated CPU, and the code that a portable object should choose on it.
X86_CPUS = {"Opteron_G1": "x86-64", "SandyBridge": "x86-64", "Haswell": "x86-64-v3"}

pytestmark = pytest.mark.xdist_group("portable")


@dataclass
class Subject:
    program: Path
    batch: Array
    expected: Array
    folder: Path

    def object_for(self, triple):
        output = self.folder / f"{triple}.o"
        if not output.exists():
            compile_model(self.program, output, "--name", "subject", "--triple", triple)
        return output

    @property
    def portable(self):
        return self.object_for("x86_64-linux-gnu")


@pytest.fixture(scope="module")
def digits(digits_answers, tmp_path_factory):
    return Subject(DIGITS / "json", *digits_answers, tmp_path_factory.mktemp("digits"))


@pytest.fixture(scope="module")
def detector(models, paddles, tmp_path_factory):
    program = models / "ppocr-v3-det/inference.pdmodel"
    batch = pictures.as_batch(pictures.lines(models)[:1], 64, 224)
    ((expected,),) = paddles["legacy"].call(reference_outputs, program, [[batch]])
    assert expected.std() > 1000 * MODEL_TOLERANCE, "the picture must hold text"
    return Subject(program, batch, expected, tmp_path_factory.mktemp("detector"))


@pytest.fixture(params=["digits", "detector"])
def subject(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("cpu", X86_CPUS)
def test_the_portable_object_gives_paddles_answers_on_older_cpus(subject, tmp_path, cpu):
    runner = Runner(tmp_path / "app", subject.portable)
    chosen, actual = runner(subject.batch, emulator=["qemu-x86_64", "-cpu", cpu])
    assert chosen == X86_CPUS[cpu]
    assert difference(actual, subject.expected) is None


def test_the_aarch64_object_gives_paddles_answers(subject, tmp_path):
    runner = Runner(tmp_path / "app", subject.object_for(ARM), **ARM_TOOLS)
    chosen, actual = runner(subject.batch, emulator=ARM_EMULATOR)
    assert chosen == "aarch64"
    assert difference(actual, subject.expected) is None
    assert re.search(r"fmla\s+v\d+\.4s", run(f"{ARM}-objdump", "-d", subject.object_for(ARM)))


def test_the_attention_kernel_on_aarch64(tmp_path):
    text = text_program(
        "%k = prim.slice(%x) {axis = 2, start = 0, size = 1, step = 1}",
        "%v = prim.slice(%x) {axis = 2, start = 1, size = 1, step = 1}",
        "%y = pd_op.flash_attn(%x, %k, %v) {causal = true}",
        inputs="%x: float32[1, N, 2, 9]",
        outputs="%y",
    )
    runner = arm_runner(tmp_path, text)
    for length in (1, 6, 151):
        x = seeded("attention").standard_normal((1, length, 2, 9), np.float32)
        heads = x.swapaxes(1, 2)
        expected = attention(heads, heads[:, :1], heads[:, 1:], 1 / 3, causal=True)
        _, actual = runner(x, emulator=ARM_EMULATOR)
        np.testing.assert_allclose(actual.swapaxes(1, 2), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_dot_products_run_where_the_cpu_has_them(tmp_path, dtype):
    random = seeded(dtype)
    x, w = elements(random, dtype, (2, 24, 7, 13)), elements(random, dtype, (22, 24, 3, 3))
    text = text_program(
        f"%w = {constant(w, dtype)}",
        f"%narrow = prim.cast(%x) {{dtype = {dtype}}}",
        "%left = prim.cast(%narrow) {dtype = int32}",
        "%right = prim.cast(%w) {dtype = int32}",
        f"%sums = prim.conv(%left, %right) {{{geometry(x.shape, 3)}}}",
        "%y = prim.cast(%sums) {dtype = float32}",
        inputs="%x: float32[N, 24, 7, 13]",
        outputs="%y",
    )
    program, batch = text_file(tmp_path / "m.pir", text), x.astype(np.float32)

    def built(name, *flags):
        code = compile_model(
            program, tmp_path / f"{name}.o", "--name=subject", "--triple", ARM, *flags
        )
        listing = run(f"{ARM}-objdump", "-d", code)
        assert bool(re.search(rf"{'s' if dtype == 'int8' else 'u'}dot\s", listing)) == (
            name != "old"
        )
        return Runner(tmp_path / name, code, **ARM_TOOLS)

    portable = built("portable")
    new, old = built("new", "--cpu", "cortex-a76"), built("old", "--cpu", "cortex-a53")
    newer_cpu = arm_emulator("cortex-a76")
    for runner, emulator in [
        (portable, ARM_EMULATOR),
        (portable, newer_cpu),
        (new, newer_cpu),
        (old, ARM_EMULATOR),
    ]:
        np.testing.assert_array_equal(
            runner(batch, emulator=emulator)[1], convolved(x, w).astype("f")
        )
    assert "with the extensions of the CPU" in refusal(*new.command(batch, ARM_EMULATOR))


def test_bfloat16_sums_in_float32_on_aarch64(tmp_path):
    random = seeded("bfloat16")
    x, w = elements(random, "bfloat16", (9, 70)), elements(random, "bfloat16", (70, 22))
    text = text_program(
        f"%w = {constant(w, 'bfloat16')}",
        "%narrow = prim.cast(%x) {dtype = bfloat16}",
        "%y = prim.matmul(%narrow, %w) {accumulator = float32}",
        inputs="%x: float32[N, 70]",
        outputs="%y",
    )
    _, y = arm_runner(tmp_path, text)(x.astype(np.float32), emulator=ARM_EMULATOR)
    assert (np.abs(y - x @ w) <= 1e-5 * (abs(x) @ abs(w))).all()


def test_every_float16_is_loaded_exactly_on_aarch64(tmp_path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    text = text_program(
        f"%w = {constant(halves, 'float16')}",
        "%wide = prim.cast(%w) {dtype = float32}",
        "%y = prim.mul(%wide, %x)",
        inputs="%x: float32[256, 256]",
        outputs="%y",
    )
    _, y = arm_runner(tmp_path, text)(np.ones((256, 256), "f"), emulator=ARM_EMULATOR)
    np.testing.assert_array_equal(y, halves.astype(np.float32))


def test_an_object_needs_no_extension_that_it_does_not_use(digits, tmp_path):
    code = compile_model(
        digits.program, tmp_path / "subject.o", "--triple", ARM, "--cpu=cortex-a76"
    )
    _, actual = Runner(tmp_path / "app", code, **ARM_TOOLS)(digits.batch, emulator=ARM_EMULATOR)
    assert difference(actual, digits.expected) is None


@pytest.mark.parametrize("suffix", [".a", ".so"])
def test_aarch64_libraries_include_their_runtime(digits, tmp_path, suffix):
    library = compile_model(digits.program, tmp_path / f"subject{suffix}", "--triple", ARM)
    runner = Runner(tmp_path / "app", library, **ARM_TOOLS)
    assert difference(runner(digits.batch, emulator=ARM_EMULATOR)[1], digits.expected) is None
    if suffix == ".so":
        assert "for another kind of CPU" in refusal(PIRC, "bench", library)


@pytest.mark.parametrize(
    ("level", "cpu", "message"),
    [
        ("x86-64-v3", "SandyBridge", "(AVX2 and FMA), but this CPU has only x86-64-v2"),
        ("x86-64-v4", "Haswell", "(AVX-512), but this CPU has only x86-64-v3"),
    ],
)
def test_an_object_for_one_instruction_set_refuses_a_cpu_without_it(
    digits, tmp_path, level, cpu, message
):
    code = compile_model(digits.program, tmp_path / "subject.o", "--cpu", level)
    command = Runner(tmp_path / "app", code).command(digits.batch, ["qemu-x86_64", "-cpu", cpu])
    assert f'model "subject" needs {level} {message}' in refusal(*command)


def offered_by_glibc_2_28(compiler):
    """A C library keeps each symbol under the version that introduced it."""
    names = set()
    for library in ("libc.so.6", "libm.so.6"):
        path = run(compiler, f"-print-file-name={library}").strip()
        listing = run("readelf", "--wide", "--dyn-syms", path)
        found = re.findall(r"(\w+)@@?GLIBC_2\.(\d+)", listing)
        names |= {name for name, minor in found if int(minor) <= 28}
    assert "pthread_create" in names and "fstat" not in names
    return names


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", ARM])
def test_nothing_newer_than_glibc_2_28_is_needed(subject, triple):
    runtime = (BUILD / ARM if triple == ARM else BUILD) / "libpirc_runtime.a"
    needed = set()
    for path in (subject.object_for(triple), runtime):
        needed |= symbols(path, "--undefined-only") - symbols(path, "--defined-only")
    assert "pthread_create" in needed
    assert needed - offered_by_glibc_2_28(f"{triple}-gcc") <= {"_GLOBAL_OFFSET_TABLE_"}


def test_a_program_with_the_detector_is_small(detector, tmp_path):
    program = Runner(tmp_path / "app", detector.portable, "-s").path
    weights = detector.program.with_suffix(".pdiparams")
    assert program.stat().st_size - weights.stat().st_size <= 1_500_000


def test_the_runtime_is_small(tmp_path):
    source = text_file(tmp_path / "empty.c", "int main(void) { return 0; }\n")
    run("ar", "x", BUILD / "libpirc_runtime.a", cwd=tmp_path)
    for_peers = ("ring_", "mpi_", "nccl_", "stage_")  # only a model that communicates links these
    members = [file for file in tmp_path.glob("*.o") if not file.name.startswith(for_peers)]
    assert tmp_path / "run.c.o" in members
    assert link(tmp_path / "app", "-s", source, *members).stat().st_size <= 100_000


@pytest.mark.parametrize("pool", ["own", "outside"])
def test_the_detector_runs_on_a_stack_of_64_kb(detector, tmp_path, pool):
    program = link(tmp_path / "app", PROGRAMS / "small_stack.c", detector.portable)
    run(program, pool, input="1 3 32 32\n1 3 256 320\n")


def test_the_detector_names_the_nearest_sizes(detector, tmp_path):
    runner = Runner(tmp_path / "app", detector.portable)
    message = refusal(*runner.command(np.zeros((1, 3, 100, 64), np.float32)))
    assert message.startswith('dimension 2 (H) of input "x" is 100, but ')
    assert message.endswith("; the nearest sizes that would do: H = 96 or 125\n")


@pytest.mark.parametrize("name", ["digits", "detector"])
def test_memory_stays_flat_and_a_warm_call_allocates_nothing(request, tmp_path, name):
    random = np.random.default_rng(0)
    shapes = [(random.integers(1, 200), 1, 8, 8) for _ in range(2000)]
    if name == "detector":
        sizes = 32 * random.integers(1, 5, (2000, 2)) - random.integers(0, 4, (2000, 2))
        shapes = [(1, 3, height, width) for height, width in sizes]
    wraps = "-Wl,--wrap=malloc,--wrap=posix_memalign,--wrap=mmap"
    code = request.getfixturevalue(name).portable
    program = link(tmp_path / "app", PROGRAMS / "changing_shapes.c", code, wraps)
    table = run(program, input="".join(" ".join(map(str, shape)) + "\n" for shape in shapes))
    workspace, output, requests, resident = np.loadtxt(table.splitlines(), np.int64).T
    assert len(requests) == 2000

    def sets_record(needs):
        return np.diff(np.maximum.accumulate(needs), prepend=0) > 0

    assert (requests == sets_record(workspace).astype(int) + sets_record(output)).all()
    warm = np.flatnonzero(requests)[-1]
    assert warm < 1000
    # A thread that joins in late touches its scratch memory, which is this large at most.
    assert resident[warm:].max() - resident[warm] <= 512 * 1024
