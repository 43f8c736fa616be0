"""Times pirc in bfloat16 and int8, beside its own float32 and the peers, in the same rounds."""

import contextlib
import functools
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import cache
import trial
from engines import Pirc
from harness import environment
from harness.compilation import compile_model
from harness.tool import ToolError
from harness.worker import WorkerError
from interleaving import DisagreementError, EngineProcess, Timer, held_to, interleave
from narrow_peers import NOTHING_SET, NarrowSettings, UnsupportedError, with_nothing_set
from quantizers.for_pirc import quantize_with_pirc
from workloads import RECIPES, Exported, OfModel, Samples, Workload, kind_of, prepare, samples_for

PIRC, PEAK = "pirc", "peak"
# An engine's name, and the precision that it is asked for.
Key = tuple[str, str]
IN_FLOAT32, WITH_NOTHING_SET = (PIRC, "fp32"), (NOTHING_SET, "")


@dataclass(frozen=True)
class Options:
    precisions: list[str]
    peers: list[str]
    cpu: str
    folder: Path  # for pirc's libraries
    quantized: Path | None  # for its .pir files, in place of the cache


@dataclass
class Field:
    """The engines that run one workload, and why the others do not."""

    workload: Workload
    entrants: dict[Key, trial.Entrant] = field(default_factory=dict)
    failures: dict[Key, str] = field(default_factory=dict)
    library_bytes: dict[Key, int] = field(default_factory=dict)
    # By threads. For a peak, they are operations a second.
    seconds: dict[int, dict[Key, list[float]]] = field(default_factory=dict)

    def enter(self, key: Key, make: Callable[[], trial.Entrant]) -> None:
        print(f"  {' '.join(key)}", file=sys.stderr)
        try:
            self.entrants[key] = make()
        except (UnsupportedError, ToolError, WorkerError, DisagreementError) as error:
            self.fail(key, error)

    def fail(self, key: Key, error: Exception) -> None:
        self.entrants.pop(key, None)
        self.failures[key] = trial.reason_for(error)
        print(f"  {' '.join(key)} does not run: {self.failures[key]}", file=sys.stderr)


def quantized(name: str, program: Path, flags: list[str], samples: Path, kept: Path | None) -> Path:
    """The folder `kept` holds NAME.pir from then on, whichever compiler made it."""
    if kept is None:
        return cache.made(quantize_with_pirc, environment.PIRC, program, flags, samples, name)
    kept.mkdir(parents=True, exist_ok=True)
    if (path := kept / f"{name}.pir").exists():
        return path
    return quantize_with_pirc(environment.PIRC, program, flags, samples, name, kept)


def _pirc(
    field: Field, precision: str, workload: Workload, samples: Samples, options: Options
) -> trial.Entrant:
    recipe, program = RECIPES[workload.name], workload.program
    flags = ["--cpu", options.cpu, *workload.shape_flags, *workload.compile_flags]
    assert not isinstance(recipe, Exported)
    setting = ""
    if precision == "bf16":
        flags += ["--precision", precision]
    elif precision == "int8" and not _float_twin(workload):
        # What a layer of synthetic weights does to the outputs means nothing.
        limit = [] if recipe.is_trained else ["--max-error", "inf"]
        setting = " ".join(limit) or "default flags"
        quantizing = [*workload.shape_flags, *limit], samples.for_calibration, options.quantized
        program = quantized(workload.name, program, *quantizing)
    folder = options.folder / field.workload.name / precision
    folder.mkdir(parents=True, exist_ok=True)
    compiled = compile_model(program, flags, folder)
    field.library_bytes[PIRC, precision] = compiled.library_bytes
    engine = Pirc(compiled.library)
    with contextlib.closing(EngineProcess(PIRC, engine, workload, 1)) as process:
        process.start()
        return trial.Entrant(setting, engine, trial.error_of(process, samples))


def _float_twin(workload: Workload) -> str | None:
    recipe = RECIPES[workload.name]
    return recipe.in_float if isinstance(recipe, OfModel) else None


def gather(name: str, options: Options) -> Field:
    """Makes every engine's files, and chooses each peer's settings."""
    workload = prepare(name)
    print(workload.label, file=sys.stderr)
    samples, result = samples_for(workload), Field(workload)

    def enter_pirc(precision: str, of: Workload, inputs: Samples) -> None:
        result.enter((PIRC, precision), lambda: _pirc(result, precision, of, inputs, options))

    if twin := _float_twin(workload):
        in_float = prepare(twin)
        enter_pirc("fp32", in_float, samples_for(in_float))
        enter_pirc("int8", workload, samples)
        return result

    settings = NarrowSettings(workload, samples)

    def peer(key: Key) -> trial.Entrant:
        tried = with_nothing_set(workload) if key == WITH_NOTHING_SET else settings.of(*key)
        return trial.fastest(tried, workload, samples)

    for precision in ("fp32", *options.precisions):
        enter_pirc(precision, workload, samples)
    keys = [
        WITH_NOTHING_SET if each == NOTHING_SET else (each, precision)
        for each in options.peers
        for precision in options.precisions
    ]
    for key in dict.fromkeys(keys):
        result.enter(key, functools.partial(peer, key))
    return result


def measure(
    field: Field, peaks: dict[str, Timer], threads: int, rounds: int, duration: float
) -> None:
    """An engine that fails is left out, so that it costs no other figure."""
    timers: dict[Key, Timer] = {}
    if kind_of(field.workload.name) == "kernels":
        timers = {(PEAK, precision): peak for precision, peak in peaks.items()}
    with held_to(threads), contextlib.ExitStack() as stack:
        processes = {
            key: EngineProcess(entrant.setting, entrant.engine, field.workload, threads)
            for key, entrant in field.entrants.items()
        }
        for process in processes.values():
            stack.callback(process.close)
        with ThreadPoolExecutor(threads) as pool:
            starts = {key: pool.submit(process.start) for key, process in processes.items()}
        for key, start in starts.items():
            try:
                start.result()
                timers[key] = functools.partial(processes[key].sample, duration=duration)
            except WorkerError as error:
                field.fail(key, error)
        field.seconds[threads] = seconds = interleave(timers, range(rounds))
    medians = (
        f"{' '.join(key)} {statistics.median(seconds[key]) * 1e3:.3g}" for key in field.entrants
    )
    print(f"  threads {threads}, ms: {', '.join(medians)}", file=sys.stderr)
