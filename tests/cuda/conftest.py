import pytest

from harness import stand_in_gpu, tool
from toolchain import DIGITS


@pytest.fixture(scope="session", autouse=True)
def toolkit():
    if stand_in_gpu.IS_MISSING:
        pytest.skip(stand_in_gpu.WHY_MISSING)


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    return tool.compile_library(DIGITS / "json", tmp_path_factory.mktemp("digits"), "cuda_planned")
