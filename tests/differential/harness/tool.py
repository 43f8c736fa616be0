"""Calls the pirc command."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.c_api import MODEL_NAME
from harness.environment import PIRC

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


class ToolError(Exception):
    """pirc did not exit with status 0."""


def pirc(*arguments: str | Path) -> str:
    command = [str(word) for word in (PIRC, *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=900)
    if result.returncode != 0:
        raise ToolError(f"{' '.join(command)}\nexit status {result.returncode}: {result.stderr}")
    return result.stdout


def compile_library(
    program: Path, folder: Path, configuration: str = "native", flags: Sequence[str] = ()
) -> Path:
    library = folder / f"{configuration}.so"
    options = [*CONFIGURATIONS[configuration], *flags]
    pirc("compile", program, "-o", library, "--name", MODEL_NAME, *options)
    return library


def shapes(program: Path, flags: Sequence[str] = ()) -> Any:
    return json.loads(pirc("shapes", program, "--format", "json", *flags))


def supported_ops() -> Any:
    return json.loads(pirc("ops", "--json"))
