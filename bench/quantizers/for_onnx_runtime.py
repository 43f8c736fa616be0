"""ONNX Runtime's quantisers. Each takes a file from `preprocess`.

`reduces_range` keeps weights to 7 bits, as is advised where the CPU's byte products would saturate.
"""

from pathlib import Path
from types import SimpleNamespace

import numpy as np


def preprocess(model_file: Path, folder: Path) -> Path:
    from onnxruntime import quantization

    quantization.quant_pre_process(model_file, folder / "model.onnx", auto_merge=True)
    return folder / "model.onnx"


def quantize_statically(
    model_file: Path,
    samples: Path,
    form: str,
    op_types: list[str] | None,
    reduces_range: bool,
    folder: Path,
) -> Path:
    from onnxruntime import quantization

    feeds = (dict(np.load(file)) for file in sorted(samples.iterdir()))
    quantization.quantize_static(
        model_file,
        folder / "model.onnx",
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        quant_format=quantization.QuantFormat[form],
        op_types_to_quantize=op_types,
        per_channel=True,
        reduce_range=reduces_range,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
    return folder / "model.onnx"


def quantize_dynamically(model_file: Path, reduces_range: bool, folder: Path) -> Path:
    from onnxruntime import quantization

    quantization.quantize_dynamic(
        model_file, folder / "model.onnx", per_channel=True, reduce_range=reduces_range
    )
    return folder / "model.onnx"
