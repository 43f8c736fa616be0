"""`pirc quantize`, for samples in a folder or in memory, or for the weights alone."""

import json
import os
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ._compiler import as_file, own_flags, run_command
from ._dim import Size
from ._errors import InputError
from ._options import FilePath, check_names
from ._program import Program, kind_of

Samples: TypeAlias = FilePath | Iterable[Mapping[str, ArrayLike]]


class QuantizeWeightsOptions(TypedDict, total=False):
    """Each is the flag of `pirc quantize` that has its name."""

    threads: int
    shapes: Mapping[str, Sequence[Size | None]]
    assume: str | Sequence[str]
    outputs: str | Sequence[str]
    params: FilePath
    op_library: FilePath | Sequence[FilePath]
    link: FilePath | Sequence[FilePath]


class QuantizeOptions(QuantizeWeightsOptions, total=False):
    max_error: float


class FloatLayer(NamedTuple):
    layer: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class QuantizationReport:
    error: float  # the greatest of `errors`
    errors: Mapping[str, float]  # of each measured tensor, on the samples set aside
    calibration_samples: int
    samples_set_aside: int
    int8_layers: int
    float_layers: Sequence[FloatLayer]
    file_bytes: int
    weight_bytes: int
    float_weight_bytes: int  # before


class QuantizedMatrix(NamedTuple):
    layer: str
    rows: int
    depth: int
    bits: int
    error: float  # of its weights, relative


@dataclass(frozen=True, kw_only=True)
class WeightsReport:
    matrices: Sequence[QuantizedMatrix]
    trial_tokens: int
    float_layers: Sequence[FloatLayer]
    file_bytes: int
    weight_bytes: int
    float_weight_bytes: int  # before


def quantize(
    model: Program | FilePath,
    samples: Samples,
    output: FilePath,
    **options: Unpack[QuantizeOptions],
) -> QuantizationReport:
    """Writes a `.pir` file with int8 weights and activations.

    `samples` is a folder of `.npz` files, or gives a mapping from input names to arrays for each.
    """
    check_names(options, QuantizeOptions.__optional_keys__)
    with _as_folder(samples) as folder:
        report = _report_of(model, {"samples": folder, "output": output, **options})
    # JSON has no infinity, which an error can be only if there is no limit.
    errors = {
        each["tensor"]: np.inf if each["error"] is None else each["error"]
        for each in report["errors"]
    }
    report |= {"error": max(errors.values(), default=0.0), "errors": errors}
    return QuantizationReport(**report)


def quantize_weights(
    model: Program | FilePath,
    weights_only: Literal["int8", "int4"],
    output: FilePath,
    **options: Unpack[QuantizeWeightsOptions],
) -> WeightsReport:
    """Writes a `.pir` file whose matrices have 8 or 4 bits for each weight. It needs no samples."""
    check_names(options, QuantizeWeightsOptions.__optional_keys__)
    report = _report_of(model, {"weights_only": weights_only, "output": output, **options})
    report["matrices"] = tuple(QuantizedMatrix(**each) for each in report["matrices"])
    return WeightsReport(**report)


def _report_of(model: Program | FilePath, flags: dict[str, Any]) -> dict[str, Any]:
    numbers = {
        key: str(value)
        for key, value in flags.items()
        if isinstance(value, int | float | np.number)
    }
    with as_file(model) as file:
        text = run_command(
            "quantize", file, flags | numbers, "--json", *own_flags(model), shows_progress=True
        )
    report: dict[str, Any] = json.loads(text)
    report["float_layers"] = tuple(FloatLayer(**each) for each in report["float_layers"])
    return report


@contextmanager
def _as_folder(samples: Samples) -> Iterator[FilePath]:
    if isinstance(samples, str | os.PathLike):
        yield samples
        return
    with tempfile.TemporaryDirectory(prefix="pirc-") as folder:
        for index, sample in enumerate(samples):
            if not isinstance(sample, Mapping):
                raise TypeError(
                    f"sample {index} must map input names to arrays, not be {kind_of(sample)}"
                )
            try:
                _write_sample(Path(folder, f"{index:09}.npz"), sample)
            except ValueError as error:
                raise InputError(f"sample {index}: an input is no array of numbers") from error
        if not os.listdir(folder):
            raise InputError("there are no samples")
        try:
            yield folder
        except InputError as error:
            named = re.sub(rf"{re.escape(folder)}/0*(\d+)\.npz", r"sample \1", str(error))
            raise InputError(named) from None


def _write_sample(path: Path, sample: Mapping[str, ArrayLike]) -> None:
    # Not `np.savez`, which takes some names, such as `file`, for its own arguments.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in sample.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, np.asarray(array), allow_pickle=False)
