"""Turns the rounds' measurements into Markdown tables."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.compilation import Compilation


@dataclass(frozen=True)
class Result:
    """One engine on one workload."""

    setting: str
    seconds: list[float]  # of a call, by round


@dataclass(frozen=True)
class Row:
    workload: str
    threads: int
    flops: int | None  # of a call, unless its sizes vary
    peak: list[float]  # FLOP/s, by round
    pirc: Result
    peers: dict[str, Result]  # lacks those that failed

    def ratios(self, peer: str) -> list[float]:
        pairs = zip(self.peers[peer].seconds, self.pirc.seconds, strict=True)
        return [theirs / ours for theirs, ours in pairs]

    def shares_of_peak(self, flops: int) -> list[float]:
        return [
            100 * flops / s / peak for s, peak in zip(self.pirc.seconds, self.peak, strict=True)
        ]


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """A 95% interval for the median, from order statistics; None if there are too few samples."""
    ordered, count = sorted(samples), len(samples)
    rank = 0
    while sum(math.comb(count, below) for below in range(rank + 1)) / 2**count <= 0.025:
        rank += 1
    return (ordered[rank - 1], ordered[-rank]) if rank else None


def ratio_table(rows: Sequence[Row], peers: Sequence[str]) -> str:
    header = ["Workload", "Threads", "pirc, ms", "FMA peak, GFLOP/s", "% of peak"]
    return table(
        header + [f"{peer} / pirc" for peer in peers],
        (
            [
                row.workload,
                str(row.threads),
                milliseconds(statistics.median(row.pirc.seconds)),
                f"{statistics.median(row.peak) / 1e9:.0f}",
                estimate(row.shares_of_peak(row.flops), 0) if row.flops else "",
                *(estimate(row.ratios(p), 2) if p in row.peers else "none" for p in peers),
            ]
            for row in rows
        ),
    )


def against_fastest(rows: Sequence[Row], comparable: Sequence[str]) -> str:
    """For each thread count, the geometric mean and the least of the ratios to the fastest peer."""
    by_threads: dict[int, list[float]] = {}
    for row in rows:
        if ratios := [
            statistics.median(row.ratios(peer)) for peer in comparable if peer in row.peers
        ]:
            by_threads.setdefault(row.threads, []).append(min(ratios))
    return table(
        ["Threads", "Fastest peer / pirc, geometric mean", "Least"],
        (
            [str(threads), f"{statistics.geometric_mean(ratios):.2f}", f"{min(ratios):.2f}"]
            for threads, ratios in by_threads.items()
        ),
    )


def engine_table(rows: Sequence[Row]) -> str:
    return table(
        ["Workload", "Threads", "Engine", "Call, ms"],
        (
            [
                row.workload,
                str(row.threads),
                result.setting,
                milliseconds(statistics.median(result.seconds)),
            ]
            for row in rows
            for result in (row.pirc, *row.peers.values())
        ),
    )


def compile_table(compilations: dict[str, Compilation]) -> str:
    return table(
        ["Workload", "Compile, s", "Compiler's peak memory, MB", "Library, MB"],
        (
            [
                name,
                f"{cost.seconds:.1f}",
                f"{cost.peak_bytes / 1e6:.0f}",
                f"{cost.library_bytes / 1e6:.1f}",
            ]
            for name, cost in compilations.items()
        ),
    )


def table(header: list[str], body: Iterable[list[str]]) -> str:
    words = ("Workload", "Engine", "Setting", "It computes in", "Reading")
    alignments = ["---" if title in words else "---:" for title in header]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignments, *body))


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{3 if seconds < 1e-3 else 2 if seconds < 1e-2 else 1}f}"


def estimate(samples: Sequence[float], digits: int) -> str:
    text = f"{statistics.median(samples):.{digits}f}"
    if interval := median_interval(samples):
        text += f" ({interval[0]:.{digits}f}-{interval[1]:.{digits}f})"
    return text
