"""Matrices stored in groups of 8-bit and 4-bit codes, on the CPU, against NumPy."""

import re

import numpy as np
import pytest

from harness import tool
from harness.case import seeded
from harness.contractions import constant
from harness.groups import LARGEST_INPUT, Matrix
from harness.guarded_run import run_guarded
from harness.ir_text import text_program, with_prefix
from harness.toolchain import ARM, arm_emulator, arm_runner, compile_model, run, text_file

MATRICES = {
    "bytes": Matrix(8, 160, 96),
    "nibbles": Matrix(4, 160, 96),
    "odd_bytes": Matrix(8, 37, 75, scale_type="float32"),
    "odd_nibbles": Matrix(4, 3, 45, scale_type="bfloat16"),
    "long_bytes": Matrix(8, 17, 200, size=64),
    "long_nibbles": Matrix(4, 70, 200, size=128),
}
# Few rows, a tile that is not full, and several chunks.
ROWS = [0, 1, 2, 3, 9, 261]
PRODUCT = "%t = pd_op.transpose(%w) {perm = [1, 0]}\n%y = prim.matmul(%part, %t)"


class Products:
    """Each matrix multiplies the start of each row. The one output joins their results."""

    def __init__(self, matrices=MATRICES, rows="M"):
        self.matrices = list(matrices.values())
        self.depth = max(matrix.depth for matrix in self.matrices)
        ops = [
            with_prefix(
                name,
                f"{matrix.ops}\n"
                f"%part = prim.slice(@x) {{axis = 1, start = 0, size = {matrix.depth}, step = 1}}\n"
                f"{PRODUCT}",
            ).replace("@", "%")
            for name, matrix in matrices.items()
        ]
        parts = ", ".join(f"%{name}.y" for name in matrices)
        self.text = text_program(
            *ops,
            f"%y = prim.concat({parts}) {{axis = 1}}",
            inputs=f"%x: float32[{rows}, {self.depth}]",
            outputs="%y",
        )

    def input(self, rows):
        random = seeded(str(rows))
        magnitudes = 10 ** random.uniform(-6, 6, (rows, 1))
        return (random.standard_t(2, (rows, self.depth)) * magnitudes).astype(np.float32)

    def whole_input(self, rows, bits):
        """One that rounding to this many bits leaves as it is."""
        random, largest = seeded(str(rows)), LARGEST_INPUT[bits]
        x = random.integers(-largest, largest + 1, (rows, self.depth))
        x[:, ::32] = random.choice([-largest, largest], x[:, ::32].shape)
        return (x * 2.0 ** random.integers(-20, 20, (rows, 1))).astype(np.float32)

    def check(self, x, y, exact_for=()):
        first = 0
        for matrix in self.matrices:
            part, w = x[:, : matrix.depth].astype(np.float64), matrix.values
            found, first = y[:, first : first + len(w)], first + len(w)
            with np.errstate(invalid="ignore"):
                expected = (part[:, None] * w).sum(2)
                allowed = 1e-6 * np.abs(part) @ np.abs(w).T + 1e-30
                if matrix.bits not in exact_for:
                    allowed += matrix.rounding_error(part)
            finite = np.isfinite(expected)
            np.testing.assert_array_equal(found[~finite], expected[~finite])
            assert (np.abs(found[finite] - expected[finite]) <= allowed[finite]).all()

    def cases(self, all_rows):
        """Inputs, each with the bits of the matrices whose products with it are exact."""
        for rows in all_rows:
            yield self.input(rows), ()
            yield self.whole_input(rows, 8), (8,)
            yield self.whole_input(rows, 4), (4, 8)

    def run_here(self, folder, flags, inputs):
        path = text_file(folder / "m.pir", self.text)
        library = compile_model(path, folder / "m.so", "--name", tool.MODEL_NAME, *flags)
        return [y for (y,) in run_guarded(library, [[x] for x in inputs])]

    def check_here(self, folder, flags, all_rows=ROWS):
        cases = list(self.cases(all_rows))
        results = self.run_here(folder, flags, [x for x, _ in cases])
        for (x, exact_for), y in zip(cases, results, strict=True):
            self.check(x, y, exact_for)


def schedule_of(cpu):
    return ["--cpu", "native", "--schedule-for", cpu]


NATIVE = tool.flags_of("native")
SCHEDULES = {
    "native": NATIVE,
    "sse2": tool.flags_of("sse2"),
    "avx2": schedule_of("haswell"),
    "avx_vnni": schedule_of("alderlake"),
    "avx512": schedule_of("skylake-avx512"),
    "avx512_vnni": schedule_of("znver4"),
}
QUICK = {"native", "sse2", "avx512_vnni"}


@pytest.mark.parametrize(
    "schedule",
    [pytest.param(name, marks=[pytest.mark.long] * (name not in QUICK)) for name in SCHEDULES],
)
def test_rows_that_only_the_run_knows(tmp_path, schedule):
    Products().check_here(tmp_path, SCHEDULES[schedule])


@pytest.mark.parametrize("rows", [1, 2, 7, 261])
def test_fixed_rows(tmp_path, rows):
    matrices = {name: MATRICES[name] for name in ("odd_bytes", "nibbles")}
    Products(matrices, rows).check_here(tmp_path, NATIVE, [rows])


def test_a_depth_that_goes_in_slices(tmp_path):
    matrices = {"bytes": Matrix(8, 5, 16384 + 40), "nibbles": Matrix(4, 5, 16384 + 40)}
    Products(matrices).check_here(tmp_path, NATIVE, [1, 30])


@pytest.mark.parametrize("flags", [["-O0"], ["--disable-pass", "pack-groups"]], ids=" ".join)
def test_the_decomposition_rounds_nothing(tmp_path, flags):
    products = Products()
    x = products.input(5)
    products.check(x, products.run_here(tmp_path, [*NATIVE, *flags], [x])[0], exact_for=(4, 8))


def test_rows_are_independent_and_keep_nan_and_infinity(tmp_path):
    products = Products()
    x = products.input(9)
    x[0, 40] = np.nan
    x[1, 3] = np.inf
    x[2, [3, 5]] = np.inf, -np.inf
    x[3, 74] = -np.inf
    x[4, 7] = 1e33
    x[5] = 0
    x[6] = products.whole_input(1, 4)[0] / np.abs(products.whole_input(1, 4)).max() * 1e-28
    together, *alone = products.run_here(tmp_path, NATIVE, [x, *x[:, None]])
    products.check(x, together)
    np.testing.assert_array_equal(together, np.concatenate(alone))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_an_epilogue_on_transposed_batches(tmp_path, precision):
    matrix = MATRICES["odd_bytes"]
    text = text_program(
        matrix.ops,
        "%part = pd_op.transpose(%x) {perm = [2, 0, 1]}",
        PRODUCT,
        "%sum = pd_op.add(%y, %residual)\n%z = pd_op.relu(%sum)",
        "%result = pd_op.transpose(%z) {perm = [1, 0, 2]}",
        inputs="%x: float32[T, 75, B], %residual: float32[B, T, 37]",
        outputs="%result",
    )
    flags = ["--name", tool.MODEL_NAME, *NATIVE, "--precision", precision]
    library = compile_model(text_file(tmp_path / "m.pir", text), tmp_path / "m.so", *flags)
    random = seeded("epilogue")
    for steps, batch in [(1, 1), (5, 3)]:
        x = random.standard_normal((steps, 75, batch), np.float32)
        residual = 100 * random.standard_normal((batch, steps, 37), np.float32)
        [[y]] = run_guarded(library, [[x, residual]])
        expected = np.maximum(x.transpose(2, 0, 1) @ matrix.values.T + residual, 0)
        np.testing.assert_allclose(y, expected.transpose(1, 0, 2), atol=0.2)


@pytest.mark.parametrize("form", ["float32", "8", "4"])
@pytest.mark.parametrize("is_tied", [True, False], ids=["tied", "table"])
def test_an_embedding_is_stored_once_and_as_narrow_as_it_is(tmp_path, form, is_tied):
    rows, depth = 1001, 250
    matrix = Matrix(4 if form == "4" else 8, rows, depth)
    # The scale must not be folded into a copy of the weights.
    head = "%z = pd_op.matmul(%rows, %w) {transpose_y = true}\n%y = pd_op.scale(%z) {scale = -1.0}"
    text = text_program(
        f"%w = {constant(matrix.values, 'float32')}" if form == "float32" else matrix.ops,
        "%rows = pd_op.embedding(%ids, %w)",
        head if is_tied else "%y = pd_op.abs(%rows)",
        inputs="%ids: int64[B, T]",
        outputs="%rows, %y",
    )
    path = text_file(tmp_path / "m.pir", text)
    library = compile_model(path, tmp_path / "m.so", "--name", tool.MODEL_NAME, *NATIVE)
    ids = np.array([[0, 15, 16], [1000, 517, 15]])
    [[found, y]] = run_guarded(library, [[ids]])
    expected = matrix.values[ids]
    np.testing.assert_array_equal(found, expected.astype(np.float32))
    if is_tied:
        error = np.abs(y + expected @ matrix.values.T).reshape(-1, rows)
        assert (error <= matrix.rounding_error(expected.reshape(-1, depth))).all()
    once = rows * depth * {"float32": 32, "8": 8.5, "4": 4.5}[form] / 8
    assert compile_model(path, tmp_path / "m.o", *NATIVE).stat().st_size < 1.1 * once + 30_000


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_tied_embedding_of_16_bit_floats_is_stored_once(tmp_path, dtype):
    # Whole numbers that both types hold, and an odd depth, which pairs of factors do not fill.
    table = seeded("16 bits").integers(-1, 2, (1001, 251))
    text = text_program(
        f"%w = {constant(table, dtype)}",
        "%rows = pd_op.embedding(%ids, %w)",
        "%products = pd_op.matmul(%rows, %w) {transpose_y = true}",
        "%y = pd_op.cast(%products) {dtype = float32}",
        inputs="%ids: int64[T]",
        outputs="%y",
    )
    path = text_file(tmp_path / "m.pir", text)
    library = compile_model(path, tmp_path / "m.so", "--name", tool.MODEL_NAME, *NATIVE)
    ids = np.array([0, 15, 16, 1000, 517])
    [[y]] = run_guarded(library, [[ids]])
    np.testing.assert_array_equal(y, table[ids] @ table.T)
    assert compile_model(path, tmp_path / "m.o", *NATIVE).stat().st_size < 2.2 * table.size + 30_000


def test_one_object_on_each_kind_of_arm_core(tmp_path):
    products = Products({name: MATRICES[name] for name in ("odd_bytes", "long_nibbles")})
    runner = arm_runner(tmp_path, products.text)
    # With no extension, and with the dot product.
    for cpu in ("cortex-a53", "cortex-a76"):
        for x, exact_for in products.cases([1, 7]):
            products.check(x, runner(x, emulator=arm_emulator(cpu))[1], exact_for)


@pytest.mark.parametrize(
    ("cpu", "instructions"),
    [
        ("x86-64-v3", [r"vpshufb\s.*ymm", r"vpmaddubsw\s.*ymm"]),
        ("znver4", [r"vpshufb\s.*zmm", r"vpdpbusd\s.*zmm", r"vpdpwssd\s.*zmm"]),
        ("cortex-a76", [r"tbl\s", r"sdot\s"]),
    ],
)
def test_the_instructions_of_each_cpu(tmp_path, cpu, instructions):
    is_arm = cpu.startswith("cortex")
    text = Products({name: MATRICES[name] for name in ("bytes", "nibbles")}).text
    flags = ["--cpu", cpu, *["--triple", ARM] * is_arm]
    code = compile_model(text_file(tmp_path / "m.pir", text), tmp_path / "m.o", *flags)
    listing = run(f"{ARM}-objdump" if is_arm else "objdump", "-d", "--no-show-raw-insn", code)
    for instruction in instructions:
        assert re.search(instruction, listing), instruction


@pytest.mark.parametrize("bits", [8, 4])
def test_merged_products(tmp_path, bits):
    # The last ends within a panel, so it stays apart.
    matrices = {"q": Matrix(bits, 48, 70), "k": Matrix(bits, 16, 70), "v": Matrix(bits, 20, 70)}
    tail = "%z = pd_op.max(%y) {axis = [1], keepdim = true}"
    ops = [
        with_prefix(name, f"{matrix.ops}\n{PRODUCT}\n{tail}").replace(f"%{name}.part", "%x")
        for name, matrix in matrices.items()
    ]
    text = text_program(*ops, inputs="%x: float32[M, 70]", outputs="%q.z, %k.z, %v.z")
    flags = ["--name", tool.MODEL_NAME, *NATIVE, "--dump-ir", tmp_path / "ir"]
    library = compile_model(text_file(tmp_path / "m.pir", text), tmp_path / "m.so", *flags)
    assert max((tmp_path / "ir").glob("*.pir")).read_text().count("prim.grouped_matmul") == 2
    x = Products(matrices).whole_input(200, bits)
    [results] = run_guarded(library, [[x]])
    for y, matrix in zip(results, matrices.values(), strict=True):
        np.testing.assert_allclose(y, (x @ matrix.values.T).max(1, keepdims=True), rtol=1e-4)


@pytest.mark.parametrize("form", ["float32", "4"])
def test_a_tied_embedding_before_and_within_a_loop(tmp_path, form):
    rows, depth = 1001, 250
    matrix = Matrix(4, rows, depth)
    layer = "%rows = pd_op.embedding(@ids, @w)\n%y = pd_op.matmul(%rows, @w) {transpose_y = true}"
    before, within = (with_prefix(name, layer).replace("@", "%") for name in ("before", "within"))
    text = text_program(
        f"%w = {constant(matrix.values, 'float32')}" if form == "float32" else matrix.ops,
        before,
        "%last = pd_op.while(%go, %before.y) region block(%total: none) {",
        within.replace("%ids", "%later"),
        "%sum = pd_op.add(%total, %within.y)\n%again = pd_op.logical_not(%go)",
        "cf.yield(%again, %sum) }",
        inputs="%ids: int64[T], %later: int64[T], %go: bool[]",
        outputs="%last",
    )
    path = text_file(tmp_path / "m.pir", text)
    library = compile_model(path, tmp_path / "m.so", "--name", tool.MODEL_NAME, *NATIVE)
    ids = np.array([[0, 15, 16], [1000, 517, 15]])
    [[y]] = run_guarded(library, [[*ids, np.array(True)]])
    x = matrix.values[ids]
    assert (np.abs(y - x.sum(0) @ matrix.values.T) <= sum(map(matrix.rounding_error, x))).all()
    once = rows * depth * (4 if form == "float32" else 4.5 / 8)
    assert compile_model(path, tmp_path / "m.o", *NATIVE).stat().st_size < 1.1 * once + 60_000
