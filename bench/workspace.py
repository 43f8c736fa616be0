"""How the workspace of a transformer grows with the number of tokens."""

from pathlib import Path

import numpy as np

import report
from harness import c_api
from workloads import Workload

LENGTH_FACTORS = (0.25, 0.5, 1, 2, 4)


def rows(workload: Workload, library: Path) -> list[list[str]]:
    """From the model's own plan for each length. Nothing is run."""
    batch, length, width = workload.input.shape
    cells = []
    with c_api.Context(library, 1) as context:
        for tokens in (int(length * factor) for factor in LENGTH_FACTORS):
            inputs = [np.empty((batch, tokens, width), np.float32)]
            size = context.workspace_bytes(c_api.describe(inputs))
            cells.append([workload.name, f"{tokens:,}", f"{size / 1e6:.1f}", f"{size // tokens:,}"])
    return cells


def table(cells: list[list[str]]) -> str:
    return report.table(["Workload", "Tokens", "Workspace, MB", "Bytes for each token"], cells)
