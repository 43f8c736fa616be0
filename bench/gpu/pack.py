"""Packs a folder that checks and times the CUDA back end on a machine with a GPU.

That machine needs the NVIDIA driver, the CUDA Toolkit, and Python with PyTorch. There, run
`python3 FOLDER/run.py`. The OCR models are left out unless PIRC_MODELS names their folder.
"""

import argparse
import itertools
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import paddle

import translation
from harness import c_api, pictures, rank_programs, tool
from harness.batch import Exporter
from harness.building import weight, weights_of
from harness.case import Case, all_families, seeded
from harness.checker import ROUNDINGS
from harness.compare import MODEL_TOLERANCE, Array
from harness.environment import MODELS, PADDLE_PYTHONS, ROOT
from harness.real_models import REAL_MODELS
from harness.saved_program import fresh_scope, reference_outputs, save_program
from harness.worker import Worker
from networks import NETWORKS, PRECISIONS, SETTINGS, Network, Timing

MOST_BYTES = 50_000_000
# These are packed whole, and in each of these settings, since they reach every kind of kernel.
ESSENTIAL_FAMILIES = {
    "long_axes": ("fp32", "fp16"),
    "long_rows": ("fp32",),
    "long_reductions": ("fp32",),
    "coalescing": ("fp32",),
    "large_product": PRECISIONS,
    "half_storage": ("fp16", "bf16"),
    "recurrent": ("fp32",),
    "deep_attention": PRECISIONS,
    "library_products": ("fp32-libs", "fp16-libs", "bf16-libs"),
    "launches": ("fp32", "fp16"),
}
# Its first sizes reach every split, and random data does not compress.
MOST_RUNS = {"long_reductions": 1}
# Of the others, only a sample is, at this many of their sizes, and mostly in float32 alone.
SAMPLED_RUNS = 2
SAMPLED_SETTINGS = {"attention": ("fp32", "fp16")}
# Each buffer by itself, so that compute-sanitizer knows its bounds.
UNPLANNED = ("--disable-pass", "plan-memory")
FAMILY_FOR_CPUS = "cache_blocking"
# The error that a whole network may have, in roundings of its precision.
NETWORK_ROUNDINGS = 32
# Each with the size at which it is checked, the shape at which it is timed, and its settings. Real
# weights do not compress, so only the smallest has all four.
OCR_MODELS = {
    "ppocr-v2-cls": ((48, 192), (1, 3, 48, 192), PRECISIONS),
    "ppocr-v3-det": ((96, 160), (1, 3, 640, 640), ("fp32", "fp16")),
    "ppocr-v2-en-rec": ((32, 100), (1, 3, 32, 320), ("fp32", "fp16")),
}
OCR_GOAL = ("compiled", 1.5)
ALL_REDUCE = """pir 1
program(%x: float32[N]) {
  %sum = pd_op.c_allreduce_sum(%x) {use_calc_stream = false}
  %y = pd_op.scale(%sum) {bias = 1.0}
  builtin.output(%y) {names = ["y"]}
}"""
Runs = Sequence[Sequence[Array]]


@dataclass(frozen=True)
class Checked:
    """A program with its inputs and the reference's answers."""

    name: str
    program: Path
    runs: Runs
    expected: Runs
    # For each output, that in float32, or None if it is not compared.
    tolerances: Sequence[float | None]
    # What the other precisions may add, in roundings.
    roundings: int = ROUNDINGS
    flags: Sequence[str] = ()
    timings: Sequence[Timing] = ()


class Packer:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self._folder, self._options = folder, options
        self.paddles = {format: Worker(python) for format, python in PADDLE_PYTHONS.items()}
        self.subjects: list[dict[str, Any]] = []
        self.jobs: list[dict[str, Any]] = []

    def compile(self, name: str, program: Path, flags: Sequence[str] = ()) -> None:
        print(name, file=sys.stderr)
        library = self._folder / f"{name}.so"
        command = ["compile", str(program), "-o", str(library), "--name", c_api.MODEL_NAME, *flags]
        if self._options.rehearsal:
            tool.pirc(*command, *tool.CUDA)
        else:
            tool.pirc(*command, "--target", "cuda", "--arch", self._options.arch)

    def add(self, checked: Checked, settings: Sequence[str]) -> None:
        for run, (inputs, outputs) in enumerate(zip(checked.runs, checked.expected, strict=True)):
            np.savez(self._folder / f"{checked.name}.{run}.inputs.npz", *inputs)
            np.savez(self._folder / f"{checked.name}.{run}.expected.npz", *outputs)
        for setting in settings:
            self._add_subject(checked, setting)

    def _add_subject(self, checked: Checked, setting_name: str) -> None:
        name, setting = f"{checked.name}-{setting_name}", SETTINGS[setting_name]
        numbers = [int(number) for number in re.findall(r"\d+", self._options.arch)]
        if any(number < setting.oldest_architecture for number in numbers):
            print(f"{name} is left out: it needs sm_{setting.oldest_architecture}", file=sys.stderr)
            return
        self.compile(name, checked.program, [*checked.flags, *setting.flags])
        rounded = checked.roundings * setting.roundoff
        timings = [
            each if each.setting == setting_name else Timing(each.shape) for each in checked.timings
        ]
        self.subjects.append(
            {
                "name": name,
                "data": checked.name,
                "runs": len(checked.runs),
                "tolerances": [each and max(each, rounded) for each in checked.tolerances],
                "peer_dtype": setting.peer_dtype,
                "timings": [asdict(each) for each in timings if setting.peer_dtype],
            }
        )

    def add_cases(self, cache: Path) -> None:
        exporter = Exporter(self.paddles, cache)
        for family in all_families():
            cases = [case for case in family.by_name.values() if "json" in case.formats]
            is_essential = family.name in ESSENTIAL_FAMILIES
            if not is_essential:
                cases = cases[:: self._options.sample]
            if not cases or family.name == FAMILY_FOR_CPUS or not self._wants(family.name):
                continue
            batch = exporter.export(cases, "json")
            runs = batch.runs()[: MOST_RUNS.get(family.name) if is_essential else SAMPLED_RUNS]
            expected = [
                [y for case in cases for y in batch.expected[case][run]] for run in range(len(runs))
            ]
            tolerances = [
                case.tolerance if case.compared is Case.compared else None
                for case in cases
                for _ in batch.expected[case][0]
            ]
            self.add(
                Checked(family.name, batch.path, runs, expected, tolerances, flags=UNPLANNED),
                (ESSENTIAL_FAMILIES | SAMPLED_SETTINGS).get(family.name, ["fp32"]),
            )

    def add_network(self, name: str, network: Network, scratch: Path) -> None:
        if not self._wants(name):
            return
        program = save_network(network, scratch / name)
        first, *others = network.checked_shape
        runs = [
            [seeded(name).standard_normal((batch, *others), "float32")]
            for batch in (first, *network.checked_batches)
        ]
        checked = self._whole(name, program, "json", runs, (), network.timings)
        if network.weights_only:
            checked = replace(checked, program=scratch / f"{name}.pir")
            tool.pirc(
                "quantize", program, "--weights-only", network.weights_only, "-o", checked.program
            )
        self.add(checked, network.settings)

    def add_ocr_model(self, models: Path, name: str) -> None:
        if not self._wants(name):
            return
        model, (size, shape, settings) = REAL_MODELS[name], OCR_MODELS[name]
        runs = [[pictures.as_batch(pictures.lines(models)[:2], *size)]]
        program, timings = model.program(models), [Timing(shape, *OCR_GOAL)]
        self.paddles[model.format].call(translation.describe, program, self._folder / name)
        self.add(self._whole(name, program, model.format, runs, model.flags, timings), settings)

    def _whole(
        self,
        name: str,
        program: Path,
        format: str,
        runs: Runs,
        flags: Sequence[str],
        timings: Sequence[Timing],
    ) -> Checked:
        expected = self.paddles[format].call(reference_outputs, program, runs)
        tolerances = [MODEL_TOLERANCE]
        return Checked(name, program, runs, expected, tolerances, NETWORK_ROUNDINGS, flags, timings)

    def add_all_reduce(self, scratch: Path) -> None:
        """One program for any number of ranks."""
        if not self._wants("all_reduce"):
            return
        (scratch / "all_reduce.pir").write_text(ALL_REDUCE)
        self.compile("all_reduce", scratch / "all_reduce.pir")
        self.jobs.append({"name": "all_reduce", "size": None, "library": "all_reduce.so"})

    def add_collectives(self, scratch: Path) -> None:
        for size in self._options.ranks if self._wants("collectives") else ():
            save, folder = rank_programs.save_collectives, scratch / f"collectives-{size}"
            self._add_job("collectives", self.paddles["legacy"].call(save, folder, size, "legacy"))

    def add_tensor_parallel(self, scratch: Path) -> None:
        sizes = [size for size in self._options.ranks if size > 1]
        if not sizes or not self._wants("tensor_parallel"):
            return
        folder = scratch / "tensor_parallel"
        script = ROOT / "samples/tensor_parallel/split_block.py"
        command = [sys.executable, script, folder, "--ranks", 1, *sizes]
        subprocess.run(list(map(str, command)), check=True)
        ids = np.load(folder / "1/ids.npy")
        whole = folder / "1/rank_0/block.json"
        ((scores,),) = self.paddles["json"].call(reference_outputs, whole, [[ids]])
        np.savez(self._folder / "tensor_parallel.npz", ids=ids, scores=scores)
        for size in sizes:
            self._add_job("tensor_parallel", [folder / f"{size}/rank_{i}" for i in range(size)])

    def _add_job(self, name: str, programs: Sequence[Path]) -> None:
        stem = f"{name}-{len(programs)}-{{rank}}"
        for rank, program in enumerate(programs):
            self.compile(stem.format(rank=rank), program)
        self.jobs.append({"name": name, "size": len(programs), "library": f"{stem}.so"})

    def _wants(self, name: str) -> bool:
        return not self._options.only or name in self._options.only


def save_network(network: Network, prefix: Path) -> Path:
    numbers = itertools.count()

    def next_weight(*shape: int) -> Any:
        return weight(*shape, values=lambda random, _: network.values(next(numbers), shape))

    program = paddle.static.Program()
    with fresh_scope(), paddle.static.program_guard(program, paddle.static.Program()):
        fixed = network.checked_shape[network.dynamic_axes :]
        x = paddle.static.data("x", (-1,) * network.dynamic_axes + fixed, "float32")
        with weights_of("network"):
            save_program(
                prefix, [x], [network.build(paddle.nn.functional, x, next_weight)], program
            )
    return prefix.with_suffix(".json")


def write_folder(folder: Path, subjects: Path) -> int:
    """Gives its size."""
    (folder / "harness").mkdir(parents=True, exist_ok=True)
    for name in ("__init__", "c_api", "collectives", "compare", "launching"):
        shutil.copy(ROOT / f"tests/support/harness/{name}.py", folder / "harness")
    for name in ("run", "networks", "benchmark", "gpu_peers", "translation", "ranks"):
        shutil.copy(Path(__file__).with_name(f"{name}.py"), folder)
    # In one stream, so that what the libraries share, such as the runtime, is stored once.
    with tarfile.open(folder / "subjects.tar.xz", "w:xz") as archive:
        for file in sorted(subjects.iterdir()):
            archive.add(file, file.name)
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arch", default="sm_90", help="as for pirc (default: %(default)s)")
    parser.add_argument(
        "--sample", type=int, default=4, help="pack one op test in so many (default: %(default)s)"
    )
    parser.add_argument(
        "--ranks",
        type=int,
        nargs="+",
        choices=(1, 2, 4, 8),
        default=[1, 2, 4, 8],
        help="pack the distributed programs for so many GPUs (default: each)",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="NAME",
        help="these families of op tests, networks, models or distributed programs",
    )
    parser.add_argument(
        "--rehearsal",
        action="store_true",
        help="pack for the tests' emulated driver, not for a GPU",
    )
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as subjects:
        packer = Packer(Path(subjects), options)
        packer.add_cases(Path(scratch))
        for name, network in NETWORKS.items():
            packer.add_network(name, network, Path(scratch))
        for name in OCR_MODELS:
            if MODELS is not None:
                packer.add_ocr_model(MODELS, name)
        packer.add_all_reduce(Path(scratch))
        packer.add_collectives(Path(scratch))
        packer.add_tensor_parallel(Path(scratch))
        libraries = len(list(Path(subjects).glob("*.so")))
        if not libraries:
            parser.error("--only names nothing that can be packed")
        (Path(subjects) / "subjects.json").write_text(json.dumps(packer.subjects))
        (Path(subjects) / "jobs.json").write_text(json.dumps(packer.jobs))
        size = write_folder(options.folder, Path(subjects))
    print(f"Packed {libraries} libraries into {options.folder}: {size / 1e6:.1f} MB")
    if size > MOST_BYTES:
        sys.exit(f"That is past {MOST_BYTES / 1e6:.0f} MB; name one --arch, or raise --sample")


if __name__ == "__main__":
    main()
