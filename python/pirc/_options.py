"""How a compiled model is run."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypedDict

from . import _native
from ._errors import UsageError

FilePath: TypeAlias = str | os.PathLike[str]


class Launch(NamedTuple):
    """This process among the ranks that a launcher has started."""

    rank: int
    size: int
    local_rank: int  # among those on this machine
    device_index: int  # the GPU that is meant for it


def launch() -> Launch:
    """What `mpirun` or Paddle's launcher says. Without either, this is rank 0 of 1."""
    return Launch(*_native.read_launcher())


@dataclass(frozen=True, kw_only=True)
class World:
    """How a model with collectives finds its peers, as `pirc_world` says it in C."""

    rank: int = 0
    size: int = 0  # 0 leaves both to the communicator or the launcher
    communicator: int | None = None  # an MPI_Comm, or on a GPU an ncclComm_t
    address: str | None = None  # on a GPU: the HOST:PORT at which rank 0 listens
    rings: Mapping[int, Sequence[int]] = field(default_factory=dict)  # the ranks of each


class RunOptions(TypedDict, total=False):
    threads: int
    workspace_limit: int  # in bytes
    device_index: int
    timeout: float | None  # in seconds
    seed: int | None  # from 0 to 2**64 - 1
    world: World | None
    next_endpoints: str | Sequence[str] | None
    previous_endpoints: str | Sequence[str] | None
    stage_key: str | None


def as_list(value: FilePath | Sequence[FilePath]) -> list[FilePath]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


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
            elif name == "world":
                options.world = None if value is None else _native_world(value)
            elif name.endswith("_endpoints") and not isinstance(value, str | None):
                setattr(options, name, ",".join(value))
            else:
                setattr(options, name, value)
        except TypeError:
            shown = type(value).__name__ if name == "stage_key" else repr(value)
            raise TypeError(f"the option {name} cannot be {shown}") from None
    return options


def _native_world(world: object) -> _native.World:
    if not isinstance(world, World):
        raise TypeError
    return _native.World(
        world.rank, world.size, world.communicator or 0, world.address, dict(world.rings)
    )


def _milliseconds(seconds: float | None) -> int:
    if seconds is None or seconds in (0, math.inf):
        return -1
    if not 0 < seconds <= 1e9:
        raise UsageError(f"timeout is {seconds}, but must be from 0 to 1e9 seconds, or None")
    return math.ceil(seconds * 1000)
