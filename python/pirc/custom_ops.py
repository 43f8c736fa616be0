"""A function for each op that the current program's op libraries define."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from . import _declarations


def __getattr__(name: str) -> _Callable[..., _Any]:
    return _declarations.find(_declarations.custom_ops(), name, "the current program's op_library")


def __dir__() -> list[str]:
    return sorted(_declarations.custom_ops())
