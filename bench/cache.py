"""Keeps what is slow to make in ~/.cache/pirc/bench-files, which may be deleted at any time.

An entry's key covers all that it is made from: the code of its function, with the project's modules
that this imports, the pinned packages, and the arguments, of which a path counts by its contents.
"""

import ast
import dataclasses
import fcntl
import functools
import hashlib
import inspect
import pickle
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from harness.environment import CACHE, ROOT
from harness.worker import Worker, WorkerError

Result = TypeVar("Result")

FOLDER = CACHE / "bench-files"
SOURCES = (ROOT / "bench", ROOT / "tests/support")
REQUIREMENTS = (ROOT / "bench/requirements.txt", ROOT / "tests/support/requirements/paddle2.txt")


class StepError(WorkerError):
    def __init__(self, step: str, error: WorkerError) -> None:
        super().__init__(f"{step}: {error}")
        self.step = step


def made(
    make: Callable[..., Result], *arguments: object, python: Path = Path(sys.executable)
) -> Result:
    """`make(*arguments, folder)`, called in a process of its own. It may leave files in the folder.

    A failure is kept too, and raised again, unless the process was killed or hung.
    """

    def attempt(folder: Path) -> Result | WorkerError:
        try:
            with Worker(python) as worker:
                return worker.call(make, *arguments, folder)
        except WorkerError as error:
            if is_accident(error):
                raise
            return error

    is_own_python = python == Path(sys.executable)
    result = remembered(make.__name__, (make, arguments, is_own_python), attempt)
    if isinstance(result, WorkerError):
        raise StepError(make.__name__, result)
    return result


def is_accident(error: Exception) -> bool:
    return "crashed with SIGKILL" in str(error) or "gave no answer" in str(error)


def remembered(name: str, key: object, make: Callable[[Path], Result]) -> Result:
    """`make(folder)`, whose result must depend on nothing but `key`."""
    digest = hashlib.sha256(repr(_described((key, REQUIREMENTS))).encode()).hexdigest()[:16]
    entry = FOLDER / f"{name}-{digest}"
    files, kept = entry / "files", entry / "result.pickle"
    entry.mkdir(parents=True, exist_ok=True)
    with (entry / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            shutil.rmtree(files, ignore_errors=True)
            files.mkdir()
            partial = kept.with_suffix(".partial")
            partial.write_bytes(pickle.dumps(make(files)))
            partial.replace(kept)
    return cast(Result, pickle.loads(kept.read_bytes()))


def _described(value: object) -> object:
    if isinstance(value, Path):
        # A program's weights lie beside it.
        weights = (value.with_suffix(suffix) for suffix in (".pdiparams", ".bin"))
        files = sorted(value.iterdir()) if value.is_dir() else [value, *weights]
        return [(file.suffix, _digest(file)) for file in files if file.is_file()]
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.name, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple | list):
        return [_described(each) for each in value]
    if isinstance(value, dict):
        return _described(list(value.items()))
    if inspect.isfunction(value) or inspect.isclass(value):
        return value.__qualname__, _code_of(Path(inspect.getfile(value)))
    if dataclasses.is_dataclass(value):
        return _described((type(value), vars(value)))
    assert value is None or isinstance(value, str | int | float), value
    return value


@functools.cache
def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@functools.cache
def _code_of(module: Path) -> list[str]:
    """The syntax trees of a module and of the project's modules that it imports, however far."""
    trees: dict[Path, str] = {}
    waiting = [module]
    while waiting:
        if (file := waiting.pop()) in trees:
            continue
        tree = ast.parse(file.read_text())
        trees[file] = ast.dump(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                names = [str(node.module), *(f"{node.module}.{each.name}" for each in node.names)]
            else:
                continue
            paths = (root / f"{name.replace('.', '/')}.py" for root in SOURCES for name in names)
            waiting += filter(Path.exists, paths)
    return sorted(trees.values())
