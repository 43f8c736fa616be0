"""What is measured: a saved Paddle program, an input, and Paddle's own answer for it."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle

from harness import environment, pictures
from harness.compare import Array
from harness.real_models import REAL_MODELS
from harness.saved_program import SavedProgram, fresh_scope, save_program, set_weight
from harness.stand_in import write_stand_in
from harness.worker import Worker

MATMUL = "matmul"
# To add a model, list it in REAL_MODELS and give its input's shape here.
INPUT_SHAPES = {
    "ppocr-v2-cls": (1, 3, 48, 192),
    "ppocr-v3-det": (1, 3, 640, 640),
    "pplcnet-x0_25-textline-ori": (1, 3, 80, 160),
    MATMUL: (1024, 1024),
    "ppocr-v4-det": (1, 3, 640, 640),
    "ppocr-v4-rec": (1, 3, 48, 320),
    "ppocr-v5-mobile-det": (1, 3, 640, 640),
    "ppocr-v5-mobile-rec": (1, 3, 48, 320),
    "resnet50": (1, 3, 224, 224),
}
DEFAULT_WORKLOADS = [
    name for name in INPUT_SHAPES if name == MATMUL or REAL_MODELS[name].has_weights
]


@dataclass(frozen=True)
class Workload:
    name: str
    program: Path
    pirc_flags: list[str]
    input: Array
    expected: Array
    flops: int


def prepare(name: str, folder: Path) -> Workload:
    shape = INPUT_SHAPES[name]
    model = REAL_MODELS.get(name)
    with Worker(environment.PADDLE_PYTHONS[model.format if model else "json"]) as reference:
        if model:
            assert environment.MODELS
            pages = pictures.pages(environment.MODELS)
            array = pictures.as_batch(pages[: shape[0]], *shape[2:])
            program = model.program(environment.MODELS)
            if not model.has_weights:
                calibration = [pictures.as_batch(pages, *shape[2:])]
                program = reference.call(write_stand_in, program, calibration, folder)
        else:
            array = np.random.default_rng(1).standard_normal(shape, np.float32)
            program = reference.call(_save_matmul, shape, folder)
        expected, flops = reference.call(_run_and_count, program, array)
    return Workload(name, program, model.flags if model else [], array, expected, flops)


def _save_matmul(shape: tuple[int, ...], folder: Path) -> Path:
    """An input of the given shape, times a constant square matrix."""
    square = shape[1], shape[1]
    program = paddle.static.Program()
    with fresh_scope(), paddle.static.program_guard(program, paddle.static.Program()):
        x = paddle.static.data("x", shape, "float32")
        set_weight("w", np.random.default_rng(0).standard_normal(square, np.float32))
        weight = paddle.static.create_parameter(square, "float32", attr=paddle.ParamAttr("w"))
        save_program(folder / MATMUL, [x], [paddle.matmul(x, weight)], program)
    return folder / f"{MATMUL}.json"


def _run_and_count(path: Path, array: Array) -> tuple[Array, int]:
    """Plain Paddle's output, and the FLOPs of the convolutions and matrix products, by definition."""
    with fresh_scope():
        program = SavedProgram(path)
        program.load_weights(path)
        ops = [op for op in program.ops if "conv2d" in op.type or "matmul" in op.type]
        names = [name for op in ops for name in (op.input("Input", "X", 0), op.result)]
        output, *values = program.run([array], [program.output_names[0], *names])
    multiplications = 0
    for op, operand, result in zip(ops, values[::2], values[1::2], strict=True):
        if "matmul" in op.type:
            multiplications += operand.size * result.shape[-1]
        else:
            taps = math.prod(program.weight_shapes[op.input("Filter", 1)][1:])
            multiplications += (operand if "transpose" in op.type else result).size * taps
    return output, 2 * multiplications
