"""NNCF's post-training quantiser."""

import os
import sys
from pathlib import Path

import numpy as np


def quantize_with_nncf(
    model_file: Path,
    shapes: dict[str, list[int]],
    samples: Path,
    is_transformer: bool,
    folder: Path,
) -> Path:
    # Or both packages report home.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    os.environ["NNCF_CI"] = "1"
    import nncf
    import openvino

    model = openvino.Core().read_model(model_file)
    model.reshape(shapes)
    arrays = [array for file in sorted(samples.iterdir()) for array in np.load(file).values()]
    quantized = nncf.quantize(
        model,
        nncf.Dataset(arrays),
        subset_size=len(arrays),
        target_device=nncf.TargetDevice.CPU,
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
    )
    openvino.save_model(quantized, folder / "model.xml", compress_to_fp16=False)
    return folder / "model.xml"
