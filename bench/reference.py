"""What plain Paddle makes of a folder of inputs, each an .npz file with one array."""

import math
from pathlib import Path

import numpy as np

from harness.compare import Array
from harness.saved_program import SavedProgram, fresh_scope, reference_outputs
from harness.synthetic_weights import PRODUCTS


def arrays_in(inputs: Path) -> list[Array]:
    return [array for file in sorted(inputs.glob("*.npz")) for array in np.load(file).values()]


def outputs_for(path: Path, inputs: Path, _folder: Path) -> list[list[Array]]:
    return list(reference_outputs(path, [[array] for array in arrays_in(inputs)]))


def outputs_and_flops(
    path: Path, inputs: list[Array], _folder: Path
) -> tuple[list[Array], int | None]:
    """The FLOPs are those of convolutions and matrix products. A loop's are not counted."""
    with fresh_scope():
        program = SavedProgram(path)
        program.load_weights(path)
        if any(op.type == "while" for op in program.ops):
            return program.run(inputs), None
        ops = [op for op in program.ops if "conv2d" in op.type or op.type in PRODUCTS]
        names = [name for op in ops for name in (op.input("Input", "X", 0), op.result)]
        outputs, values = program.run(inputs), program.run(inputs, names) if names else []
    multiplications = 0
    for op, operand, result in zip(ops, values[::2], values[1::2], strict=True):
        if op.type in PRODUCTS:
            multiplications += operand.size * result.shape[-1]
        else:
            taps = math.prod(program.weight_shapes[op.input("Filter", 1)][1:])
            multiplications += (operand if "transpose" in op.type else result).size * taps
    return outputs, 2 * multiplications
