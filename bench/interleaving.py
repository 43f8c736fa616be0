"""Interleaves the measurements of engines, so that a change in machine load affects all alike."""

import contextlib
import os
import random
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import timing
from engines import Engine
from harness.compare import Array
from harness.worker import Worker, WorkerError
from workloads import Workload

Timer = Callable[[int], float]  # from the round's number to its measurement
Name = TypeVar("Name")
Sample = TypeVar("Sample")

CPUS = sorted(os.sched_getaffinity(0))
TRIAL_ROUNDS = range(-7, 0)


class DisagreementError(Exception):
    """An engine's output is not Paddle's."""


def check_outputs(setting: str, outputs: list[Array], workload: Workload) -> None:
    for actual, expected in zip(outputs, workload.expected, strict=True):
        if problem := workload.difference(actual, expected):
            raise DisagreementError(f"{setting} disagrees with Paddle: {problem}")


@contextlib.contextmanager
def held_to(threads: int) -> Iterator[None]:
    """The processes that start meanwhile run on so many CPUs."""
    os.environ["OMP_NUM_THREADS"] = str(threads)
    os.sched_setaffinity(0, CPUS[:threads])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CPUS)
        del os.environ["OMP_NUM_THREADS"]


class EngineProcess:
    """An engine in one setting. Between samples its process is stopped, so no thread spins."""

    def __init__(self, setting: str, engine: Engine, workload: Workload, threads: int) -> None:
        self.setting = setting
        self.load_seconds = 0.0
        self._engine, self._workload, self._threads = engine, workload, threads
        self._worker = Worker()

    def call(self, function: Callable[..., Sample], *arguments: object) -> Sample:
        result = self._worker.call(function, *arguments)
        self._worker.pause()
        return result

    def start(self) -> None:
        """Loads the engine, and leaves its outputs unchecked."""
        inputs = self._workload.inputs
        self.load_seconds = self.call(timing.load, self._engine, inputs, self._threads)
        self.added_bytes = self.call(timing.added_bytes)

    def load(self) -> None:
        self.start()
        self.check()

    def check(self) -> None:
        check_outputs(self.setting, self.call(timing.outputs), self._workload)

    def outputs_for(self, arrays: list[Array]) -> list[list[Array]]:
        return self.call(timing.outputs_for, arrays)

    def sample(self, round_number: int, duration: float = timing.SAMPLE_SECONDS) -> float:
        if stream := self._workload.stream:
            return self.call(timing.run_stream, stream.sizes(round_number))
        return self.call(timing.repeat_input, duration)

    def least_cpu_seconds(self, _round_number: int) -> float:
        return self.call(timing.least_cpu_seconds)

    def close(self) -> None:
        self._worker.close()


def build_peak_meter(folder: Path, cpu: str, precision: str = "fp32") -> Timer:
    """Measures the machine's multiply-add rate in that precision, in operations a second."""
    source, executable = Path(__file__).with_name("peak.c"), folder / f"peak-{precision}"
    flags = ["-O2", f"-march={cpu}", "-ffp-contract=fast", "-pthread", f"-D{precision.upper()}"]
    subprocess.run(["cc", *flags, str(source), "-o", str(executable)], check=True)
    return lambda _: float(subprocess.check_output([executable]))


def interleave(
    timers: Mapping[Name, Callable[[int], Sample]], rounds: Iterable[int]
) -> dict[Name, list[Sample]]:
    """Each round takes one sample from each timer, in a new random order."""
    order = random.Random(0)
    results: dict[Name, list[Sample]] = {name: [] for name in timers}
    for number in rounds:
        for name in order.sample(list(timers), len(timers)):
            results[name].append(timers[name](number))
    return results


def load_working(candidates: list[EngineProcess]) -> list[EngineProcess]:
    """Closes those that fail to load, or that disagree with Paddle."""
    working = []
    for candidate in candidates:
        try:
            candidate.load()
            working.append(candidate)
        except (WorkerError, DisagreementError) as error:
            candidate.close()
            print(f"  {candidate.setting} fails: ...{str(error).strip()[-400:]}", file=sys.stderr)
    return working


def fastest_working(candidates: list[EngineProcess]) -> EngineProcess | None:
    """Times each setting of one engine briefly, and closes all but the fastest."""
    working = {candidate.setting: candidate for candidate in load_working(candidates)}
    if len(working) < 2:
        return next(iter(working.values()), None)
    trial = interleave({name: each.sample for name, each in working.items()}, TRIAL_ROUNDS)
    medians = {name: statistics.median(seconds) for name, seconds in trial.items()}
    for name, seconds in medians.items():
        print(f"  {name} takes {seconds * 1e3:.2f} ms in the trial", file=sys.stderr)
    fastest = working.pop(min(medians, key=medians.__getitem__))
    for slower in working.values():
        slower.close()
    return fastest
