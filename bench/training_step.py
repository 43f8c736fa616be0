"""Times a training step of the digit classifier, in pirc and in the fastest of Paddle's modes."""

import argparse
import itertools
import statistics
from pathlib import Path

import numpy as np

import report
import timing
from harness.worker import Worker
from interleaving import EngineProcess, fastest_working, interleave
from trainers import PaddleTrainer, PircTrainer
from workloads import Workload


def measure(batch: int, threads: int, rounds: int) -> list[str]:
    images = np.random.default_rng(0).integers(0, 17, (batch, 1, 8, 8)).astype(np.float32)
    with Worker() as reference:
        reference.call(timing.load, PaddleTrainer(static=False, onednn=False), [images], 1)
        workload = Workload("digits", Path(), [images], reference.call(timing.outputs), 0, [], None)
    peer = fastest_working(
        [
            EngineProcess(
                f"{'static' if static else 'dynamic'} graph{', oneDNN' if onednn else ''}",
                PaddleTrainer(static, onednn),
                workload,
                threads,
            )
            for static, onednn in itertools.product((False, True), repeat=2)
        ]
    )
    assert peer, "Paddle fails in every mode"
    ours = EngineProcess("pirc", PircTrainer(), workload, threads)
    try:
        ours.load()
        seconds = interleave({"pirc": ours.sample, "Paddle": peer.sample}, range(rounds))
    finally:
        ours.close()
        peer.close()
    ratios = [b / a for a, b in zip(seconds["pirc"], seconds["Paddle"], strict=True)]
    medians = [report.milliseconds(statistics.median(each)) for each in seconds.values()]
    return [workload.label, str(threads), *medians, peer.setting, report.estimate(ratios, 1)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 512])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=30)
    given = parser.parse_args()
    header = ["Workload", "Threads", "pirc, ms", "Paddle, ms", "Its fastest mode", "Paddle / pirc"]
    cases = itertools.product(given.batches, given.threads)
    print(report.table(header, [measure(*case, given.rounds) for case in cases]))
