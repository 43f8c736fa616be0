"""pirc-compare, against a pirc that has been made to go wrong."""

import shlex
import subprocess
import sys

import numpy as np
import pytest

from harness.case import seeded
from harness.digits import DIGITS
from harness.environment import FORMATS, PADDLE_PYTHONS, PIRC, ROOT, SUFFIXES


@pytest.fixture
def compare(tmp_path):
    np.save(tmp_path / "image.npy", seeded("image").uniform(0, 16, (3, 1, 8, 8)))

    def run(format, *flags, pirc=PIRC, python=None):
        program = DIGITS / format / f"inference{SUFFIXES[format]}"
        command = [python or PADDLE_PYTHONS[format], ROOT / "cli/pirc_compare.py", program]
        command += ["--pirc", pirc, "--input", f"image={tmp_path}/image.npy", *flags]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def spoiled_weights(format, folder):
    """The file ends with the last layer's weights, which are the last by name."""
    contents = (DIGITS / format / "inference.pdiparams").read_bytes()
    path = folder / "spoiled.pdiparams"
    path.write_bytes(contents[:-4] + np.float32(50).tobytes())
    return path


def test_agreement(compare):
    result = compare("json")
    assert (result.returncode, "agree on every output" in result.stdout) == (0, True), result.stderr


@pytest.mark.parametrize("format", FORMATS)
def test_names_the_first_op_that_differs(compare, tmp_path, format):
    result = compare(format, "--params", spoiled_weights(format, tmp_path))
    assert result.returncode == 1
    assert "They part at op " in result.stdout and "(matmul" in result.stdout, result


def test_names_the_pass_that_does_harm(compare, tmp_path):
    faulty = tmp_path / "pirc"
    pirc, weights = (shlex.quote(str(path)) for path in (PIRC, spoiled_weights("json", tmp_path)))
    faulty.write_text(
        f"""#!/bin/sh
case " $* " in
  " shapes "* | *" -O0 "* | *=fold-scales*) exec {pirc} "$@" ;;
  *) exec {pirc} "$@" --params {weights} ;;
esac
"""
    )
    faulty.chmod(0o755)
    result = compare("json", pirc=faulty)
    assert (result.returncode, "at the pass fold-scales" in result.stdout) == (1, True), result


def test_says_which_paddle_it_needs(compare):
    result = compare("legacy", python=sys.executable)
    assert (result.returncode, "needs Paddle 2, not 3" in result.stderr) == (1, True), result
