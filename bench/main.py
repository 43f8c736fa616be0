"""Times pirc and its peers in alternation, and prints Markdown tables.

All run on the same CPUs, and each peer in the fastest of its settings. In fp32 they must give the
output of plain Paddle; in bf16 and int8 their error is shown. A ratio is the median over the
rounds, with its 95% interval; above 1, pirc is faster. $PIRC names the tool (default build/pirc),
$PIRC_MODELS the models' folder.
"""

import argparse
import contextlib
import functools
import os
import sys
import tempfile
from pathlib import Path

import compile_scaling
import maps
import narrow
import narrow_report
import ocr
import report
import shape_speed
import start_up
import timing
import trial
import workspace
from decoder import comparison
from engines import Engine, Pirc
from harness import environment
from harness.compilation import Compilation, compile_model
from harness.tool import ToolError
from harness.worker import Worker, WorkerError
from interleaving import (
    CPUS,
    DisagreementError,
    EngineProcess,
    Timer,
    build_peak_meter,
    fastest_working,
    held_to,
    interleave,
)
from narrow_peers import NOTHING_SET, TITLES
from peers import PEERS, PeerSettings
from workloads import RECIPES, SUITES, Built, Exported, OfModel, Workload, kind_of, prepare

PIRC, PEAK = "pirc", "peak"
DETECTOR = "ppocr-v3-det"
# ONNX Runtime has no such setting, and keeps whatever the CPU has.
HOLD_PEERS_TO_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    parser.add_argument(
        "--workloads",
        nargs="+",
        choices=[*SUITES, *RECIPES],
        default=["core"],
        metavar="NAME",
        help=f"suites ({', '.join(SUITES)}; default: core) or workloads ({', '.join(RECIPES)})",
    )
    parser.add_argument(
        "--precision",
        nargs="+",
        choices=["fp32", "bf16", "int8"],
        default=["fp32"],
        help="default: fp32; bf16 and int8 may be given together, and then share their rounds",
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=[*PEERS, NOTHING_SET],
        help="default: all but openvino-fixed, which in fp32 is told the input's sizes in advance; "
        f"{NOTHING_SET}, for which nothing is set, runs beside bf16 and int8",
    )
    parser.add_argument("--rounds", type=int, default=31, help="default: %(default)s")
    parser.add_argument(
        "--seconds",
        type=float,
        default=timing.SAMPLE_SECONDS,
        help="how long an engine is timed in each round; default: %(default)s",
    )
    parser.add_argument(
        "--avx2", action="store_true", help="hold pirc, and the peers that allow it, to AVX2"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave pirc's libraries in DIR")
    parser.add_argument(
        "--quantized",
        type=Path,
        metavar="DIR",
        help="take pirc's quantised programs from DIR, and write there those that it lacks; "
        "by default, each build of pirc makes its own",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--shapes", action="store_true", help="time `pirc shapes` instead of compiled models"
    )
    instead.add_argument(
        "--scaling", action="store_true", help="time `pirc compile` on programs ten times apart"
    )
    instead.add_argument(
        "--start-up",
        action="store_true",
        help=f"instead, measure the time and memory that fresh processes take for {DETECTOR}",
    )
    instead.add_argument(
        "--ocr", action="store_true", help="instead, compare samples/ocr in int8 with float32"
    )
    instead.add_argument(
        "--decoder",
        nargs="*",
        choices=comparison.KINDS,
        help="instead, compare a language model with llama.cpp, with those weights; default: all",
    )
    parser.add_argument(
        "--prompt-rounds",
        type=int,
        default=31,
        help="the rounds for the prompt of --decoder, which take seconds; default: %(default)s",
    )
    arguments = parser.parse_args()
    names = (name for given in arguments.workloads for name in SUITES.get(given, [given]))
    arguments.workloads = list(dict.fromkeys(names))
    check_precision(parser, arguments)
    if min(arguments.rounds, arguments.prompt_rounds) < 1:
        parser.error("--rounds and --prompt-rounds must be at least 1")
    if arguments.decoder is not None and (arguments.avx2 or arguments.precision != ["fp32"]):
        parser.error("--avx2 and --precision do not apply to --decoder")
    if not all(1 <= threads <= len(CPUS) for threads in arguments.threads):
        parser.error(f"--threads must be from 1 to {len(CPUS)}, the number of usable CPUs")
    needs_models = any(isinstance(RECIPES[name], OfModel) for name in arguments.workloads)
    needs_models &= not arguments.scaling and arguments.decoder is None
    needs_models |= arguments.shapes or arguments.start_up or arguments.ocr
    if needs_models and environment.MODELS is None:
        parser.error("set PIRC_MODELS to the folder of models, or pass --workloads kernels")
    if not environment.PIRC.is_file():
        parser.error(f"{environment.PIRC} does not exist: run scripts/build, or set PIRC")
    return arguments


def check_precision(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Also gives the peers their default, which depends on it."""
    precisions = arguments.precision = list(dict.fromkeys(arguments.precision))
    is_narrow = precisions != ["fp32"]
    if is_narrow and "fp32" in precisions:
        parser.error("--precision fp32 goes alone; bf16 and int8 show pirc's float32 anyway")
    if is_narrow and (arguments.shapes or arguments.scaling or arguments.start_up or arguments.ocr):
        parser.error("--precision applies only to --workloads")
    if arguments.peers is None:
        arguments.peers = [*TITLES, *[NOTHING_SET] * is_narrow]
    if (unfit := "openvino-fixed" if is_narrow else NOTHING_SET) in arguments.peers:
        parser.error(f"{unfit} is no peer in {' or '.join(precisions)}")
    for name in arguments.workloads:
        if isinstance(recipe := RECIPES[name], Exported) and is_narrow:
            parser.error(f"{name} needs --precision fp32: it has no samples to measure errors on")
        if isinstance(recipe, OfModel):
            if recipe.stream and is_narrow:
                parser.error(f"{name} needs --precision fp32: otherwise the peers' sizes are fixed")
            if recipe.in_float and "int8" not in precisions:
                parser.error(f"{name} needs --precision int8")


def measure(
    workload: Workload,
    pirc: Engine,
    peers: dict[str, dict[str, Engine]],
    peak: Timer,
    threads: int,
    rounds: int,
    duration: float,
) -> report.Row:
    print(f"{workload.label}, threads {threads}", file=sys.stderr)
    with held_to(threads), contextlib.ExitStack() as stack:

        def enter(setting: str, engine: Engine) -> EngineProcess:
            process = EngineProcess(setting, engine, workload, threads)
            return stack.enter_context(contextlib.closing(process))

        processes = {PIRC: enter(PIRC, pirc)}
        processes[PIRC].load()
        for title, settings in peers.items():
            candidates = [enter(setting, engine) for setting, engine in settings.items()]
            if fastest := fastest_working(candidates):
                processes[title] = fastest
        timers: dict[str, Timer] = {
            name: functools.partial(each.sample, duration=duration)
            for name, each in processes.items()
        }
        samples = interleave(timers | {PEAK: peak}, range(rounds))
        for process in processes.values():
            process.check()
    results = {name: report.Result(each.setting, samples[name]) for name, each in processes.items()}
    flops = None if workload.stream else workload.flops
    return report.Row(workload.label, threads, flops, samples[PEAK], results.pop(PIRC), results)


def compile_workload(
    name: str, cpu: str, parent: Path
) -> tuple[Workload, Compilation, PeerSettings]:
    folder = parent.absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    workload = prepare(name)
    with Worker() as worker:
        flags = ["--cpu", cpu, *workload.shape_flags, *workload.compile_flags]
        compilation = worker.call(compile_model, workload.program, flags, folder)
    return workload, compilation, PeerSettings(workload)


def run_narrow(arguments: argparse.Namespace, cpu: str, scratch: Path) -> None:
    folder = (arguments.keep or scratch).absolute()
    quantized = arguments.quantized and arguments.quantized.absolute()
    options = narrow.Options(arguments.precision, arguments.peers, cpu, folder, quantized)
    if arguments.ocr:
        print(ocr.measure(options, arguments.threads, arguments.rounds))
        return

    peaks = {each: build_peak_meter(scratch, cpu, each) for each in options.precisions}
    fields = []
    for name in arguments.workloads:
        fields.append(narrow.gather(name, options))
        for threads in arguments.threads:
            narrow.measure(fields[-1], peaks, threads, arguments.rounds, arguments.seconds)
    print(*narrow_report.sections(fields, options.precisions), sep="\n\n")
    if any(engine == narrow.PIRC for field in fields for engine, _ in field.failures):
        sys.exit("bench/run: pirc did not run every workload")


def run(arguments: argparse.Namespace, scratch: Path) -> None:
    cpu = "x86-64-v3" if arguments.avx2 else "native"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if arguments.avx2:
        os.environ.update(HOLD_PEERS_TO_AVX2)
    if arguments.ocr or arguments.precision != ["fp32"]:
        run_narrow(arguments, cpu, scratch)
        return
    peers = [PEERS[name] for name in arguments.peers]
    if arguments.start_up:
        workload, compiled, peer_settings = compile_workload(
            DETECTOR, cpu, arguments.keep or scratch
        )
        engines = {
            name: engine for peer in peers for name, engine in peer.engines(peer_settings).items()
        }
        print(start_up.measure(workload, compiled.library, engines, arguments.rounds))
        return

    peak = build_peak_meter(scratch, cpu)
    rows: dict[str, list[report.Row]] = {}
    compilations = {}
    workspaces = []
    for name in arguments.workloads:
        workload, compiled, peer_settings = compile_workload(name, cpu, arguments.keep or scratch)
        compilations[name] = compiled
        if isinstance(recipe := RECIPES[name], Built) and recipe.is_transformer:
            workspaces += workspace.rows(workload, compiled.library)
        pirc = Pirc(compiled.library)
        settings = {peer.title: peer.engines(peer_settings) for peer in peers}
        if name in SUITES["second"]:  # a trial in each run would take longer than the rounds
            settings = {
                title: trial.only_fastest(engines, workload) for title, engines in settings.items()
            }
        for threads in arguments.threads:
            row = measure(
                workload, pirc, settings, peak, threads, arguments.rounds, arguments.seconds
            )
            rows.setdefault(kind_of(name), []).append(row)

    comparable = [peer.title for peer in peers if peer.is_comparable]
    for kind, of_kind in rows.items():
        print(f"## {kind}", report.ratio_table(of_kind, [peer.title for peer in peers]), sep="\n\n")
        if comparable:
            print("", report.against_fastest(of_kind, comparable), sep="\n")
        print("", report.engine_table(of_kind), "", sep="\n")
    if small := {
        name: each.library for name, each in compilations.items() if name in maps.PROGRAMS
    }:
        print("## rooflines", maps.roofline_table(small), "", sep="\n\n")
    if workspaces:
        print("## workspace", workspace.table(workspaces), "", sep="\n\n")
    print("## compiling", report.compile_table(compilations), sep="\n\n")


def main() -> None:
    arguments = parse_arguments()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            if arguments.shapes:
                print(shape_speed.measure(Path(scratch), arguments.rounds))
            elif arguments.scaling:
                print(compile_scaling.measure(Path(scratch), arguments.rounds))
            elif arguments.decoder is not None:
                weights = arguments.decoder or list(comparison.KINDS)
                rounds = arguments.rounds, arguments.prompt_rounds
                print(comparison.measure(weights, arguments.threads, *rounds))
            else:
                run(arguments, Path(scratch))
    except (ToolError, WorkerError, DisagreementError) as error:
        sys.exit(f"bench/run: {error}")


if __name__ == "__main__":
    main()
