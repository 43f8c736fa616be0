"""Times engines in turns, so that whatever the machine does to one, it does to all."""

import gc
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from engines import Call
from harness.compare import Array, difference
from harness.worker import Worker, WorkerError

Loader = Callable[[Array, int], Call]

WARM_UP_SECONDS = 0.02
TURN_SECONDS = 0.06
TRIAL_ROUNDS = 7

# In an engine's process, what it has loaded.
_array: Array
_call: Call


class DisagreementError(Exception):
    """An engine's output is not Paddle's."""


class Contestant:
    """An engine in one setting. Its process is paused between turns, spinning threads and all."""

    def __init__(self, setting: str, load: Loader, array: Array, threads: int) -> None:
        self.setting = setting
        self._arguments = load, array, threads
        self._worker = Worker()

    def load(self) -> None:
        self._worker.call(_load, *self._arguments)
        self._worker.pause()

    def check(self, expected: Array) -> None:
        output = self._worker.call(_output)
        self._worker.pause()
        if problem := difference(output, expected):
            raise DisagreementError(f"{self.setting} disagrees with Paddle: {problem}")

    def take_turn(self) -> float:
        seconds = self._worker.call(_median_seconds)
        self._worker.pause()
        return seconds

    def close(self) -> None:
        self._worker.close()


@dataclass(frozen=True)
class Peak:
    """The program that measures the machine's multiply-add rate."""

    executable: Path

    def build(self) -> None:
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        source = Path(__file__).with_name("peak.c")
        subprocess.run(["cc", *flags, str(source), "-o", str(self.executable)], check=True)

    def take_turn(self) -> float:
        return float(subprocess.check_output([self.executable]))


def alternate(turns: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each round gives each a turn, in a new order, so that none always follows the same other."""
    order = random.Random(0)
    results: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(rounds):
        for name in order.sample(list(turns), len(turns)):
            results[name].append(turns[name]())
    return results


def fastest_working(candidates: list[Contestant], expected: Array) -> Contestant | None:
    """Holds a short trial among one engine's settings, and closes all but the winner."""
    working = {}
    for candidate in candidates:
        try:
            candidate.load()
            candidate.check(expected)
            working[candidate.setting] = candidate
        except (WorkerError, DisagreementError) as error:
            candidate.close()
            print(f"  {candidate.setting} fails: ...{str(error).strip()[-400:]}", file=sys.stderr)
    if len(working) < 2:
        return next(iter(working.values()), None)
    trial = alternate({name: each.take_turn for name, each in working.items()}, TRIAL_ROUNDS)
    medians = {name: statistics.median(seconds) for name, seconds in trial.items()}
    for name, seconds in medians.items():
        print(f"  {name} takes {seconds * 1e3:.2f} ms in the trial", file=sys.stderr)
    winner = working.pop(min(medians, key=medians.__getitem__))
    for loser in working.values():
        loser.close()
    return winner


def _load(load: Loader, array: Array, threads: int) -> None:
    global _array, _call
    _array = array  # engines share its memory
    _call = load(array, threads)
    for _ in range(3):  # the first calls choose kernels and allocate
        _call()
    gc.disable()


def _output() -> Array:
    return _call()


def _median_seconds() -> float:
    """The calls before those that count wake the engine's threads and refill the caches."""
    _time_calls(WARM_UP_SECONDS)
    return statistics.median(_time_calls(TURN_SECONDS))


def _time_calls(duration: float) -> list[float]:
    seconds: list[float] = []
    end = time.perf_counter() + duration
    while (start := time.perf_counter()) < end or not seconds:
        _call()
        seconds.append(time.perf_counter() - start)
    return seconds
