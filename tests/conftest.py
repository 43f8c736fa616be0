import pytest

from harness import environment
from harness.batch import Exporter
from harness.worker import Worker


def pytest_collection_modifyitems(config, items):
    if not environment.LONG:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(scope="session")
def paddles():
    """By format, a process that runs the Paddle release which is that format's reference."""
    workers = {format: Worker(python) for format, python in environment.PADDLE_PYTHONS.items()}
    yield workers
    for worker in workers.values():
        worker.close()


@pytest.fixture(scope="session")
def exporter(paddles, pytestconfig):
    return Exporter(paddles, pytestconfig.cache.mkdir("paddle"))


@pytest.fixture(scope="session")
def models():
    if environment.MODELS is None:
        pytest.skip("PIRC_MODELS does not name a folder of real models")
    return environment.MODELS
