"""The Markdown tables of a run in bfloat16 and int8."""

import statistics
from collections.abc import Iterator, Sequence

from narrow import IN_FLOAT32, PEAK, PIRC, WITH_NOTHING_SET, Field, Key
from narrow_peers import NOTHING_SET, TITLES
from report import estimate, milliseconds, table
from workloads import kind_of

NAMES = {PIRC: PIRC, **TITLES, NOTHING_SET: "OpenVINO with nothing set"}
Times = dict[Key, list[float]]


def sections(fields: Sequence[Field], precisions: Sequence[str]) -> Iterator[str]:
    for kind in dict.fromkeys(kind_of(field.workload.name) for field in fields):
        of_kind = [field for field in fields if kind_of(field.workload.name) == kind]
        for precision in precisions:
            if _tried(of_kind, (PIRC, precision)):
                yield f"## {kind} in {precision}"
                yield from _precision_tables(of_kind, precision)
        if _tried(of_kind, WITH_NOTHING_SET):
            yield f"## {kind} against {NAMES[NOTHING_SET]}"
            yield from _nothing_set_tables(of_kind, ["fp32", *precisions])
    yield "## engines"
    yield _engine_table(fields)
    failures = [
        f"- {field.workload.name}, {_name(key)}: {reason}"
        for field in fields
        for key, reason in field.failures.items()
    ]
    if failures:
        yield from ("## what did not run", "\n".join(failures))


def _precision_tables(fields: Sequence[Field], precision: str) -> Iterator[str]:
    ours = (PIRC, precision)
    peers = [(peer, precision) for peer in TITLES if _runs(fields, (peer, precision))]
    has_peak = any((PEAK, precision) in times for _, _, times in _rows(fields))

    def of_peak(field: Field, times: Times) -> list[str]:
        peaks, flops = times[PEAK, precision], field.workload.flops
        assert flops, "only kernels have a peak, and none of them has a loop"
        pairs = zip(times.get(ours, []), peaks, strict=False)
        shares = [100 * flops / seconds / peak for seconds, peak in pairs]
        return [f"{statistics.median(peaks) / 1e9:.0f}", estimate(shares, 0) if shares else "none"]

    yield table(
        [
            *("Workload", "Threads", "pirc, ms"),
            *(["Peak, GOP/s", "% of peak"] * has_peak),
            "pirc in fp32 / pirc",
            *(f"{NAMES[peer]} / pirc" for peer, _ in peers),
            *(f"{NAMES[name]}'s error" for name, _ in (ours, *peers)),
        ],
        (
            [
                *(field.workload.label, str(threads), _time(times, ours)),
                *(of_peak(field, times) if has_peak else []),
                *(_ratio(times, key, ours) for key in (IN_FLOAT32, *peers)),
                *(_error(field, key) for key in (ours, *peers)),
            ]
            for field, threads, times in _rows(fields)
        ),
    )
    columns = {"pirc in fp32 / pirc": ([IN_FLOAT32], ours)}
    yield _summary(fields, ({"Fastest peer / pirc": (peers, ours)} if peers else {}) | columns)


def _nothing_set_tables(fields: Sequence[Field], precisions: Sequence[str]) -> Iterator[str]:
    titles = {f"It / pirc in {precision}": (PIRC, precision) for precision in precisions}
    yield table(
        ["Workload", "Threads", "Its time, ms", *titles, "Its error"],
        (
            [
                *(field.workload.label, str(threads), _time(times, WITH_NOTHING_SET)),
                *(_ratio(times, WITH_NOTHING_SET, ours) for ours in titles.values()),
                _error(field, WITH_NOTHING_SET),
            ]
            for field, threads, times in _rows(fields)
        ),
    )
    yield _summary(fields, {title: ([WITH_NOTHING_SET], ours) for title, ours in titles.items()})


def _summary(fields: Sequence[Field], columns: dict[str, tuple[list[Key], Key]]) -> str:
    """In each column, the fastest of some engines over another."""

    def cell(threads: int, others: list[Key], ours: Key) -> str:
        medians = (
            [statistics.median(_ratios(times, key, ours)) for key in others if key in times]
            for _, count, times in _rows(fields)
            if count == threads and ours in times
        )
        ratios = [min(each) for each in medians if each]
        if not ratios:
            return "none"
        lacking = f", over {len(ratios)} of {len(fields)}" * (len(ratios) < len(fields))
        return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f}){lacking}"

    return table(
        ["Threads", *(f"{title}: geometric mean (least)" for title in columns)],
        (
            [str(threads), *(cell(threads, *column) for column in columns.values())]
            for threads in fields[0].seconds
        ),
    )


def _engine_table(fields: Sequence[Field]) -> str:
    counts = list(fields[0].seconds)
    return table(
        [
            *("Workload", "Engine", "Setting", "It computes in", "Error", "Library, MB"),
            *(f"{threads} threads, ms" if threads > 1 else "1 thread, ms" for threads in counts),
        ],
        (
            [
                *(field.workload.name, _name(key), entrant.setting, entrant.arithmetic),
                _error(field, key),
                f"{field.library_bytes[key] / 1e6:.1f}" if key in field.library_bytes else "",
                *(_time(field.seconds[threads], key) for threads in counts),
            ]
            for field in fields
            for key, entrant in field.entrants.items()
        ),
    )


def _rows(fields: Sequence[Field]) -> list[tuple[Field, int, Times]]:
    return [(field, *each) for field in fields for each in field.seconds.items()]


def _runs(fields: Sequence[Field], key: Key) -> bool:
    return any(key in field.entrants for field in fields)


def _tried(fields: Sequence[Field], key: Key) -> bool:
    return any(key in field.entrants or key in field.failures for field in fields)


def _name(key: Key) -> str:
    name, precision = key
    return f"{NAMES[name]} in {precision}" if precision else NAMES[name]


def _ratios(times: Times, theirs: Key, ours: Key) -> list[float]:
    return [a / b for a, b in zip(times[theirs], times[ours], strict=True)]


def _ratio(times: Times, theirs: Key, ours: Key) -> str:
    return estimate(_ratios(times, theirs, ours), 2) if {theirs, ours} <= times.keys() else "none"


def _time(times: Times, key: Key) -> str:
    return milliseconds(statistics.median(times[key])) if key in times else "none"


def _error(field: Field, key: Key) -> str:
    return f"{field.entrants[key].error:.2g}" if key in field.entrants else "none"
