"""ctypes bindings of <pirc/runtime.h>, for a model compiled to a shared library."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Self

import numpy as np

from harness.compare import Array

MODEL_NAME = "compiled"
MAX_RANK = 12
INVALID_ARGUMENT, INVALID_INPUT, OUTPUT_TOO_SMALL, OUT_OF_MEMORY, UNSUPPORTED = range(1, 6)
CANCELLED, SYSTEM_ERROR, INVALID_WEIGHTS, TIMED_OUT, PEER_ERROR, STATE_LOST = range(6, 12)
DEVICE_CUDA = 1
DTYPE_CODES = {
    "bool": 1,
    "int8": 2,
    "uint8": 3,
    "int16": 4,
    "int32": 5,
    "int64": 6,
    "float16": 7,
    "uint16": 8,  # how Paddle hands bfloat16 to NumPy
    "float32": 9,
    "float64": 10,
}
DTYPE_NAMES = {code: name for name, code in DTYPE_CODES.items()}

AllocateFunction = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_size_t)
ReleaseFunction = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("bytes", c_uint64),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("device", c_int32),
        ("device_index", c_int32),
        ("flags", c_uint64),
        ("reserved", c_uint64 * 3),
    ]


class Allocator(ctypes.Structure):
    _fields_ = [("allocate", AllocateFunction), ("release", ReleaseFunction), ("user", c_void_p)]


PrintFunction = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, POINTER(Tensor))


class Printer(ctypes.Structure):
    _fields_ = [("print", PrintFunction), ("user", c_void_p)]


class Options(ctypes.Structure):
    _fields_ = [
        ("struct_size", ctypes.c_uint32),
        ("threads", c_int32),
        ("allocator", Allocator),
        ("thread_pool", c_void_p * 2),
        ("workspace_limit", c_uint64),
        ("device_index", c_int64),
        ("timeout_ms", c_int64),
        ("world", c_void_p),
        ("next_endpoints", c_char_p),
        ("previous_endpoints", c_char_p),
        ("stage_key", c_char_p),
        ("printer", Printer),
    ]


class Ring(ctypes.Structure):
    _fields_ = [("id", c_int64), ("size", c_int64), ("ranks", POINTER(c_int64))]


class World(ctypes.Structure):
    _fields_ = [
        ("struct_size", ctypes.c_uint32),
        ("rank", c_int32),
        ("size", c_int32),
        ("reserved", c_int32),
        ("communicator", c_void_p),
        ("team", c_void_p),
        ("address", c_char_p),
        ("ring_count", c_int64),
        ("rings", POINTER(Ring)),
    ]

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(World), **fields)


Team = c_uint64 * 128


_CALL = [c_void_p, POINTER(Tensor), c_size_t, POINTER(Tensor), c_size_t]
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    f"{MODEL_NAME}_model": (c_void_p, []),
    "pirc_output_count": (c_size_t, [c_void_p]),
    "pirc_context_create": (c_int32, [c_void_p, POINTER(Options), POINTER(c_void_p)]),
    "pirc_context_destroy": (None, [c_void_p]),
    "pirc_error": (c_char_p, [c_void_p]),
    "pirc_infer_shapes": (c_int32, [*_CALL, POINTER(c_uint64)]),
    "pirc_run": (c_int32, _CALL),
    "pirc_wait": (c_int32, [c_void_p]),
    "pirc_set_stream": (c_int32, [c_void_p, c_void_p]),
    "pirc_set_workspace": (c_int32, [c_void_p, c_void_p, c_uint64]),
    "pirc_load_weights": (c_int32, [c_void_p, c_char_p]),
    "pirc_context_instruction_set": (c_char_p, [c_void_p]),
    "pirc_state_count": (c_size_t, [c_void_p]),
    "pirc_get_state": (c_int32, [c_void_p, c_size_t, POINTER(Tensor)]),
    "pirc_set_state": (c_int32, [c_void_p, c_size_t, POINTER(Tensor)]),
    "pirc_reset_state": (c_int32, [c_void_p]),
    "pirc_set_seed": (c_int32, [c_void_p, c_uint64]),
    "pirc_cancel": (None, [c_void_p]),
    "pirc_release_memory": (None, [c_void_p]),
}


class StatusError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"status {status}: {message}")
        self.status = status


def describe(arrays: Sequence[Array | None]) -> ctypes.Array[Tensor]:
    """Tensors that point into `arrays`, which the caller keeps alive. None leaves one blank."""
    tensors = (Tensor * len(arrays))()
    for tensor, array in zip(tensors, arrays, strict=True):
        if array is None:
            continue
        assert array.flags.c_contiguous
        tensor.data = array.ctypes.data
        tensor.bytes = array.nbytes
        tensor.dtype = DTYPE_CODES[array.dtype.name]
        tensor.rank = array.ndim
        tensor.shape[: array.ndim] = array.shape
    return tensors


def view_of(tensor: Tensor) -> Array:
    memory = (ctypes.c_char * tensor.bytes).from_address(tensor.data or 0)
    return np.ndarray(tensor.shape[: tensor.rank], DTYPE_NAMES[tensor.dtype], memoryview(memory))


def copy_of(tensor: Tensor) -> Array:
    return view_of(tensor).copy()


class Context:
    """A pirc_context of the model in a library that was compiled with `--name MODEL_NAME`."""

    def __init__(
        self, library: Path, threads: int, allocator: Allocator | None = None, **more: object
    ) -> None:
        self._api = ctypes.CDLL(str(library))
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(self._api, name)
            function.restype, function.argtypes = result, arguments
        self._model = getattr(self._api, f"{MODEL_NAME}_model")()
        self._handle = c_void_p()
        options = Options(ctypes.sizeof(Options), threads, allocator or Allocator(), **more)
        try:
            self._check(
                self._api.pirc_context_create(self._model, byref(options), byref(self._handle))
            )
        except StatusError:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._api.pirc_context_destroy(self._handle)

    def output_types(self, inputs: ctypes.Array[Tensor]) -> list[tuple[list[int], str]]:
        """The shape and dtype of each output, with -1 where data decides a size."""
        outputs = self._blank_outputs()
        self._check(
            self._api.pirc_infer_shapes(
                self._handle, inputs, len(inputs), outputs, len(outputs), None
            )
        )
        return [(t.shape[: t.rank], DTYPE_NAMES[t.dtype]) for t in outputs]

    def workspace_bytes(self, inputs: ctypes.Array[Tensor]) -> int:
        outputs, size = self._blank_outputs(), c_uint64()
        self._check(
            self._api.pirc_infer_shapes(
                self._handle, inputs, len(inputs), outputs, len(outputs), ctypes.byref(size)
            )
        )
        return size.value

    def empty_outputs(self, inputs: ctypes.Array[Tensor]) -> list[Array | None]:
        """Arrays like those that a run on `inputs` would give; None where data decides a size."""
        types = self.output_types(inputs)
        return [None if -1 in shape else np.empty(shape, dtype) for shape, dtype in types]

    def run(self, inputs: ctypes.Array[Tensor], outputs: ctypes.Array[Tensor]) -> None:
        self._check(self._api.pirc_run(self._handle, inputs, len(inputs), outputs, len(outputs)))

    def borrow_outputs(self, inputs: ctypes.Array[Tensor]) -> list[Array]:
        """They lie in the context's memory, and last until its next call."""
        outputs = self._blank_outputs()
        self.run(inputs, outputs)
        return [view_of(output) for output in outputs]

    def run_on(self, arrays: Sequence[Array]) -> list[Array]:
        return [output.copy() for output in self.borrow_outputs(describe(arrays))]

    def call(self, function: str, *arguments: Any) -> None:
        """Any other function that gives a status, named without its prefix."""
        self._check(getattr(self._api, f"pirc_{function}")(self._handle, *arguments))

    def state_count(self) -> int:
        return int(self._api.pirc_state_count(self._model))

    def get_state(self, index: int) -> Array:
        described = Tensor()
        self.call("get_state", index, described)
        array = np.empty(described.shape[: described.rank], DTYPE_NAMES[described.dtype])
        self.call("get_state", index, describe([array]))
        return array

    def set_state(self, index: int, array: Array) -> None:
        self.call("set_state", index, describe([array]))

    def instruction_set(self) -> str:
        return str(self._api.pirc_context_instruction_set(self._handle).decode())

    def cancel(self) -> None:
        self._api.pirc_cancel(self._handle)

    def release_memory(self) -> None:
        self._api.pirc_release_memory(self._handle)

    def _blank_outputs(self) -> ctypes.Array[Tensor]:
        return (Tensor * int(self._api.pirc_output_count(self._model)))()

    def _check(self, status: int) -> None:
        if status != 0:
            raise StatusError(status, self._api.pirc_error(self._handle).decode())
