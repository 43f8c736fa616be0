"""The model that scripts/demo compiles."""

import pytest

from harness import tool
from harness.compare import difference
from harness.digits import DIGITS, example_images
from harness.environment import FORMATS, SUFFIXES
from harness.guarded_run import run_guarded
from harness.saved_program import reference_outputs


@pytest.mark.parametrize("format", FORMATS)
def test_digits_are_read_as_paddle_reads_them(paddles, tmp_path, format):
    runs = [[example_images()]]
    program = DIGITS / format / f"inference{SUFFIXES[format]}"
    ((expected,),) = paddles[format].call(reference_outputs, program, runs)
    assert expected.argmax(axis=1).tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 3, 9]
    ((actual,),) = run_guarded(tool.compile_library(program, tmp_path), runs)
    assert difference(actual, expected) is None
