"""How a compiled model is run."""

import math
import os
from collections.abc import Mapping
from typing import Any, TypeAlias, TypedDict

from . import _native
from ._errors import UsageError

FilePath: TypeAlias = str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    threads: int
    workspace_limit: int  # in bytes
    device_index: int
    timeout: float | None  # in seconds


def check_names(options: Mapping[str, object], known: frozenset[str]) -> None:
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"there is no option {unknown[0]!r}; there are {', '.join(sorted(known))}")


def runtime_options(given: Mapping[str, Any]) -> _native.Options:
    check_names(given, RunOptions.__optional_keys__)
    options = _native.Options()
    for name, value in given.items():
        try:
            if name == "timeout":
                options.timeout_ms = _milliseconds(value)
            else:
                setattr(options, name, value)
        except TypeError:
            raise TypeError(f"the option {name} cannot be {value!r}") from None
    return options


def _milliseconds(seconds: float | None) -> int:
    if seconds is None or seconds in (0, math.inf):
        return -1
    if not 0 < seconds <= 1e9:
        raise UsageError(f"timeout is {seconds}, but must be from 0 to 1e9 seconds, or None")
    return math.ceil(seconds * 1000)
