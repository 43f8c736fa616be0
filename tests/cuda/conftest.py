import pytest

from harness import tool
from harness.digits import DIGITS


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    return tool.compile_library(DIGITS / "json", tmp_path_factory.mktemp("digits"), "cuda_planned")
