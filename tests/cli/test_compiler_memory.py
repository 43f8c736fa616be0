"""The compiler's peak memory is at most twice the weights, beyond what a tiny model takes."""

import math
import sys

import numpy as np
import pytest

from harness.environment import PIRC
from harness.ir_text import text_program
from harness.tool import CUDA
from harness.toolchain import run, text_file
from harness.weight_files import record_of

SLACK = 16e6
# A child's peak starts at its parent's size, so the parent is a small process.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


def one_matrix(width):
    """The odd width makes the packing pad it."""
    ops = ["%y = pd_op.matmul(%x, %w0)"]
    return [1, 4 * width], [(4 * width, 4 * width + 1)], ops


def many_matrices(width):
    ops = [f"%v{i + 1} = pd_op.matmul(%v{i}, %w{i}) {{transpose_y = true}}" for i in range(9)]
    ops = ["%v0 = pd_op.relu(%x)", *ops, "%y = pd_op.relu(%v9)"]
    return [1, width], [(width, width)] * 9, ops


def convolution(width, stride=2):
    geometry = f"{{strides = [{stride}, {stride}], paddings = [1, 1]}}"
    ops = [f"%c = pd_op.conv2d(%x, %w0) {geometry}"]
    ops.append("%y = pd_op.batch_norm(%c, %w1, %w2, %w3, %w4) {is_test = true}")
    return [1, width, 32, 32], [(width, width, 3, 3)] + [(width,)] * 4, ops


def winograd(width):
    return convolution(width * 3 // 4, stride=1)


def write_model(folder, shape, weight_shapes, ops):
    folder.mkdir()
    declarations = [
        f'%w{i} = builtin.parameter() {{name = "w{i}"}} : float32{list(sizes)}'
        for i, sizes in enumerate(weight_shapes)
    ]
    text = text_program(*declarations, *ops, inputs=f"%x: float32{shape}", outputs="%y")
    weights = [np.full(sizes, 0.5, np.float32) for sizes in weight_shapes]
    (folder / "m.pdiparams").write_bytes(b"".join(map(record_of, weights)))
    np.save(folder / "x.npy", np.ones(shape, np.float32))
    text_file(folder / "m.pir", text)
    return sum(4 * math.prod(sizes) for sizes in weight_shapes)


NATIVE = ["--cpu", "native"]
COMMANDS = {
    "object": ["compile", "-o", "m.o", *NATIVE],
    "archive": ["compile", "-o", "m.a", *NATIVE],
    "library": ["compile", "-o", "m.so", *NATIVE],
    "external": ["compile", "-o", "m.so", "--weights", "external", *NATIVE],
    "run": ["run", "--input", "x=x.npy", "--output-dir", "out", "--threads", "1"],
    "cuda": ["compile", "-o", "m.so", *CUDA],
}


@pytest.mark.parametrize(
    ("model", "command"),
    [
        (one_matrix, "object"),
        (many_matrices, "archive"),
        (many_matrices, "external"),
        (convolution, "library"),
        (convolution, "run"),
        (winograd, "object"),
        pytest.param(convolution, "cuda", marks=pytest.mark.cuda),
    ],
)
def test_peak_memory_is_within_twice_the_weights(tmp_path, model, command):
    def compile_at(width):
        folder = tmp_path / str(width)
        read = write_model(folder, *model(width))
        peak = run(sys.executable, "-c", MEASURE, PIRC, *COMMANDS[command], "m.pir", cwd=folder)
        return read, int(peak)

    (_, least), (read, peak) = compile_at(64), compile_at(1024)
    allowed = 2 * read + SLACK
    if model is winograd:
        added = (tmp_path / "1024/m.o").stat().st_size - read
        assert added > read / 2
        allowed += added
    assert read > 20e6
    assert peak - least <= allowed
