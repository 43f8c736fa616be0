"""Short axes, transpositions and gathers, in which the CPU's kernels shuffle their lanes.

The buffers are guarded, so a wide load that reaches too far is a crash.
"""

import numpy as np
import pytest

from harness import tool
from harness.guarded_run import run_guarded
from harness.ir_text import text_program, with_prefix
from harness.toolchain import arm_emulator, arm_runner

CONFIGURATIONS = [each for each in tool.CONFIGURATIONS if each not in ("O0", "unplanned")]
# Less than a vector, whole vectors, and more than a task.
ROWS = (0, 1, 7, 16, 83)


def softmax(x):
    grown = np.exp(x - x.max(-1, keepdims=True))
    return grown / grown.sum(-1, keepdims=True)


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def sliced(name, source, start, end, step=1):
    bounds = f"axes = [1], starts = [{start}], ends = [{end}], strides = [{step}]"
    return f"%{name} = pd_op.strided_slice(%{source}) {{{bounds}}}"


def run_cases(tmp_path, configuration, cases, make_input):
    """A case is its input's type and shape, the ops that make %y of %x, and their reference."""
    program = tmp_path / "cases.pir"
    program.write_text(
        text_program(
            *(with_prefix(f"c{i}", case[2]) for i, case in enumerate(cases)),
            inputs=", ".join(
                f"%c{i}.x: {dtype}[{', '.join(map(str, shape))}]"
                for i, (dtype, shape, *_) in enumerate(cases)
            ),
            outputs=", ".join(f"%c{i}.y" for i in range(len(cases))),
        )
    )
    runs = [
        [
            make_input([rows if size == "N" else size for size in shape]).astype(dtype)
            for dtype, shape, *_ in cases
        ]
        for rows in ROWS
    ]
    results = run_guarded(tool.compile_library(program, tmp_path, configuration), runs)
    for inputs, outputs in zip(runs, results, strict=True):
        for (dtype, _, ops, reference), x, y in zip(cases, inputs, outputs, strict=True):
            with np.errstate(all="ignore"):
                expected = reference(x.astype("d") if dtype == "float32" else x)
            np.testing.assert_allclose(y, expected, 1e-4, 1e-5, err_msg=f"{ops} on {x.shape}")
    return runs, results


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_reductions_of_short_rows(tmp_path, configuration):
    kinds = [
        ("%y = pd_op.softmax(%x)", softmax, (2, 3, 4, 5, 17, 32, 49)),
        ("%y, %m, %v = pd_op.layer_norm(%x) {begin_norm_axis = 1}", standardized, (7, 96)),
        ("%y = pd_op.argmax(%x) {axis = 1}", lambda x: x.argmax(1), (2, 4, 19)),
        ("%y = pd_op.max(%x) {axis = [1]}", lambda x: x.max(1), (3, 9)),
        ("%y = pd_op.prod(%x) {axis = [1]}", lambda x: x.prod(1), (2,)),
    ]
    cases = [("float32", ["N", n], ops, f) for ops, f, lengths in kinds for n in lengths]
    cases += [
        ("float64", ["N", 5], "%y = pd_op.softmax(%x)", softmax),
        ("int64", ["N", 6], "%y = pd_op.sum(%x) {axis = [1]}", lambda x: x.sum(1)),
        ("bool", ["N", 3], "%y = pd_op.all(%x) {axis = [1]}", lambda x: x.all(1)),
    ]
    random = np.random.default_rng(0)

    def rows_that_repeat(shape):
        x = random.normal(0, 3, (5, shape[1])).round(1)
        return x[np.arange(shape[0]) % 5]

    _, results = run_cases(tmp_path, configuration, cases, rows_that_repeat)
    for y in results[-1]:
        np.testing.assert_array_equal(y[5:], y[:-5], "a row's result depends on its place")


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_a_nan_stays_in_its_row(tmp_path, configuration):
    def with_nans(shape):
        x = np.random.default_rng(0).normal(size=shape)
        rows = np.arange(0, shape[0], 3)
        x[rows, rows % shape[1]] = np.nan
        return x

    cases = [
        ("float32", ["N", 2], "%y = pd_op.softmax(%x)", softmax),
        ("float32", ["N", 5], "%y = pd_op.min(%x) {axis = [1]}", lambda x: x.min(1)),
    ]
    run_cases(tmp_path, configuration, cases, with_nans)


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_moves_of_every_type(tmp_path, configuration):
    transpose = "%y = pd_op.transpose(%x) {perm = [1, 0]}"
    shapes = [["N", 2], ["N", 3], ["N", 21], [2, "N"], [3, "N"], [4, "N"], [6, "N"], ["N", "N"]]
    cases = [("float32", shape, transpose, np.transpose) for shape in shapes]
    for dtype in ("int64", "float16", "uint8", "bool"):
        cases += [(dtype, shape, transpose, np.transpose) for shape in (["N", 3], [4, "N"])]
    corners = [sliced("a", "x", 0, 2), sliced("b", "x", 2, 4), "%d = pd_op.subtract(%b, %a)"]
    corners += ["%l = builtin.combine(%d, %a)", "%y = pd_op.concat(%l) {axis = 1}"]
    cases += [
        ("float32", [3, "N"], "%y = pd_op.flip(%x) {axis = [1]}", lambda x: x[:, ::-1]),
        ("float32", [3, "N"], sliced("y", "x", 0, 1000, 2), lambda x: x[:, ::2]),
        ("float32", ["N", 4], sliced("y", "x", 1, 3), lambda x: x[:, 1:3]),
        ("float32", ["N", 4], sliced("y", "x", 3, 4), lambda x: x[:, 3:]),
        ("float32", ["N", 4], "\n".join(corners), lambda x: np.c_[x[:, 2:] - x[:, :2], x[:, :2]]),
        (
            "float32",
            [2, "N"],
            "%y = pd_op.repeat_interleave(%x) {repeats = 2, axis = 1}",
            lambda x: x.repeat(2, 1),
        ),
    ]
    random = np.random.default_rng(0)
    run_cases(tmp_path, configuration, cases, lambda shape: random.integers(0, 5, shape) * 50)


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_indices_beyond_32_bits_keep_their_order(tmp_path, configuration):
    """A kernel compares in int32 where it can."""
    values = np.array([0, 1, 39, 40, -1, 2.0**31, -(2.0**31), 2.0**32, 2.0**32 + 512, -(2.0**40)])
    one_hot = "%h = pd_op.one_hot(%x) {num_classes = 40, allow_out_of_range = true}"
    whole = "%i = pd_op.cast(%x) {dtype = int64}\n%n = prim.iota() {size = 40}"
    classes = np.arange(40)
    cases = [
        (
            "int64",
            ["N", 3],
            f"{one_hot}\n%y = pd_op.sum(%h) {{axis = [{axis}]}}",
            lambda x, axis=axis: (x[..., None] == classes).sum(axis),
        )
        for axis in (1, 2)
    ]
    for name, compare in (("less_than", np.less), ("greater_equal", np.greater_equal)):
        ops = f"{whole}\n%y = pd_op.{name}(%i, %n)"
        cases.append(("float32", ["N", 40], ops, lambda x, f=compare: f(x, classes)))
    random = np.random.default_rng(0)
    run_cases(tmp_path, configuration, cases, lambda shape: random.choice(values, shape))


@pytest.mark.parametrize("configuration", ["native", "sse2"])
def test_counts_of_many_classes(tmp_path, configuration):
    one_hot = "%h = pd_op.one_hot(%x) {num_classes = 70, allow_out_of_range = true}"
    cases = [
        (
            "int64",
            ["N", 9],
            f"{one_hot}\n%y = pd_op.sum(%h) {{axis = {axes}}}",
            lambda x, axes=axes: (x[..., None] == np.arange(70)).sum(tuple(axes)),
        )
        for axes in ([0], [1], [2], [0, 1], [1, 2])
    ]
    random = np.random.default_rng(0)
    ids = [0, 1, 1, 35, 69, 70, -1, 2**32]
    run_cases(tmp_path, configuration, cases, lambda shape: random.choice(ids, shape))


@pytest.mark.parametrize("configuration", ["native", "sse2"])
def test_windows_that_overlap(tmp_path, configuration):
    """The wide ones are reduced row by row, and the others as slices."""

    def case(kind, combine, width):
        def pooled(x):
            margins = [(0, 0), (0, 0), (2, 2), (width // 2, width // 2)]
            padded = np.ma.masked_invalid(np.pad(x, margins, constant_values=np.inf))
            taps = [padded[..., i : i + 6, j : j + 21 : 2] for i in range(5) for j in range(width)]
            return combine(np.ma.stack(taps), axis=0).filled(0)

        window = f"kernel_size = [5, {width}], strides = [1, 2], paddings = [2, {width // 2}]"
        ops = f'%y = pd_op.pool2d(%x) {{{window}, pooling_type = "{kind}", exclusive = true}}'
        return "float32", ["N", 3, 6, 21], ops, pooled

    kinds = (("max", np.ma.max), ("avg", np.ma.mean))
    cases = [case(*kind, width) for kind in kinds for width in (3, 17)]
    random = np.random.default_rng(0)
    run_cases(tmp_path, configuration, cases, lambda shape: random.normal(size=shape))


def test_short_rows_on_arm(tmp_path):
    text = text_program(
        sliced("pair", "x", 0, 2),
        "%a = pd_op.softmax(%pair)",
        "%b = pd_op.softmax(%x)",
        "%c = pd_op.max(%x) {axis = [1], keepdim = true}",
        "%all = prim.concat(%a, %b, %c) {axis = 1}",
        "%y = pd_op.transpose(%all) {perm = [1, 0]}",
        inputs="%x: float32[N, 7]",
        outputs="%y",
    )
    x = np.random.default_rng(0).normal(size=(ROWS[-1], 7)).astype("f")
    _, y = arm_runner(tmp_path, text)(x, emulator=arm_emulator("cortex-a53"))
    np.testing.assert_allclose(y.T, np.c_[softmax(x[:, :2]), softmax(x), x.max(1)], 1e-5)
