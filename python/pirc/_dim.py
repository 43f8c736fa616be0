"""Sizes that are formulas."""

import operator
from collections.abc import Callable, Iterable
from typing import NoReturn, SupportsIndex, TypeAlias

from . import _native


def _arithmetic(template: str) -> Callable[["Dim", "int | Dim"], "int | Dim"]:
    def apply(self: "Dim", other: "int | Dim") -> "int | Dim":
        if not isinstance(other, Dim | SupportsIndex):
            return NotImplemented
        formula = template.format(self=f"({self})", other=f"({formula_of(other)})")
        return size_of(_native.normal_form(formula))

    return apply


class Dim:
    """A size that varies, such as `(H + 1) // 2`. It equals the text of its formula."""

    __slots__ = ("_formula",)
    __array_ufunc__ = None

    def __init__(self, formula: str) -> None:
        self._formula = _native.normal_form(formula)

    def __repr__(self) -> str:
        return self._formula

    def __eq__(self, other: object) -> bool:
        return str(other) == self._formula if isinstance(other, Dim | str) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._formula)

    def __bool__(self) -> NoReturn:
        raise TypeError(f"the size {self} is not known until the model runs")

    def __neg__(self) -> "int | Dim":
        return 0 - self

    __add__ = __radd__ = _arithmetic("{self} + {other}")
    __mul__ = __rmul__ = _arithmetic("{self} * {other}")
    __sub__ = _arithmetic("{self} - {other}")
    __rsub__ = _arithmetic("{other} - {self}")
    __floordiv__ = _arithmetic("{self} // {other}")
    __rfloordiv__ = _arithmetic("{other} // {self}")
    __mod__ = _arithmetic("{self} % {other}")
    __rmod__ = _arithmetic("{other} % {self}")


Shape: TypeAlias = tuple[int | Dim, ...]
# What may be given for a size.
Size: TypeAlias = int | Dim | str


def size_of(formula: str) -> int | Dim:
    """`formula` is in normal form already."""
    if formula.removeprefix("-").isdigit():
        return int(formula)
    size = Dim.__new__(Dim)
    size._formula = formula
    return size


def shape_of(formulas: Iterable[str]) -> Shape:
    return tuple(map(size_of, formulas))


def formula_of(size: Size | SupportsIndex) -> str:
    return str(size if isinstance(size, Dim | str) else operator.index(size))


def input_sizes(shape: Iterable[Size | None]) -> list[str]:
    """As `--shape` spells them."""
    if isinstance(shape, str):
        raise TypeError(f"a shape is a sequence of sizes, such as ['N', 3], not {shape!r}")
    return ["?" if size is None or size == -1 else formula_of(size) for size in shape]
