"""samples/training, as its README runs it."""

import re

import numpy as np
import pytest

from building import PACKAGE
from harness import launching
from harness.environment import ROOT
from harness.toolchain import run, succeeded

pytestmark = pytest.mark.xdist_group("training")

SAMPLE = ROOT / "samples/training"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """By the number of ranks, what the sample prints, and the trained state."""
    folder = tmp_path_factory.mktemp("training")
    environment = run(ROOT / "scripts/venv", "training", SAMPLE / "requirements.txt").strip()
    command = [f"{environment}/bin/python", SAMPLE / "train.py", "--save"]
    jobs = {
        1: launching.finish(launching.start([*command, folder / "1.npz"], PACKAGE)),
        2: launching.mpirun(2, [*command, folder / "2.npz"], PACKAGE),
    }
    succeeded(*jobs.values())
    return {ranks: (job.stdout, np.load(folder / f"{ranks}.npz")) for ranks, job in jobs.items()}


@pytest.mark.parametrize("ranks", [1, 2])
def test_it_reads_95_percent_of_held_out_digits(trained, ranks):
    ((right, count),) = re.findall(r"(\d+) of (\d+) held-out", trained[ranks][0])
    assert int(right) / int(count) >= 0.95


def test_two_ranks_learn_the_weights_of_one(trained):
    alone, together = trained[1][1], trained[2][1]
    assert list(alone) == list(together) != []
    for name in alone:
        np.testing.assert_allclose(together[name], alone[name], 1e-3, 1e-4, err_msg=name)
