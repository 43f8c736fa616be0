import shutil

import pytest

from harness.digits import DIGITS
from harness.toolchain import compile_model


@pytest.fixture
def model(tmp_path):
    """A copy of the digits model that a test may change."""
    return shutil.copytree(DIGITS / "json", tmp_path / "model")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The portable digits model as subject.o, libsubject.a and libsubject.so."""
    folder = tmp_path_factory.mktemp("built")
    for name in ("subject.o", "libsubject.a", "libsubject.so"):
        compile_model(DIGITS / "json", folder / name, "--name", "subject")
    return folder
