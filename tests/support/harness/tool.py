"""Calls the pirc command."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.c_api import MODEL_NAME
from harness.environment import PIRC
from harness.toolchain import attempt

# Many times what the largest model takes to compile on a busy machine.
TIMEOUT_SECONDS = 600

CONFIGURATIONS = {
    "native": ["--cpu", "native"],
    "O0": ["--cpu", "native", "-O0"],
    "unplanned": ["--cpu", "native", "--disable-pass", "plan-memory"],
    "sse2": ["--cpu", "x86-64"],
    "avx512_schedule": ["--cpu", "native", "--schedule-for", "x86-64-v4"],
}
if "avx512vl" in Path("/proc/cpuinfo").read_text().split():
    # Here `native` is real AVX-512, so it is AVX2 that needs a configuration of its own.
    del CONFIGURATIONS["avx512_schedule"]
    CONFIGURATIONS["avx2"] = ["--cpu", "x86-64-v3"]

CUDA = ["--target", "cuda", "--arch", "compute_80"]
# These run on the emulated driver. It knows the bounds of an allocation, so without a plan it knows
# those of each buffer.
GPU_CONFIGURATIONS = {
    "cuda": [*CUDA, "--disable-pass", "plan-memory"],
    "cuda_planned": CUDA,
    "cuda_O0": [*CUDA, "-O0"],
}
# For each `--precision`, the greatest relative error of one rounding. Each has a configuration too.
ROUNDOFFS = {"fp32": 2.0**-24, "tf32": 2.0**-11, "fp16": 2.0**-11, "bf16": 2.0**-8}
GPU_CONFIGURATIONS |= {f"cuda_{each}": [*CUDA, "--precision", each] for each in ROUNDOFFS}
# A CPU without bfloat16 instructions rounds fewer values, unless it gets the loops of a Zen 4.
BF16_CONFIGURATIONS = {
    "native_bf16": ["--cpu", "native", "--precision", "bf16"],
    "sse2_bf16": ["--cpu", "x86-64", "--precision", "bf16"],
    "znver4_schedule_bf16": ["--cpu", "native", "--schedule-for", "znver4", "--precision", "bf16"],
}


def flags_of(configuration: str) -> list[str]:
    return (CONFIGURATIONS | GPU_CONFIGURATIONS | BF16_CONFIGURATIONS)[configuration]


def precision_of(configuration: str) -> str | None:
    flags = flags_of(configuration)
    return flags[flags.index("--precision") + 1] if "--precision" in flags else None


class ToolError(Exception):
    """pirc hung, or did not exit with status 0."""


def pirc(*arguments: str | Path) -> str:
    try:
        result = attempt(PIRC, *arguments, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired as error:
        command = " ".join(error.cmd)
        raise ToolError(f"{command}\nwas killed after {TIMEOUT_SECONDS} s") from None
    if result.returncode != 0:
        command = " ".join(result.args)
        raise ToolError(f"{command}\nexit status {result.returncode}: {result.stderr}")
    return str(result.stdout)


def compile_library(
    program: Path, folder: Path, configuration: str = "native", flags: Sequence[str] = ()
) -> Path:
    library = folder / f"{configuration}.so"
    command: list[str | Path] = ["compile", program, "-o", library, "--name", MODEL_NAME]
    command += [*flags_of(configuration), *flags]
    if configuration in GPU_CONFIGURATIONS:
        command += ["--dump-ir", folder / configuration]
    pirc(*command)
    return library


def shapes(program: Path, flags: Sequence[str] = ()) -> Any:
    return json.loads(pirc("shapes", program, "--format", "json", *flags))


def supported_ops() -> Any:
    return json.loads(pirc("ops", "--json"))
