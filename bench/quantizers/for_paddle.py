"""Paddle's post-training quantiser, which needs Paddle 2 and a legacy program."""

from pathlib import Path

import numpy as np


def quantize_with_paddle(program: Path, samples: Path, folder: Path) -> Path:
    """Writes the fake-quantize ops: with `onnx_format`, it fails on ops that have no `op_role`."""
    import paddle
    from paddle.static.quantization import PostTrainingQuantization

    paddle.enable_static()
    feeds = [dict(np.load(file)) for file in sorted(samples.iterdir())]
    quantizer = PostTrainingQuantization(
        paddle.static.Executor(paddle.CPUPlace()),
        str(program.parent),
        model_filename=program.name,
        params_filename=program.with_suffix(".pdiparams").name,
        data_loader=paddle.io.DataLoader(feeds, batch_size=None),
        batch_nums=len(feeds),
        algo="avg",
        optimize_model=True,
        deploy_backend="mkldnn",
    )
    quantizer.quantize()
    quantizer.save_quantized_model(str(folder))
    return folder / "model.pdmodel"
