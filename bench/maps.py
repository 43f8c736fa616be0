"""Small programs of elementwise ops, reductions and index maps, as real models have them."""

import json
from pathlib import Path

import paddle
import paddle.nn.functional as F

import report
from harness import tool
from harness.building import weight
from harness.layers import Build, Tensor


def softmax(x: Tensor) -> Tensor:
    return F.softmax(x)


def layer_norm(x: Tensor) -> Tensor:
    width = x.shape[-1]
    return F.layer_norm(x, [width], weight(width), weight(width, scale=0.1))


def best_class(x: Tensor) -> Tensor:
    return paddle.argmax(x, -1)


def overlaps(boxes: Tensor) -> Tensor:
    """The areas that each of the first 32 boxes shares with each of the rest."""
    few, many = boxes[:32].unsqueeze(1), boxes[32:].unsqueeze(0)
    low = paddle.maximum(few[:, :, :2], many[:, :, :2])
    high = paddle.minimum(few[:, :, 2:], many[:, :, 2:])
    return (high - low).clip(0).prod(-1)


def sines(x: Tensor) -> Tensor:
    return paddle.sin(x) + paddle.cos(x)


def gelu(x: Tensor) -> Tensor:
    return F.gelu(x)


def votes(x: Tensor) -> Tensor:
    return F.one_hot((x.abs() * 1000).astype("int64"), 21504).sum(-2)


def channels_last(x: Tensor) -> Tensor:
    return paddle.transpose(x, [0, 2, 3, 1])


def upsample(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=4, mode="bilinear")


def sample_points(x: Tensor) -> Tensor:
    """As deformable attention does: four points for each of 300 queries."""
    return F.grid_sample(x, weight(x.shape[0], 300, 4, 2, scale=0.5), align_corners=False)


PROGRAMS: dict[str, tuple[Build, tuple[int, ...]]] = {
    "softmax-2": (softmax, (1, 23808, 2)),
    "softmax-17": (softmax, (1, 8400, 4, 17)),
    "softmax-49": (softmax, (64, 49, 49)),
    "layer-norm-32": (layer_norm, (16384, 32)),
    "layer-norm-96": (layer_norm, (3136, 96)),
    "argmax-19": (best_class, (16384, 19)),
    "box-overlaps": (overlaps, (1758, 4)),
    "sin-cos": (sines, (21504,)),
    "gelu": (gelu, (128, 3072)),
    "one-hot-sum": (votes, (8, 13)),
    "transpose": (channels_last, (1, 96, 56, 56)),
    "upsample": (upsample, (1, 19, 64, 64)),
    "grid-sample": (sample_points, (8, 32, 40, 40)),
}


def roofline_table(libraries: dict[str, Path]) -> str:
    """On one thread. The roofline is a copy of as many bytes, whatever the arithmetic costs."""
    rows = []
    for name, library in libraries.items():
        profile = tool.pirc("bench", library, "--profile", "--json", "--threads", "1")
        kernels = json.loads(profile)["kernels"]
        total = sum(kernel["median_ms"] for kernel in kernels)
        least = sum(kernel["roofline_ms"] for kernel in kernels)
        rows.append([name, str(len(kernels)), f"{100 * least / total:.0f}"])
    return report.table(["Workload", "Kernels", "% of roofline"], rows)
