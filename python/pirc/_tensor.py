"""The values of a program that is being built, and their operators."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _indexing, _program, ops
from ._dim import Dim, Shape, Size, shape_of

Operand: TypeAlias = "Tensor | float | Dim | NDArray[Any] | np.generic"
_Operator: TypeAlias = Callable[["Tensor", Operand], "Tensor"]


def _operator(op: str, *, reflected: bool = False) -> _Operator:
    def apply(self: "Tensor", other: Operand) -> "Tensor":
        if not isinstance(other, Tensor | int | float | Dim | np.ndarray | np.generic):
            return NotImplemented
        if op == "divide" and not self._is_float:
            raise TypeError(f"/ takes floats, not {self.dtype}; use // or astype")
        operands = (self._like(other), self) if reflected else (self, self._like(other))
        result: Tensor = getattr(ops, op)(*operands)
        return result

    return apply


def _both_ways(op: str) -> tuple[_Operator, _Operator]:
    return _operator(op), _operator(op, reflected=True)


def _reduction(op: str) -> Callable[..., "Tensor"]:
    def apply(
        self: "Tensor", axis: int | Sequence[int] | None = None, keepdim: bool = False
    ) -> "Tensor":
        result: Tensor = getattr(ops, op)(self, [] if axis is None else axis, keepdim)
        return result

    return apply


class Tensor:
    """A value of a `Program`. It has a type and a shape, but no contents."""

    __slots__ = ("_handle", "program")
    # So that NumPy leaves `array + tensor` to this class.
    __array_ufunc__ = None

    def __init__(self, program: "_program.Program", handle: int) -> None:
        self.program = program
        self._handle = handle

    @property
    def dtype(self) -> str:
        return self.program._builder.dtype(self._handle)

    @property
    def shape(self) -> Shape:
        return shape_of(self.program._builder.shape(self._handle))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> "Tensor":
        return self.transpose(list(reversed(range(self.ndim))))

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self if _program.dtype_name(dtype) == self.dtype else ops.cast(self, dtype)

    def reshape(self, shape: "Sequence[Size | Tensor]") -> "Tensor":
        return ops.reshape(self, shape)

    def transpose(self, perm: Sequence[int]) -> "Tensor":
        return ops.transpose(self, perm)

    def detach(self) -> "Tensor":
        """The same value, through which no gradient flows."""
        return ops.share_data(self)

    sum, mean, prod, max, min, any, all = map(
        _reduction, ("sum", "mean", "prod", "max", "min", "any", "all")
    )

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    _power, __rpow__ = _both_ways("elementwise_pow")
    __lt__, __le__ = _operator("less_than"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater_than"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __pow__(self, exponent: Operand) -> "Tensor":
        if self._is_float and isinstance(exponent, int | float):
            return ops.pow(self, exponent)
        return self._power(exponent)

    def __neg__(self) -> "Tensor":
        return self * -1 if self._is_float else 0 - self

    def __abs__(self) -> "Tensor":
        return ops.abs(self)

    def __invert__(self) -> "Tensor":
        return ops.bitwise_not(self)

    def __getitem__(self, key: Any) -> "Tensor":
        return _indexing.index(self, key if isinstance(key, tuple) else (key,))

    def __iter__(self) -> Iterator["Tensor"]:
        if not self.shape or not isinstance(self.shape[0], int):
            raise TypeError(f"cannot loop over {self!r}, whose length is not fixed")
        return iter(ops.unbind(self))

    def __bool__(self) -> NoReturn:
        raise TypeError("a Tensor has no value until the model runs; use pirc.cond or ops.where")

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("a Tensor has no value until the model runs, so NumPy cannot take it")

    def __repr__(self) -> str:
        return f"<pirc.Tensor {self.dtype}{list(self.shape)}>"

    @property
    def _is_float(self) -> bool:
        return "float" in self.dtype

    def _like(self, other: Operand) -> "Tensor":
        """An array keeps its type. A number takes this tensor's, if it can."""
        if isinstance(other, Tensor | np.ndarray):
            return other if isinstance(other, Tensor) else _program.constant(other)
        number = other.item() if isinstance(other, np.generic) else other
        if (isinstance(number, float) and not self._is_float) or (
            self.dtype == "bool" and not isinstance(number, bool)
        ):
            raise TypeError(f"{number} does not fit a tensor of {self.dtype}; use astype")
        return _program.constant(number, self.dtype)
