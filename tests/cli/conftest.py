import shutil

import pytest

from harness.saved_program import reference_outputs
from toolchain import DIGITS, compile_model, digit_images


@pytest.fixture
def model(tmp_path):
    """A copy of the digits model that a test may change."""
    return shutil.copytree(DIGITS / "json", tmp_path / "model")


@pytest.fixture(scope="session")
def digits_answers(paddles):
    """A batch of images, and what Paddle makes of them."""
    images = digit_images(5)
    ((expected,),) = paddles["json"].call(
        reference_outputs, DIGITS / "json/inference.json", [[images]]
    )
    return images, expected


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The portable digits model as subject.o, libsubject.a and libsubject.so."""
    folder = tmp_path_factory.mktemp("built")
    for name in ("subject.o", "libsubject.a", "libsubject.so"):
        compile_model(DIGITS / "json", folder / name, "--name", "subject")
    return folder
