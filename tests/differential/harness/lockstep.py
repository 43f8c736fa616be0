"""Compares a quantised model with Paddle one layer at a time.

A rounding error that tips one value to the next level tips more in each later layer, so two right
implementations end far apart. Here Paddle continues from pirc's values at each quantiser.
"""

from pathlib import Path

from harness.compare import difference
from harness.saved_program import SavedProgram, fresh_scope
from harness.stepper import Stepper


def checkpoints(path):
    """Each quantiser's operand and result, with the number of ops that have run by then."""
    ops = SavedProgram(path).ops
    return [
        checkpoint
        for index, op in enumerate(ops)
        if op.input("InScale")
        for checkpoint in ((index, op.input("X")), (index + 1, op.result))
    ] + [(index, op.input("X")) for index, op in enumerate(ops) if op.type == "fetch"]


def differences(path: Path, inputs, values, scratch: Path):
    """How each of pirc's `values` differs from what Paddle makes of pirc's earlier ones."""
    found = []
    with fresh_scope():
        program = SavedProgram(path)
        program.load_weights(path)
        stepper = Stepper(path, program, inputs, scratch)
        for end, name in checkpoints(path):
            stepper.run_until(end)
            if problem := difference(values[name], stepper.values[name]):
                found.append(f"{name}: {problem}")
            stepper.values[name] = values[name]
    return found
