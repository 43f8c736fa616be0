"""Programs that are built in Python."""

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextvars import ContextVar, Token
from pathlib import Path
from types import FrameType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native, _tensor
from ._dim import Dim, Size, input_sizes
from ._errors import InputError, UsageError
from ._interface import Constraint, TensorInfo
from ._options import FilePath, as_list

CURRENT: ContextVar["Program | None"] = ContextVar("pirc.Program", default=None)


class Program:
    """Inside `with program:`, ops are appended to it. It may be entered again."""

    def __init__(
        self, name: str = "program", *, op_library: FilePath | Sequence[FilePath] = ()
    ) -> None:
        """The ops of each `op_library` are found in `pirc.custom_ops`."""
        self.name = name
        self.op_libraries = tuple(Path(it).absolute() for it in as_list(op_library))
        self._builder = _native.Builder(name, self.op_libraries)
        self._inputs: dict[str, _tensor.Tensor] = {}
        self._outputs: dict[str, _tensor.Tensor] = {}
        # Threads take turns, since one may be in the middle of a branch.
        self._lock = threading.RLock()
        self._entries: list[Token[Program | None]] = []

    def __enter__(self) -> Self:
        self._lock.acquire()
        self._entries.append(CURRENT.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        CURRENT.reset(self._entries.pop())
        self._lock.release()

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return _infos(self._inputs)

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return _infos(self._outputs)

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return tuple(Constraint(*rule) for rule in self._builder.rules())

    def __str__(self) -> str:
        """The text form, as in a `.pir` file."""
        with self._lock:
            return self._builder.text()

    def save(self, path: FilePath) -> None:
        """Writes a `.pir` file, constants included. A failure leaves an earlier file whole."""
        file = Path(path)
        if file.suffix != ".pir":
            raise UsageError(f"a program is saved under a name that ends in .pir, not as {file}")
        if file.exists() and any(it.exists() and it.samefile(file) for it in self.op_libraries):
            raise InputError(f"cannot write {file}: it is an op library of this program")
        _native.replace_file(file, str(self))

    def _handle(self, value: object, what: str) -> int:
        if not isinstance(value, _tensor.Tensor):
            hint = "; see pirc.constant" if isinstance(value, int | float | np.ndarray) else ""
            raise TypeError(f"{what} must be a Tensor, not {kind_of(value)}{hint}")
        if value.program is not self:
            raise TypeError(f"{what} is a Tensor of another program")
        return value._handle

    def _handles(self, values: object, what: str) -> list[int]:
        if not isinstance(values, list | tuple):
            raise TypeError(f"{what} must be a list of Tensors, not {kind_of(values)}")
        return [self._handle(value, f"{what}[{i}]") for i, value in enumerate(values)]

    def _wrap(self, term: int | Sequence[int] | None) -> Any:
        if isinstance(term, int):
            return _tensor.Tensor(self, term)
        return None if term is None else [self._wrap(handle) for handle in term]

    def _append(
        self, op: str, operands: Sequence[Any], attributes: Mapping[str, object], results: int = 1
    ) -> list[Any]:
        terms = self._builder.append(op, operands, attributes, results, caller_site())
        return [self._wrap(term) for term in terms]


def current_program() -> Program:
    if (program := CURRENT.get()) is None:
        raise UsageError("ops can only be made inside `with pirc.Program()`")
    return program


def caller_site() -> str:
    """The file and line from which this package was called."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if frame is None:
        return "an unknown place"
    # `: ` ends a location, and a file's name need not be UTF-8.
    name = os.path.basename(frame.f_code.co_filename).replace(": ", " ")
    return f"{name.encode(errors='replace').decode()}:{frame.f_lineno}"


def kind_of(value: object) -> str:
    return "None" if value is None else type(value).__name__


def dtype_name(dtype: DTypeLike) -> str:
    if dtype is None:
        raise TypeError("None is not an element type")
    return "bfloat16" if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype).name


def data(name: str, shape: Sequence[Size | None], dtype: DTypeLike = "float32") -> "_tensor.Tensor":
    """Adds an input. Each size is a number, a name, or None. Sizes of one name are equal."""
    program = current_program()
    handle = program._builder.add_input(name, dtype_name(dtype), input_sizes(shape))
    program._inputs[name] = _tensor.Tensor(program, handle)
    return program._inputs[name]


def output(name: str, value: "_tensor.Tensor") -> None:
    """Adds an output."""
    program = current_program()
    program._builder.add_output(name, program._handle(value, f"the output {name!r}"))
    program._outputs[name] = value


def assume(condition: str) -> None:
    """Adds a rule on the inputs' sizes, such as `H % 32 == 0`."""
    current_program()._builder.assume(condition)


def constant(value: ArrayLike | Dim, dtype: DTypeLike | None = None) -> "_tensor.Tensor":
    """A copy of an array, a number or a size. Python's own floats become float32."""
    program = current_program()
    name = None if dtype is None else dtype_name(dtype)
    if isinstance(value, Dim):
        op = "prim.dims"
        attributes = {"dtype": ("dtype", "int64"), "shape": [], "values": [("size", str(value))]}
    else:
        op, attributes = "prim.constant", {"value": dense_array(value, name)}
    results: list[_tensor.Tensor] = program._append(op, [], attributes)
    return results[0] if name is None else results[0].astype(name)


def dense_array(value: ArrayLike, dtype: str | None) -> Any:
    array = np.asarray(value, "float32" if dtype == "bfloat16" else dtype)
    if value is None or array.dtype.kind not in "biuf":
        raise TypeError(f"a constant is made of real numbers, and this {kind_of(value)} is not")
    narrows = dtype is None and array.dtype == np.float64 and not hasattr(value, "dtype")
    return np.asarray(array, "float32" if narrows else array.dtype.name, order="C")


def _infos(tensors: Mapping[str, "_tensor.Tensor"]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(name, it.dtype, it.shape) for name, it in tensors.items())
