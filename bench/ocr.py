"""What int8 does to samples/ocr: the text that it reads, and the time of its models' calls."""

import contextlib
import functools
import statistics
import sys
from pathlib import Path

import numpy as np

import narrow
import report
import timing
from engines import Pirc
from harness import environment, ocr_sample
from harness.compare import Array
from harness.compilation import compile_model
from harness.toolchain import BUILD, run
from interleaving import EngineProcess, held_to, interleave
from workloads import Workload

PRECISIONS = ("fp32", "int8")
Calls = list[list[Array]]  # a model's inputs, for each page


def measure(options: narrow.Options, threads: list[int], rounds: int) -> str:
    """Returns Markdown tables."""
    assert environment.MODELS
    folder, prefix = options.folder, _installation(options.folder)
    settings = ocr_sample.float_settings(environment.MODELS) | {"CPU": options.cpu}
    readers = {"fp32": ocr_sample.build(prefix, folder / "ocr-fp32", **settings)}
    calibration = ocr_sample.write_pages(ocr_sample.CALIBRATION_PAGES, folder / "pages")
    samples = ocr_sample.write_samples(readers["fp32"], calibration, folder / "samples")

    print("quantising the OCR models", file=sys.stderr)
    in_float = {
        role: environment.MODELS / name / "inference.pdmodel"
        for role, name in ocr_sample.MODELS.items()
    }
    in_int8 = {
        role: narrow.quantized(
            role, path, ocr_sample.FLAGS[role], samples / role, options.quantized
        )
        for role, path in in_float.items()
    }
    settings |= ocr_sample.int8_settings(in_int8)
    readers["int8"] = ocr_sample.build(prefix, folder / "ocr-int8", **settings)

    pages = ocr_sample.write_pages(ocr_sample.TEST_PAGES, folder / "pages")
    texts = {precision: ocr_sample.read(ocr, pages) for precision, ocr in readers.items()}
    inputs = ocr_sample.write_samples(readers["fp32"], pages, folder / "inputs")
    calls = {
        role: [
            [np.load(file)["x"] for file in sorted((inputs / role).glob(f"{page.stem}-*"))]
            for page in pages
        ]
        for role in ocr_sample.MODELS
    }
    libraries = {}
    for precision, programs in zip(PRECISIONS, (in_float, in_int8), strict=True):
        for role, program in programs.items():
            (place := folder / role / precision).mkdir(parents=True, exist_ok=True)
            flags = ["--cpu", options.cpu, *ocr_sample.FLAGS[role]]
            libraries[role, precision] = compile_model(program, flags, place).library
    header = ["Workload", "Threads", "fp32, ms a page", "int8, ms a page", "fp32 / int8"]
    rows = [row for count in threads for row in _time_rows(libraries, calls, count, rounds)]
    return f"{_text_table(texts, list(pages.values()))}\n\n{report.table(header, rows)}"


def _installation(scratch: Path) -> Path:
    """That of $PIRC, which is made if $PIRC lies in a build folder."""
    if not (BUILD / "cmake_install.cmake").exists():
        return BUILD.parent
    run("cmake", "--install", BUILD, "--prefix", scratch / "installed")
    return scratch / "installed"


def _text_table(texts: dict[str, list[str]], truth: list[str]) -> str:
    def shares(read: list[str], reference: list[str]) -> list[str]:
        letters = ([text.replace(" ", "") for text in each] for each in (read, reference))
        both = ocr_sample.share_read(read, reference), ocr_sample.share_read(*letters)
        return [str(sum(map(len, reference))), *(f"{share:.2%}" for share in both)]

    return report.table(
        ["Reading", "Characters", "The same, by edit distance", "Without spaces"],
        [
            ["int8, of what fp32 reads", *shares(texts["int8"], texts["fp32"])],
            *([f"{name}, of the true text", *shares(read, truth)] for name, read in texts.items()),
        ],
    )


def _time_rows(
    libraries: dict[tuple[str, str], Path], calls: dict[str, Calls], threads: int, rounds: int
) -> list[list[str]]:
    """A round is the calls for one page."""

    def one_page(process: EngineProcess, pages: Calls, number: int) -> float:
        return process.call(timing.run_each, pages[number % len(pages)])

    with held_to(threads), contextlib.ExitStack() as stack:
        timers = {}
        for (role, precision), library in libraries.items():
            # The first call is the largest, so that no timed one has to allocate.
            largest = max((array for page in calls[role] for array in page), key=np.size)
            workload = Workload(role, library, [largest], [], 0, [], None)
            process = EngineProcess(role, Pirc(library), workload, threads)
            stack.callback(process.close)
            process.start()
            timers[role, precision] = functools.partial(one_page, process, calls[role])
        seconds = interleave(timers, range(rounds))

    def row(title: str, roles: list[str]) -> list[str]:
        before, after = (
            [sum(each) for each in zip(*(seconds[role, precision] for role in roles), strict=True)]
            for precision in PRECISIONS
        )
        times = (report.milliseconds(statistics.median(each)) for each in (before, after))
        ratios = [a / b for a, b in zip(before, after, strict=True)]
        return [title, str(threads), *times, report.estimate(ratios, 2)]

    return [*(row(role, [role]) for role in calls), row("together", list(calls))]
