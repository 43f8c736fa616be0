"""Runs pirc, the C compiler and the programs that they make, as a user would in a shell."""

import math
import re
import struct
import subprocess

import numpy as np

from harness.environment import PIRC, ROOT

BUILD = PIRC.parent
INCLUDE = ROOT / "src/runtime/include"
PROGRAMS = ROOT / "tests/programs"
DIGITS = ROOT / "samples/digits"
RUNTIME_LIBRARIES = ("-lpirc_runtime", "-lm", "-lpthread")
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


def attempt(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(
        words, capture_output=True, text=True, errors="replace", timeout=1800, **options
    )


def run(*command, **options):
    """The standard output of a command that must succeed."""
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{result.args}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def refusal(*command, status=1, **options):
    """The message of a command that must fail."""
    result = attempt(*command, **options)
    assert result.returncode == status, f"{result.args}\n{result.stdout}\n{result.stderr}"
    return result.stderr


def compile_model(model, output, *flags, **options):
    run(PIRC, "compile", model, "-o", output, *flags, **options)
    return output


def link(output, *arguments, compiler="cc", runtime=BUILD):
    folders = ["-I", INCLUDE, "-I", output.parent, "-L", runtime]
    run(compiler, *STRICT, *arguments, *folders, *RUNTIME_LIBRARIES, "-o", output)
    return output


def text_file(path, text):
    path.write_text(text)
    return path


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def digit_images(count):
    return np.random.default_rng(0).integers(0, 17, (count, 1, 8, 8)).astype(np.float32)


def retrain(weights, change):
    """Puts `change(array)` in place of each tensor in a combined file of float32 weights."""
    stored = bytearray(weights.read_bytes())
    position = 0
    while position < len(stored):
        (length,) = struct.unpack_from("<16xI", stored, position)
        start = position + 20 + length
        # The description is a protobuf message: tag, type, then a tag before each size.
        sizes = _varints(stored[position + 20 : start])[3::2]
        tensor = np.frombuffer(stored, np.float32, math.prod(sizes), start)
        tensor[:] = change(tensor)
        position = start + tensor.nbytes
    weights.write_bytes(stored)


def _varints(message):
    numbers = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", message)
    return [sum((byte & 0x7F) << 7 * i for i, byte in enumerate(number)) for number in numbers]


def perturbed(tensor):
    return tensor * np.random.default_rng(tensor.size).uniform(0.9, 1.1, tensor.size)


def symbols(path, *flags):
    """The names that nm lists, without their versions."""
    listing = run("nm", "--format=just-symbols", *flags, path)
    return {name.split("@")[0] for name in listing.split()}


def needed_libraries(path):
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", path)))


class Runner:
    """tests/programs/run_on_files.c, linked to a model that has the name `subject`."""

    def __init__(self, path, *arguments, **options):
        self.path = link(path, PROGRAMS / "run_on_files.c", *arguments, **options)

    def command(self, batch, emulator=(), weights="-"):
        batch.tofile(self.path.with_suffix(".in"))
        files = [weights, self.path.with_suffix(".in"), self.path.with_suffix(".out")]
        return [*emulator, self.path, *files, *batch.shape]

    def __call__(self, batch, **options):
        """The instruction set that ran, and the first output."""
        instruction_set, *sizes = run(*self.command(batch, **options)).split()
        output = np.fromfile(self.path.with_suffix(".out"), np.float32)
        return instruction_set, output.reshape([int(size) for size in sizes])
