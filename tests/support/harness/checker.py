"""Checks many cases with one program, since each export and compilation has a fixed cost."""

import shlex
import shutil

import numpy as np

from harness import tool
from harness.case import RUN_COUNT
from harness.compare import LEAST_NORM, comparable_count, difference
from harness.environment import PIRC
from harness.formulas import Formulas
from harness.guarded_run import Refusal, run_guarded
from harness.worker import WorkerError

FLOAT64_TOLERANCE = 1e-10
# With `--precision`, a case may be off by so many roundings. A product of rounded factors is off by
# about half of one, and cancellation among a few results can magnify that.
ROUNDINGS = 8
# These cases are about empty results. Any other must have elements to compare.
EMPTY_CASES = {"bad_data.divide_nothing", "creation.shape_of_rank0", "slicing.to_empty"}


class BatchError(Exception):
    """The program as a whole was refused, so no one case is to blame yet."""


class Checker:
    """A check is "shapes", or one of the tool's configurations."""

    def __init__(self, exporter, make_folder):
        self._exporter, self._make_folder = exporter, make_folder

    def problems(self, cases, format, check):
        """For each case, what is wrong with it."""
        batch = None
        try:
            batch = self._exporter.export(cases, format)
            problems = self._batch_problems(batch, check)
        except (tool.ToolError, WorkerError, BatchError) as error:
            problems = self._bisect(cases, format, check, str(error))
        if batch and len(cases) == 1 and problems[cases[0]] and check != "shapes":
            problems[cases[0]].append(_save_reproduction(batch, check, self._make_folder()))
        return problems

    def _bisect(self, cases, format, check, error):
        if len(cases) == 1:
            return {cases[0]: [error]}
        middle = len(cases) // 2
        problems = self.problems(cases[:middle], format, check)
        problems |= self.problems(cases[middle:], format, check)
        if not any(problems.values()):
            problems[cases[0]] = [f"its batch fails, though each half passes: {error}"]
        return problems

    def _batch_problems(self, batch, check):
        if check == "shapes":
            comparisons = _shape_comparisons(batch)
        else:
            comparisons = _value_comparisons(batch, check, self._make_folder())
        problems = {case: _vacuity(case, batch.expected[case]) for case in batch.cases}
        for run, compare in zip(range(RUN_COUNT), comparisons, strict=True):
            for case, indices in batch.output_ranges().items():
                for index, reference in zip(indices, batch.expected[case][run], strict=True):
                    if found := compare(case, index, reference):
                        shapes = [list(array.shape) for array in case.generate_inputs(run)]
                        where = f"run {run}, inputs {shapes}, output {index - indices.start}"
                        problems[case].append(f"{where}: {found}")
        return problems


def _vacuity(case, expected):
    """A list with one problem if Paddle's answers leave nothing to compare."""
    if case.id in EMPTY_CASES or any(map(comparable_count, expected)):
        return []
    return ["all of Paddle's outputs are empty or NaN, so the case compares nothing"]


def _shape_comparisons(batch):
    dump = tool.shapes(batch.path)
    for inputs in batch.runs():
        formulas = Formulas(dump, inputs)
        if broken := formulas.broken_constraints():
            raise BatchError(f"{batch.path}: Paddle accepts inputs that break {broken}")
        yield lambda case, index, expected, formulas=formulas: formulas.difference(index, expected)


def _value_comparisons(batch, configuration, folder):
    results = run_guarded(tool.compile_library(batch.path, folder, configuration), batch.runs())
    shutil.rmtree(folder)
    for outputs in results:
        if isinstance(outputs, Refusal):
            raise BatchError(f"{batch.path}: refused inputs that Paddle accepts: {outputs.message}")
        yield lambda case, index, expected, outputs=outputs: _compare(
            case, outputs[index], expected, configuration
        )


def _compare(case, actual, expected, configuration):
    if actual.shape == expected.shape:
        actual, expected = case.compared(actual), case.compared(expected)
    tolerance = FLOAT64_TOLERANCE if expected.dtype == "float64" else case.tolerance
    if expected.dtype == "float32":
        roundoff = tool.ROUNDOFFS.get(tool.precision_of(configuration), 0)
        tolerance = max(tolerance, ROUNDINGS * roundoff)
    return difference(actual, expected, tolerance, LEAST_NORM)


def _save_reproduction(batch, configuration, folder):
    """Saves all that it takes to study one case without Paddle, and says how to use it."""
    (case,) = batch.cases
    program = batch.copy_program(folder)
    for run, inputs in enumerate(batch.runs()):
        (folder / f"run{run}/expected").mkdir(parents=True)
        for name, array in zip(case.input_names, inputs, strict=True):
            np.save(folder / f"run{run}/{name}.npy", array)
        for index, array in enumerate(batch.expected[case][run]):
            np.save(folder / f"run{run}/expected/{index}.npy", array)
    words = [str(PIRC), "run", f"../{program.name}", *tool.flags_of(configuration)]
    words += [f"--input={name}={name}.npy" for name in case.input_names]
    return f"To repeat run 0: cd {folder}/run0 && {shlex.join(words)} --output-dir actual"
