"""What a model keeps between calls, its state and its generator; and what it prints."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pirc
from building import compiled, program_of
from harness.toolchain import succeeds_in_a_fork
from pirc import ops

ONE = np.ones(1, np.float32)


def accumulate(x):
    total = pirc.read_state("total", np.zeros(50_000, np.float32)) + x
    pirc.write_state("total", total)
    return total.max()


@pytest.fixture(scope="module")
def compiled_accumulator():
    return compiled(accumulate, x=[1])


@pytest.fixture
def accumulator(compiled_accumulator):
    compiled_accumulator.reset_state()
    return compiled_accumulator


def test_state_is_listed_read_set_and_reset(accumulator):
    assert accumulator.state == (pirc.TensorInfo("total", "float32", (50_000,)),)
    assert [accumulator(ONE), accumulator(ONE)] == [1, 2]
    saved = accumulator.get_state()
    accumulator.release_memory()
    assert accumulator(ONE) == 3
    accumulator.set_state(saved)
    assert accumulator(ONE) == 3
    accumulator.reset_state()
    assert accumulator(ONE) == 1


def test_threads_share_one_state(accumulator):
    with ThreadPoolExecutor(4) as threads:
        counts = threads.map(lambda _: int(accumulator(ONE)), range(400))
    assert sorted(counts) == list(range(1, 401))


def test_a_forked_child_goes_on_from_its_parents_state(accumulator):
    def count_on():
        assert accumulator(ONE) == 2

    accumulator(ONE)
    assert succeeds_in_a_fork(count_on)
    count_on()


def test_a_cache_grows_and_a_setting_stays():
    def step(x):
        cache = pirc.read_state("cache", np.zeros((0, 2), np.float32), varying=[0])
        cache = ops.concat([cache, x * pirc.read_state("gain", 1.0)])
        pirc.write_state("cache", cache)
        return cache

    model = compiled(step, x=["N", 2])
    model(np.ones((1, 2), np.float32))
    model.set_state({"gain": 3.0})
    assert model(np.ones((2, 2), np.float32)).tolist() == [[1, 1], [3, 3], [3, 3]]

    with pytest.raises(pirc.InputError, match=r'state "gain" is float32\[\], but the value is int'):
        model.set_state({"cache": np.zeros((1, 2), np.float32), "gain": np.array(1)})
    with pytest.raises(TypeError, match='no state "gian"; it has "cache", "gain"'):
        model.set_state({"gian": 1.0})
    assert model.get_state()["cache"].shape == (3, 2)


@pytest.mark.parametrize("pairs", [{"y1": "past"}, "y1=past", ["y1=past"]])
def test_an_output_is_kept_as_the_next_calls_input(pairs):
    def step(x, past):
        longer = ops.concat([past, x], axis=1)
        return longer * 2.0, longer

    program = program_of(step, x=["N", 1], past=["N", "P"])
    model = pirc.compile(program, state=pairs, threads=1)
    assert [model(ONE[None] * i).tolist() for i in (1, 2)] == [[[2]], [[2, 4]]]
    assert model.get_state()["past"].tolist() == [[1, 2]]
    model.reset_state()
    assert model(np.ones((2, 1), np.float32)).tolist() == [[2], [2]]


def test_lost_state_raises_until_it_is_reset():
    def step(x, i):
        total = pirc.read_state("total", [0.0, 0.0]) + x
        pirc.write_state("total", total)
        return ops.gather(total, i)

    model = compiled(step, x=[1], i=([1], "int64"))
    with pytest.raises(pirc.InputError):
        model(ONE, 2)
    with pytest.raises(pirc.StateLostError, match="total"):
        model(ONE, 0)
    model.reset_state()
    assert model(ONE, 0) == 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x, s: pirc.write_state("s", ops.concat([s, x])), "list the axes that change"),
        (lambda x, s: pirc.write_state("t", x), "no state called"),
        (lambda x, s: pirc.read_state("s", [0.0]), "already"),
        (lambda x, s: [pirc.write_state("s", x) for _ in range(2)], "written already"),
        (lambda x, s: pirc.cond(x > 0, lambda: pirc.write_state("s", x), list), "inside a branch"),
    ],
)
def test_misused_state_is_refused_where_it_is_built(build, message):
    with pirc.Program(), pytest.raises(pirc.InputError, match=message):
        build(pirc.data("x", [1]), pirc.read_state("s", [0.0]))


def test_a_seed_repeats_the_numbers_and_no_two_calls_share_them():
    program = program_of(lambda: ops.gaussian([20_000]))
    model = pirc.compile(program, seed=0, threads=1)
    first = [model()[0], model()[0]]
    model.seed(0)
    assert [model()[0], model()[0]] == first
    with ThreadPoolExecutor(4) as threads:
        later = set(threads.map(lambda _: model()[:4].tobytes(), range(100)))
    assert len(later) == 100
    assert pirc.compile(program)()[0] != first[0]


def test_print_goes_to_standard_output(capsys):
    compiled(lambda x: ops.print(x + 1, message="数字"), x=[1])(ONE)
    shown = capsys.readouterr().out
    assert "  - message: 数字\n" in shown
    assert shown.endswith("  - data: [2]\n")
