"""The inline float32 functions, against NumPy's in float64, over the whole range of floats."""

import math

import numpy as np
import pytest

from harness import tool
from harness.guarded_run import run_guarded
from harness.ir_text import text_program
from harness.toolchain import arm_emulator, arm_runner

# Each function's reference, and its greatest error in units in the last place.
UNARY = {
    "acos": (np.arccos, 2),
    "acosh": (np.arccosh, 3),
    "asin": (np.arcsin, 3),
    "asinh": (np.arcsinh, 3),
    "atan": (np.arctan, 2),
    "atanh": (np.arctanh, 3),
    "cos": (np.cos, 3),
    "cosh": (np.cosh, 3),
    "erf": (np.vectorize(math.erf), 7),
    "exp": (np.exp, 3),
    "expm1": (np.expm1, 2),
    "log": (np.log, 2),
    "log1p": (np.log1p, 2),
    "sin": (np.sin, 3),
    "sinh": (np.sinh, 4),
    "tan": (np.tan, 4),
    "tanh": (np.tanh, 7),
}
BINARY = {"atan2": (np.arctan2, 3), "fmod": (np.fmod, 0), "pow": (np.power, 0.51)}
TINY, HUGE = np.finfo("f").tiny, np.finfo("f").max
EDGES = [0, TINY, 0.5, 1, 1.5, 2, 3, 88.7, 89.4, 2**20, 2**23 + 1, 2**24, HUGE, np.inf, np.nan]
EDGES = np.array([*EDGES, *np.negative(EDGES)], "f")


def any_floats(random, count):
    """All exponents are equally likely. Kernels take a subnormal for 0, so there are none."""
    x = random.integers(0, 2**32, count, "uint32").view("f")
    return x[np.isfinite(x) & (np.abs(x) >= TINY)]


def with_neighbours(x):
    x = np.asarray(x, "f")
    return np.concatenate([x, np.nextafter(x, np.float32(np.inf)), np.nextafter(x, -HUGE)])


def arguments():
    random = np.random.default_rng(0)
    uniform = [random.uniform(-limit, limit, 20_000) for limit in (1, 4, 90, 2**20)]
    near_one = 1 + np.outer([-1, 1], 10 ** random.uniform(-7, 0, 2_000)).ravel()
    # Here taking off the periods cancels all digits.
    quarter_turns = with_neighbours(random.integers(1, 2**20, 20_000) * (np.pi / 2))
    parts = [EDGES, any_floats(random, 50_000), *uniform, near_one, -near_one, quarter_turns]
    return np.concatenate(parts).astype("f")


def pairs():
    random = np.random.default_rng(1)
    wide = any_floats(random, 60_000)[:50_000].reshape(2, -1)
    bases = np.abs(wide[0])
    in_range = [bases, random.uniform(-130, 130, bases.size) / np.log2(bases)]
    near_one = [1 + random.uniform(-0.4, 0.4, 20_000), random.uniform(-300, 300, 20_000)]
    divisors = random.uniform(-9, 9, 5_000).astype("f")
    multiples = with_neighbours(divisors * random.integers(1, 2**22, 5_000).astype("f"))
    grids = [np.meshgrid(each, each) for each in (EDGES, np.arange(-40, 41))]
    parts = [wide, in_range, near_one, [multiples, np.tile(divisors, 3)]]
    parts += [np.reshape(grid, (2, -1)) for grid in grids]
    return list(np.concatenate(parts, axis=1).astype("f"))


def check(name, actual, operands, reference, most_ulps):
    with np.errstate(all="ignore"):
        exact = reference(*(each.astype("d") for each in operands))
        rounded = exact.astype("f")
        errors = np.abs(actual - exact) / np.spacing(np.minimum(np.abs(rounded), HUGE * 0.75))
    underflows = (np.abs(exact) < 2 * TINY) & (np.abs(actual) < 2 * TINY)
    is_right = np.where(np.isfinite(rounded), (errors <= most_ulps) | underflows, actual == rounded)
    is_right &= np.signbit(actual) == np.signbit(exact)
    wrong = np.flatnonzero(np.where(np.isnan(exact), ~np.isnan(actual), ~is_right))[:5]
    details = [each[wrong] for each in (*operands, actual, exact, errors)]
    assert wrong.size == 0, f"{name}: operands, results, exact values and errors: {details}"


@pytest.mark.parametrize("configuration", ["native", "sse2"])
@pytest.mark.parametrize(
    ("functions", "operands"), [(UNARY, lambda: [arguments()]), (BINARY, pairs)], ids=["x", "x_y"]
)
def test_functions_are_within_a_few_ulps(tmp_path, configuration, functions, operands):
    arrays = operands()
    names = ["%x", "%w"][: len(arrays)]
    program = tmp_path / "functions.pir"
    program.write_text(
        text_program(
            *(f"%{name} = prim.{name}({', '.join(names)})" for name in functions),
            inputs=", ".join(f"{name}: float32[N]" for name in names),
            outputs=", ".join(f"%{name}" for name in functions),
        )
    )
    backwards = [each[::-1].copy() for each in arrays]
    library = tool.compile_library(program, tmp_path, configuration)
    results, reversed_results = run_guarded(library, [arrays, backwards])
    for name, actual, other in zip(functions, results, reversed_results, strict=True):
        check(name, actual, arrays, *functions[name])
        np.testing.assert_array_equal(actual, other[::-1], f"{name} depends on its neighbours")


def test_functions_on_arm(tmp_path):
    both = np.c_[np.tile(arguments()[::7], (2, 1)), np.array(pairs())[:, ::3]]
    cases = {name: ["%a"] for name in UNARY} | {name: ["%a", "%b"] for name in BINARY}
    text = text_program(
        "%a = pd_op.slice(%x) {axes = [0], starts = [0], ends = [1]}",
        "%b = pd_op.slice(%x) {axes = [0], starts = [1], ends = [2]}",
        *(f"%{name} = prim.{name}({', '.join(operands)})" for name, operands in cases.items()),
        f"%y = prim.concat({', '.join(f'%{name}' for name in cases)}) {{axis = 0}}",
        inputs="%x: float32[2, N]",
        outputs="%y",
    )
    _, results = arm_runner(tmp_path, text)(both, emulator=arm_emulator("cortex-a53"))
    for (name, operands), actual in zip(cases.items(), results, strict=True):
        check(name, actual, both[: len(operands)], *(UNARY | BINARY)[name])
