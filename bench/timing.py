"""What runs inside an engine's process: loading it, and timing its calls."""

import gc
import importlib
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engines import Bind, Call, Engine
from harness.compare import Array

SAMPLE_SECONDS = 0.06


@dataclass
class _Loaded:
    inputs: list[Array]
    bind: Bind
    call: Call
    bytes_before: int


_loaded: _Loaded


def load(engine: Engine, inputs: list[Array], threads: int) -> float:
    """Returns the seconds from a model's file to being ready for a first call."""
    global _loaded
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or OpenVINO reports home
    bytes_before = _memory("VmRSS")
    importlib.import_module(engine.package)
    start = time.perf_counter()
    bind = engine.load(threads)
    seconds = time.perf_counter() - start
    _loaded = _Loaded(inputs, bind, bind(*inputs), bytes_before)
    for _ in range(3):  # the first calls choose kernels and allocate
        _loaded.call()
    gc.disable()
    return seconds


def outputs() -> list[Array]:
    _loaded.call = _loaded.bind(*_loaded.inputs)
    return _loaded.call()


def added_bytes() -> int:
    """How far the engine, its libraries included, has raised the process's peak resident size."""
    return _memory("VmHWM") - _loaded.bytes_before


def outputs_for(arrays: list[Array]) -> list[list[Array]]:
    results = [[np.array(output) for output in _loaded.bind(array)()] for array in arrays]
    _loaded.call = _loaded.bind(*_loaded.inputs)
    return results


def repeat_input(duration: float = SAMPLE_SECONDS) -> float:
    """The median seconds of a call. Earlier calls wake the engine's threads and fill the caches."""
    first = _time_calls(duration / 3)[0]
    if first > 5 * duration:  # waking is no part of so long a call
        return first
    return statistics.median(_time_calls(duration))


def least_cpu_seconds() -> float:
    return min(_time_calls(SAMPLE_SECONDS / 2, time.process_time))


def run_stream(sizes: list[tuple[int, int]]) -> float:
    """The mean seconds of a call, each on a corner of the input that has another size."""
    arrays = [np.array(_loaded.inputs[0][:, :, :height, :width]) for height, width in sizes]
    return run_each(arrays) / len(arrays)


def run_each(arrays: list[Array]) -> float:
    """The seconds of all the calls."""
    start = time.perf_counter()
    for array in arrays:
        _loaded.bind(array)()
    return time.perf_counter() - start


def _time_calls(duration: float, clock: Callable[[], float] = time.perf_counter) -> list[float]:
    seconds: list[float] = []
    end = clock() + duration
    while (start := clock()) < end or not seconds:
        _loaded.call()
        seconds.append(clock() - start)
    return seconds


def _memory(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024
