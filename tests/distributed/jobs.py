"""What the tests of distributed programs share."""

import tempfile
from pathlib import Path

import numpy as np

from harness import collectives, launching, stand_in_gpu, tool
from harness.compare import difference
from harness.environment import PIRC


def succeeded(*results):
    for result in results:
        assert result.returncode == 0, f"{result.args}\n{result.stdout}\n{result.stderr}"
    return "".join(result.stdout for result in results)


def complaint(result, status=1):
    assert result.returncode == status, f"{result.args}\n{result.stdout}\n{result.stderr}"
    return result.stderr


def alone(command, more=None):
    return launching.finish(launching.start(command, more or {}))


def run_command(model, folder, *flags, **inputs):
    """An input is an array for all ranks, or a list with one for each."""
    command = [PIRC, "run", model, "--threads", 1, "--output-dir", folder / "out", *flags]
    for name, given in inputs.items():
        is_shared = isinstance(given, np.ndarray)
        for rank, array in enumerate([given] if is_shared else given):
            np.save(folder / f"{name}{rank}.npy", array)
        command += ["--input", f"{name}={folder}/{name}{0 if is_shared else '{rank}'}.npy"]
    return command


def outputs_of(folder, rank):
    files = sorted((folder / f"out/rank_{rank}").iterdir(), key=lambda file: int(file.stem))
    return [np.load(file) for file in files]


def check_collectives(outputs, rank, size, rows, format="legacy"):
    uses = [pair for pair in collectives.uses_of(rank, size, format) if pair[1].expected]
    expected = collectives.expected_outputs(rank, size, rows, format)
    problems = [
        f"rank {rank}, ring {ring}, {use.op} {use.attributes} in {use.dtype}: {problem}"
        for (ring, use), ours, theirs in zip(uses, outputs, expected, strict=True)
        if (problem := difference(ours, theirs, 1e-6))
    ]
    assert not problems, "\n".join(problems)


def text_program(*lines, inputs="%x: float32[N, 4]", output="%x"):
    ending = f'builtin.output({output}) {{names = ["y"]}}'
    return "\n".join([f"pir 1 program({inputs}) {{", *lines, ending, "}"])


def write_ranks(folder, *programs):
    """As Paddle's automatic parallelism names them."""
    folder.mkdir(parents=True, exist_ok=True)
    for rank, program in enumerate(programs):
        (folder / f"model_dist{rank}.pir").write_text(program)
    return folder


def compile_ranks(programs, folder, configuration="native", flags=()):
    """Gives the libraries' path, with {rank} in it."""
    for rank, program in enumerate(programs):
        (folder / str(rank)).mkdir()
        tool.compile_library(program, folder / str(rank), configuration, flags)
    return folder / "{rank}" / f"{configuration}.so"


def on_stand_in(library, folder, devices, **settings):
    mail = Path(tempfile.mkdtemp(dir=folder))
    found = {"LD_LIBRARY_PATH": str(stand_in_gpu.LIBRARIES)}
    return found | stand_in_gpu.environment_for(library, devices=devices, mail=mail, **settings)
