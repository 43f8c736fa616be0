"""Chooses a peer's fastest setting, once for each kind of CPU."""

import contextlib
import inspect
import re
import sys
import textwrap
from dataclasses import dataclass

import numpy as np

import cache
import machine
import timing
from engines import Engine, PeerEngine
from harness.compare import Array, relative_error
from harness.worker import WorkerError
from interleaving import TRIAL_ROUNDS, DisagreementError, EngineProcess, held_to, interleave
from narrow_peers import Settings, UnsupportedError
from workloads import Samples, Workload

FLOAT_ROUNDS = 2


@dataclass(frozen=True)
class Entrant:
    setting: str
    engine: Engine
    error: float  # against plain Paddle's float32, on inputs that are not among the samples
    arithmetic: str = ""  # what a peer says that it computes in


def error_of(process: EngineProcess, samples: Samples) -> float:
    """The relative L2 error of the worst output, over all the inputs together."""

    def joined(runs: list[list[Array]]) -> list[Array]:
        return [np.concatenate(output, axis=None) for output in zip(*runs, strict=True)]

    actual, expected = joined(process.outputs_for(samples.others)), joined(samples.expected)
    if [each.shape for each in actual] != [each.shape for each in expected]:
        raise DisagreementError("its outputs have other sizes than Paddle's")
    if not all(np.isfinite(each).all() for each in actual):
        raise DisagreementError("its outputs are not finite")
    return max(map(relative_error, actual, expected))


def reason_for(error: Exception) -> str:
    """One line, from a traceback or from the log of a process that crashed."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    if "\nthe process " in text:
        lines = [*re.findall(r"\[ERROR\].*", text)[:1], text.splitlines()[-1]]
    elif "\nexit status " in text:  # after pirc's command line
        lines = text.strip().splitlines()[-1:]
    else:
        lines = re.split(r"^(?=[\w.]+(?:Error|Exception|Failure):)", text, flags=re.MULTILINE)[-1:]
    step = f"{error.step}: " if isinstance(error, cache.StepError) else ""
    return step + textwrap.shorten(" ".join(lines), 400)


def fastest(settings: Settings, workload: Workload, samples: Samples) -> Entrant:
    """Raises UnsupportedError, with the first setting's reason, if none works."""
    engines, failures = {}, {}
    for setting, make in settings.items():
        try:
            engines[setting] = make()
        except WorkerError as error:
            failures[setting] = reason_for(error)
    key = engines, workload.inputs, samples.others, samples.expected, machine.description()
    trial = cache.remembered(
        "trial", (*key, timing.least_cpu_seconds), lambda _: _try_out(engines, workload, samples)
    )
    failures |= trial.failures
    for setting, reason in failures.items():
        print(f"    {setting} fails: {reason}", file=sys.stderr)
    for setting, seconds in trial.seconds.items():
        figures = (
            f"{seconds * 1e3:.3g} ms in the trial, with an error of {trial.errors[setting]:.2g}"
        )
        print(f"    {setting} takes {figures}", file=sys.stderr)
    if not trial.seconds:
        raise UnsupportedError(next(iter(failures.values())))
    best = min(trial.seconds, key=trial.seconds.__getitem__)
    return Entrant(best, engines[best], trial.errors[best], trial.arithmetic)


def only_fastest(engines: dict[str, Engine], workload: Workload) -> dict[str, Engine]:
    """In float32, the setting that gives Paddle's outputs in the least CPU time on one thread."""

    def try_out(engine: Engine) -> float | str:
        with held_to(1), contextlib.closing(EngineProcess("it", engine, workload, 1)) as process:
            try:
                process.load()
                return min(map(process.least_cpu_seconds, range(FLOAT_ROUNDS)))
            except (WorkerError, DisagreementError) as error:
                if cache.is_accident(error):
                    raise
                return reason_for(error)

    def outcome_of(engine: Engine) -> float | str:
        # The engine's own code, since its module also imports what only pirc needs.
        setting = inspect.getsource(type(engine)), vars(engine)
        key = setting, workload.inputs, workload.expected, machine.description()
        return cache.remembered("float-trial", key, lambda _: try_out(engine))

    if len(engines) < 2:
        return engines
    seconds = {}
    for setting, engine in engines.items():
        if isinstance(outcome := outcome_of(engine), str):
            print(f"  {setting} fails: {outcome}", file=sys.stderr)
        else:
            print(f"  {setting} takes {outcome * 1e3:.2f} ms in the trial", file=sys.stderr)
            seconds[setting] = outcome
    return {setting: engines[setting] for setting in sorted(seconds, key=seconds.__getitem__)[:1]}


@dataclass(frozen=True)
class _Trial:
    seconds: dict[str, float]
    errors: dict[str, float]
    failures: dict[str, str]
    arithmetic: str  # of the fastest


def _try_out(engines: dict[str, PeerEngine], workload: Workload, samples: Samples) -> _Trial:
    """By the least CPU time on one thread, which other work on the machine hardly changes."""
    processes, errors, failures = {}, {}, {}
    with held_to(1), contextlib.ExitStack() as stack:
        for setting, engine in engines.items():
            process = EngineProcess(setting, engine, workload, 1)
            stack.callback(process.close)
            try:
                process.start()
                errors[setting] = error_of(process, samples)
                processes[setting] = process
            except (WorkerError, DisagreementError) as error:
                if cache.is_accident(error):
                    raise
                failures[setting] = reason_for(error)
        timers = {setting: process.least_cpu_seconds for setting, process in processes.items()}
        rounds = interleave(timers, TRIAL_ROUNDS if len(timers) > 1 else [0])
        seconds = {setting: min(each) for setting, each in rounds.items()}
        best = min(seconds, key=seconds.__getitem__, default=None)
        arithmetic = processes[best].call(engines[best].arithmetic) if best else ""
    return _Trial(seconds, errors, failures, arithmetic)
