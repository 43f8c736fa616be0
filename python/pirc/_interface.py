"""What a program or a compiled model says of itself."""

from typing import NamedTuple

from ._dim import Shape


class TensorInfo(NamedTuple):
    """An input or an output."""

    name: str
    dtype: str
    shape: Shape


class Constraint(NamedTuple):
    """A rule on the sizes, which every call checks."""

    expr: str  # in Python's notation, such as `H % 32 == 0`
    op: str  # who needs it
