"""The model that scripts/demo compiles."""

import re

import numpy as np
import pytest

from harness import tool
from harness.compare import difference
from harness.environment import FORMATS, ROOT, SUFFIXES
from harness.guarded_run import run_guarded
from harness.saved_program import reference_outputs

SAMPLE = ROOT / "samples/digits"


@pytest.mark.parametrize("format", FORMATS)
def test_digits_are_read_as_paddle_reads_them(paddles, tmp_path, format):
    pixels = re.findall(r"\d+", (SAMPLE / "examples.h").read_text().split("=")[1])
    runs = [[np.array(pixels, np.float32).reshape(10, 1, 8, 8)]]
    program = SAMPLE / format / f"inference{SUFFIXES[format]}"
    ((expected,),) = paddles[format].call(reference_outputs, program, runs)
    assert expected.argmax(axis=1).tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 3, 9]
    ((actual,),) = run_guarded(tool.compile_library(program, tmp_path), runs)
    assert difference(actual, expected) is None
