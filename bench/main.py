"""Times pirc and its peers in alternation, and prints a Markdown table.

All run in float32 on the same CPUs, and must give the output of plain Paddle. Each peer runs in
the fastest of its settings that does. A ratio is the median over the rounds, with its 95% interval;
above 1, pirc is faster. $PIRC names the tool (default build/pirc), $PIRC_MODELS the models' folder.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from pathlib import Path

import report
import workloads
from contest import Contestant, DisagreementError, Loader, Peak, alternate, fastest_working
from harness import environment
from harness.tool import ToolError
from harness.worker import WorkerError
from lineup import PEERS, Lineup

CPUS = sorted(os.sched_getaffinity(0))
PEAK = "peak"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    parser.add_argument(
        "--workloads",
        nargs="+",
        choices=workloads.INPUT_SHAPES,
        default=workloads.DEFAULT_WORKLOADS,
        metavar="NAME",
        help="of %(choices)s; by default, those that need no stand-in weights",
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    parser.add_argument("--rounds", type=int, default=31, help="default: %(default)s")
    parser.add_argument(
        "--fixed-sizes",
        action="store_true",
        help="tell the engines the input's sizes in advance, even where the model lets them vary",
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not all(1 <= threads <= len(CPUS) for threads in arguments.threads):
        parser.error(f"--threads must be from 1 to {len(CPUS)}, the number of usable CPUs")
    if environment.MODELS is None and set(arguments.workloads) != {workloads.MATMUL}:
        parser.error("set PIRC_MODELS to the folder of models, or pass --workloads matmul")
    if not environment.PIRC.is_file():
        parser.error(f"{environment.PIRC} does not exist: run scripts/build, or set PIRC")
    return arguments


def measure(
    workload: workloads.Workload,
    lineup: Lineup,
    threads: int,
    peak: Peak,
    arguments: argparse.Namespace,
) -> report.Row:
    label = f"{workload.name}, {'x'.join(map(str, workload.input.shape))}"
    print(f"{label}, threads {threads}", file=sys.stderr)
    os.sched_setaffinity(0, CPUS[:threads])  # every engine's process inherits this
    with contextlib.ExitStack() as stack:

        def enter(setting: str, load: Loader) -> Contestant:
            contestant = Contestant(setting, load, workload.input, threads)
            return stack.enter_context(contextlib.closing(contestant))

        pirc = enter(report.PIRC, lineup.pirc)
        pirc.load()
        pirc.check(workload.expected)
        peers = {}
        for name, settings in (PEERS[peer] for peer in arguments.peers):
            candidates = [enter(f"{name} {how}", load) for how, load in settings(lineup).items()]
            if winner := fastest_working(candidates, workload.expected):
                peers[name] = winner
        contestants = {report.PIRC: pirc} | peers
        turns = {name: each.take_turn for name, each in contestants.items()}
        results = alternate(turns | {PEAK: peak.take_turn}, arguments.rounds)
        for contestant in contestants.values():
            contestant.check(workload.expected)
    chosen = {name: peer.setting for name, peer in peers.items()}
    return report.Row(label, threads, workload.flops, results.pop(PEAK), results, chosen)


def main() -> None:
    arguments = parse_arguments()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        peak = Peak(Path(scratch) / PEAK)
        peak.build()
        for name in arguments.workloads:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            workload = workloads.prepare(name, folder)
            lineup = Lineup(workload, folder, arguments.fixed_sizes)
            rows += [measure(workload, lineup, n, peak, arguments) for n in arguments.threads]
    print(report.table(rows, [PEERS[peer][0] for peer in arguments.peers]))
    if arguments.peers:
        print(f"\nThe peers' fastest working settings:\n\n{report.chosen_settings(rows)}")


if __name__ == "__main__":
    try:
        main()
    except (ToolError, WorkerError, DisagreementError) as error:
        sys.exit(f"bench/run: {error}")
