"""Turns the rounds' measurements into a Markdown table."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

PIRC = "pirc"


@dataclass(frozen=True)
class Row:
    workload: str
    threads: int
    flops: int
    peak: list[float]  # FLOP/s, by round
    seconds: dict[str, list[float]]  # by engine and round; lacks the engines that failed
    settings: dict[str, str]


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """A 95% interval for the median, from order statistics; None if there are too few samples."""
    ordered, count = sorted(samples), len(samples)
    rank = 0
    while sum(math.comb(count, below) for below in range(rank + 1)) / 2**count <= 0.025:
        rank += 1
    return (ordered[rank - 1], ordered[-rank]) if rank else None


def table(rows: Sequence[Row], peers: Sequence[str]) -> str:
    header = ["Workload", "Threads", "GFLOP", "FMA peak, GFLOP/s", "pirc, ms", "pirc, % of peak"]
    for peer in peers:
        header += [f"{peer}, ms", f"{peer} / pirc"]
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *(_cells(row, peers) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def chosen_settings(rows: Sequence[Row]) -> str:
    return "\n".join(
        f"- {row.workload}, threads {row.threads}: {'; '.join(row.settings.values())}"
        for row in rows
    )


def _cells(row: Row, peers: Sequence[str]) -> list[str]:
    own = row.seconds[PIRC]
    shares = [100 * row.flops / time / peak for time, peak in zip(own, row.peak, strict=True)]
    cells = [row.workload, str(row.threads), f"{row.flops / 1e9:.3g}"]
    cells += [f"{statistics.median(row.peak) / 1e9:.0f}", _milliseconds(own), _estimate(shares, 0)]
    for peer in peers:
        if theirs := row.seconds.get(peer):
            ratios = [their / our for their, our in zip(theirs, own, strict=True)]
            cells += [_milliseconds(theirs), _estimate(ratios, 2)]
        else:
            cells += ["fails", ""]
    return cells


def _milliseconds(seconds: Sequence[float]) -> str:
    median = statistics.median(seconds) * 1e3
    return f"{median:.{2 if median < 10 else 1}f}"


def _estimate(samples: Sequence[float], digits: int) -> str:
    text = f"{statistics.median(samples):.{digits}f}"
    if interval := median_interval(samples):
        text += f" ({interval[0]:.{digits}f}-{interval[1]:.{digits}f})"
    return text
