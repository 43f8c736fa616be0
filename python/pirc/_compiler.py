"""Compiles by running the command, so that LLVM, its memory and its faults stay out of Python."""

import os
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from ._dim import Size, input_sizes
from ._errors import InputError, InternalError, UsageError
from ._model import Model
from ._options import FilePath, RunOptions, as_list, check_names, runtime_options
from ._program import Program
from ._progress import run_captured

# Holds bin/pirc and, in an installed package, the C headers, the runtime and the CMake package.
PREFIX = Path(__file__).parent


class CompileOptions(TypedDict, total=False):
    """Each is the flag of `pirc compile` that has its name. `flags` are passed on as they are."""

    shapes: Mapping[str, Sequence[Size | None]]
    assume: str | Sequence[str]
    outputs: str | Sequence[str]
    state: Mapping[str, str] | str | Sequence[str]
    append_argmax: str | Sequence[str]
    params: FilePath
    op_library: FilePath | Sequence[FilePath]
    link: FilePath | Sequence[FilePath]
    rings: FilePath
    target: Literal["cpu", "cuda"]
    cpu: str | Sequence[str]
    arch: str | Sequence[str]
    precision: Literal["fp32", "tf32", "fp16", "bf16"]
    flags: Sequence[str]


class _ExportOptions(CompileOptions, total=False):
    name: str
    weights: Literal["embedded", "external"]
    triple: str


class _CompileAndRunOptions(CompileOptions, RunOptions, total=False):
    pass


def compile(model: Program | FilePath, **options: Unpack[_CompileAndRunOptions]) -> Model:
    """Compiles a `Program`, or a saved model's file, folder or prefix, for this machine."""
    check_names(options, _CompileAndRunOptions.__optional_keys__)
    for_run = {key: value for key, value in options.items() if key in RunOptions.__optional_keys__}
    runtime = runtime_options(for_run)
    for_compiler = {key: value for key, value in options.items() if key not in for_run}
    machine = "arch" if options.get("target") == "cuda" else "cpu"
    with tempfile.TemporaryDirectory(prefix="pirc-") as folder:
        library = Path(folder, "model.so")
        _compile(model, library, {machine: "native", **for_compiler})
        label = model.name if isinstance(model, Program) else os.fspath(model)
        return Model(library, label, runtime)


def export(model: Program | FilePath, output: FilePath, **options: Unpack[_ExportOptions]) -> None:
    """Writes a `.o`, `.a` or `.so` and its header, as `pirc compile` does."""
    check_names(options, _ExportOptions.__optional_keys__)
    _compile(model, output, options)


def _compile(model: Program | FilePath, output: FilePath, options: Mapping[str, Any]) -> None:
    with as_file(model) as file:
        run_command("compile", file, {"output": output, **options}, "--quiet", *own_flags(model))


def own_flags(model: Program | FilePath) -> list[str]:
    return _flags_of("op_library", model.op_libraries) if isinstance(model, Program) else []


@contextmanager
def as_file(model: Program | FilePath) -> Iterator[FilePath]:
    if not isinstance(model, Program):
        yield model
        return
    if not model.outputs and not model._builder.has_effects():
        raise InputError(f"{model.name}: the program has no outputs; name some with pirc.output")
    with tempfile.TemporaryDirectory(prefix="pirc-") as folder:
        model.save(file := Path(folder, "program.pir"))
        yield file


def _flags_of(option: str, value: Any) -> list[str]:
    if option == "shapes":
        return [f"--shape={name}=[{','.join(input_sizes(shape))}]" for name, shape in value.items()]
    if option == "state" and isinstance(value, Mapping):
        value = [f"{output}={name}" for output, name in value.items()]
    items = [os.fspath(item) for item in as_list(value)]
    if option == "flags":
        return items
    # Apart from its flag, since `--flag=` with nothing after it would take the next word.
    return [word for item in items for word in (f"--{option.replace('_', '-')}", item)]


def _depth_of_caller() -> int:
    """The `stacklevel` of the code that called this package."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + sum(
        1
        for _ in takewhile(lambda frame: frame.f_globals.get("__package__") == __package__, frames)
    )


def run_command(
    command: str,
    model: FilePath,
    options: Mapping[str, Any],
    *switches: str,
    shows_progress: bool = False,
) -> str:
    """Gives what the command prints, or raises its message."""
    given = {key: value for key, value in options.items() if value is not None}
    flags = [flag for key, value in given.items() for flag in _flags_of(key, value)]
    words: list[FilePath] = [PREFIX / "bin/pirc", command, *switches, *flags, "--", model]
    result = run_captured(words, shows_progress)
    message = result.stderr.decode(errors="backslashreplace").strip()
    if result.returncode == 0:
        for line in message.splitlines():
            warnings.warn(line.removeprefix("pirc: warning: "), stacklevel=_depth_of_caller())
        return result.stdout.decode(errors="backslashreplace")
    if result.returncode < 0:
        message = f"the compiler ended early: {signal.strsignal(-result.returncode)}\n{message}"
    kind: Callable[[str], Exception] = {1: InputError, 2: UsageError}.get(
        result.returncode, InternalError
    )
    raise kind(message.removeprefix("pirc: error: ").removeprefix("pirc: internal error: ").strip())
