"""Checks many cases with one program, since each export and compilation has a fixed cost."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from harness import tool
from harness.case import RUN_COUNT
from harness.compare import difference
from harness.export import export_cases
from harness.formulas import Formulas
from harness.guarded_run import Refusal, run_guarded
from harness.saved_program import reference_outputs
from harness.worker import WorkerError

FLOAT64_TOLERANCE = 1e-10
# Inputs are of order one. An output of an element or two may cancel to nearly zero, and its
# rounding error does not shrink with it.
LEAST_NORM = 0.25


class BatchError(Exception):
    """The program as a whole was refused, so no one case is to blame yet."""


@dataclass
class Batch:
    """Cases saved as one program, in which each has inputs and outputs of its own."""

    cases: list
    format: str
    path: Path
    output_counts: list

    def runs(self):
        return [
            [array for case in self.cases for array in case.generate_inputs(run)]
            for run in range(RUN_COUNT)
        ]

    def output_ranges(self):
        bounds = itertools.pairwise(itertools.accumulate(self.output_counts, initial=0))
        return {case: range(*bound) for case, bound in zip(self.cases, bounds, strict=True)}


class Checker:
    """Checks cases against Paddle, and remembers Paddle's answers."""

    def __init__(self, paddles, make_folder):
        self._paddles = paddles
        self._make_folder = make_folder
        self._expected = {}

    def export(self, cases, format):
        case_ids = [case.id for case in cases]
        exported = self._paddles[format].call(export_cases, case_ids, self._make_folder())
        return Batch(cases, format, *exported)

    def expected(self, batch):
        """For each case, its outputs in each run."""
        if any((case, batch.format) not in self._expected for case in batch.cases):
            runs = self._paddles[batch.format].call(reference_outputs, batch.path, batch.runs())
            for case, indices in batch.output_ranges().items():
                self._expected[case, batch.format] = [[run[i] for i in indices] for run in runs]
        return {case: self._expected[case, batch.format] for case in batch.cases}

    def problems(self, cases, format, check):
        """For each case, what is wrong with it. `check` is "shapes" or a configuration."""
        try:
            return self.batch_problems(self.export(cases, format), check)
        except (tool.ToolError, WorkerError, BatchError) as error:
            if len(cases) == 1:
                return {cases[0]: [str(error)]}
            alone = {case: self.problems([case], format, check)[case] for case in cases}
            if not any(alone.values()):
                alone[cases[0]] = [f"its batch fails, though each case passes alone: {error}"]
            return alone

    def batch_problems(self, batch, check):
        expected = self.expected(batch)
        comparisons = (
            _shape_comparisons(batch) if check == "shapes" else _value_comparisons(batch, check)
        )
        problems = {case: [] for case in batch.cases}
        for run, compare in enumerate(comparisons):
            for case, indices in batch.output_ranges().items():
                for index, reference in zip(indices, expected[case][run], strict=True):
                    if found := compare(case, index, reference):
                        shapes = [list(array.shape) for array in case.generate_inputs(run)]
                        where = f"{batch.path}, inputs {shapes}, output {index - indices.start}"
                        problems[case].append(f"{where}: {found}")
        return problems


def _shape_comparisons(batch):
    dump = tool.shapes(batch.path)
    for inputs in batch.runs():
        formulas = Formulas(dump, inputs)
        if broken := formulas.broken_constraints():
            raise BatchError(f"{batch.path}: Paddle accepts inputs that break {broken}")
        yield lambda case, index, expected, formulas=formulas: formulas.difference(index, expected)


def _value_comparisons(batch, configuration):
    library = tool.compile_library(batch.path, batch.path.parent, configuration)
    for outputs in run_guarded(library, batch.runs()):
        if isinstance(outputs, Refusal):
            raise BatchError(f"{batch.path}: refused inputs that Paddle accepts: {outputs.message}")
        yield lambda case, index, expected, outputs=outputs: _compare(
            case, outputs[index], expected
        )


def _compare(case, actual, expected):
    if actual.shape == expected.shape:
        actual, expected = case.compared(actual), case.compared(expected)
    tolerance = FLOAT64_TOLERANCE if expected.dtype == "float64" else case.tolerance
    return difference(actual, expected, tolerance, LEAST_NORM)
