"""Builds samples/ocr on the trained models, in float32 and in int8, and compares what they read."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from harness import rendered_text, tool
from harness.toolchain import run

# By the sample's name for each, which is also that of its folder of samples.
MODELS = {"detector": "ppocr-v3-det", "classifier": "ppocr-v2-cls", "recogniser": "ppocr-v2-en-rec"}
FLAGS = {"detector": [], "classifier": ["--shape", "x=[N,3,48,192]"], "recogniser": []}
# The seeds of rendered pages: 120 lines to calibrate on, and 200 others.
CALIBRATION_PAGES, TEST_PAGES = range(12), range(1000, 1020)


def build(prefix: Path, folder: Path, **settings: object) -> Path:
    """Builds the sample of the installation in `prefix`, with those CMake variables."""
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    source = prefix / "share/pirc/samples/ocr"
    run("cmake", "-GNinja", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    run("cmake", "--build", folder)
    return folder / "ocr"


def float_settings(models: Path) -> dict[str, object]:
    folders = {role.upper(): models / name for role, name in MODELS.items()}
    return {**folders, "DICTIONARY": folders["RECOGNISER"] / "en_dict.txt", "CPU": "native"}


def int8_settings(programs: Mapping[str, Path]) -> dict[str, object]:
    return {f"{role.upper()}_INT8": program for role, program in programs.items()}


def write_pages(seeds: Iterable[int], folder: Path) -> dict[Path, str]:
    """The text of each picture."""
    folder.mkdir(parents=True, exist_ok=True)
    texts = {}
    for seed in seeds:
        page, path = rendered_text.page(seed), folder / f"page{seed:04}.bmp"
        page.picture.save(path)
        texts[path] = " ".join(page.lines)
    return texts


def write_samples(ocr: Path, pictures: Iterable[Path], folder: Path) -> Path:
    """Every input that the sample gives a model for those pictures goes in FOLDER/ROLE."""
    run(ocr, "--samples", folder, *pictures)
    return folder


def quantize(role: str, models: Path, samples: Path, output: Path) -> Path:
    """With default flags."""
    model = models / MODELS[role]
    tool.pirc("quantize", model, *FLAGS[role], "--samples", samples / role, "-o", output)
    return output


def read(ocr: Path, pictures: Iterable[Path]) -> list[str]:
    """The text of each picture, in reading order."""
    return [
        " ".join(line.split("\t")[5] for line in run(ocr, picture).splitlines())
        for picture in pictures
    ]


def edit_distance(first: str, second: str) -> int:
    """Levenshtein's."""
    letters, steps = np.array(list(second), str), np.arange(len(second) + 1)
    row = steps
    for count, letter in enumerate(first, 1):
        row = np.r_[count, np.minimum(row[1:] + 1, row[:-1] + (letters != letter))]
        row = np.minimum.accumulate(row - steps) + steps  # insertions
    return int(row[-1])


def share_read(texts: Sequence[str], references: Sequence[str]) -> float:
    """One, less the edits for each character of the references."""
    edits = sum(edit_distance(*pair) for pair in zip(texts, references, strict=True))
    return 1 - edits / sum(map(len, references))
