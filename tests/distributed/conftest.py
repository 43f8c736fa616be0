import pytest

from harness import rank_programs
from harness.environment import PADDLE_PYTHONS, ROOT
from harness.toolchain import run


@pytest.fixture(scope="session")
def every_collective(paddles, tmp_path_factory):
    """By format, the programs of three ranks."""
    folder = tmp_path_factory.mktemp("collectives")
    save = rank_programs.save_collectives
    return {form: paddle.call(save, folder / form, 3, form) for form, paddle in paddles.items()}


@pytest.fixture(scope="session")
def blocks(tmp_path_factory):
    """By format, the tensor-parallel sample on 1, 2 and 4 ranks."""
    folder = tmp_path_factory.mktemp("blocks")
    for form, python in PADDLE_PYTHONS.items():
        command = [python, ROOT / "samples/tensor_parallel/split_block.py", folder / form]
        run(*command, "--ranks", 1, 2, 4)
    return {form: folder / form for form in PADDLE_PYTHONS}
