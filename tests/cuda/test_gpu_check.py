"""`scripts/gpu-check`, rehearsed on the stand-in driver."""

import os
import sys
import zipfile

import numpy as np

from harness import stand_in_gpu
from harness.environment import ROOT
from toolchain import attempt, run


def test_the_packed_folder_checks_results_by_itself(tmp_path):
    folder = tmp_path / "packed"
    run(ROOT / "scripts/gpu-check", folder, "--rehearsal", "--only", "pitfalls", "rms_norm")
    command = [sys.executable, folder / "run.py", "--stages", "check"]
    environment = os.environ | {"LD_LIBRARY_PATH": str(stand_in_gpu.LIBRARIES), "PYTHONPATH": ""}
    said = run(*command, env=environment, cwd=tmp_path)
    assert "pitfalls: ok" in said and "rms_norm-fp32: ok" in said

    with zipfile.ZipFile(folder / "subjects.zip") as archive:
        archive.extractall(tmp_path / "subjects")
    np.savez(tmp_path / "subjects/rms_norm-fp32.0.expected.npz", np.ones((1, 4096), "float32"))
    with zipfile.ZipFile(folder / "subjects.zip", "w") as archive:
        for file in (tmp_path / "subjects").iterdir():
            archive.write(file, file.name)
    result = attempt(*command, env=environment, cwd=tmp_path)
    assert (result.returncode, "rms_norm-fp32: FAILED" in result.stdout) == (1, True)
