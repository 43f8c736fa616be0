"""Compiles PaddlePaddle programs to native code, runs them, and builds new ones."""

from . import _native, custom_ops, ops
from ._compiler import PREFIX, CompileOptions, compile, export
from ._control_flow import cond, while_loop
from ._dim import Dim
from ._errors import (
    CancelledError,
    Error,
    InputError,
    InternalError,
    OutOfMemoryError,
    PeerError,
    RunError,
    StateLostError,
    TimedOutError,
    UsageError,
)
from ._gradients import grad
from ._interface import Constraint, TensorInfo
from ._model import Model, load
from ._options import Launch, RunOptions, World, launch
from ._program import Program, assume
from ._quantize import (
    QuantizationReport,
    QuantizeOptions,
    QuantizeWeightsOptions,
    WeightsReport,
    quantize,
    quantize_weights,
)
from ._state import read_state, write_state
from ._tensor import Tensor, constant, data, output

__version__: str = _native.version

__all__ = [
    "PREFIX",
    "CancelledError",
    "CompileOptions",
    "Constraint",
    "Dim",
    "Error",
    "InputError",
    "InternalError",
    "Launch",
    "Model",
    "OutOfMemoryError",
    "PeerError",
    "Program",
    "QuantizationReport",
    "QuantizeOptions",
    "QuantizeWeightsOptions",
    "RunError",
    "RunOptions",
    "StateLostError",
    "Tensor",
    "TensorInfo",
    "TimedOutError",
    "UsageError",
    "WeightsReport",
    "World",
    "assume",
    "compile",
    "cond",
    "constant",
    "custom_ops",
    "data",
    "export",
    "grad",
    "launch",
    "load",
    "ops",
    "output",
    "quantize",
    "quantize_weights",
    "read_state",
    "while_loop",
    "write_state",
]
