"""Small float models, saved by Paddle, with each structure that the quantiser treats apart."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.static.nn import cond, while_loop

from harness.building import batch_norm, conv_weight, linear_weight, raw_op, weight, weights_of
from harness.layers import encoder
from harness.saved_program import SUFFIX, fresh_scope, save_program

Tensor = Any


def conv(x: Tensor, channels: int, taps: int = 1, **options: int) -> Tensor:
    filters = conv_weight(channels, x.shape[1] // options.get("groups", 1), taps, taps)
    return F.conv2d(x, filters, padding=taps // 2, **options)


def far_apart(random: np.random.Generator, shape: tuple[int, ...]) -> Any:
    """Scales from 0.01 to 100, the same each time."""
    return np.logspace(-2, 2, shape[0]).reshape(shape)


def mobile(x: Tensor) -> list[Tensor]:
    """One scale for a whole tensor would lose most channels of the expansion."""
    x = F.hardswish(batch_norm(conv(x, 16, 3, stride=2), 16))
    scales = weight(32, 1, 1, values=far_apart)
    y = F.relu(conv(x, 32) * scales)
    y = F.hardswish(conv(y, 32, 3, groups=32) / scales)
    y = y * F.hardsigmoid(conv(F.relu(conv(F.adaptive_avg_pool2d(y, 1), 8)), 32))
    return [conv(x + conv(y, 16), 10, 3, groups=2)]


def pyramid(x: Tensor) -> list[Tensor]:
    fine = conv(x, 12, 3) + weight(12, 1, 1)
    coarse = F.leaky_relu(conv(F.max_pool2d(fine, 3, 2, 1), 22, 3))
    left, right = paddle.split(coarse, [10, 12], 1)
    both = paddle.concat(
        [F.interpolate(conv(left, 6), scale_factor=2), fine, F.interpolate(right, scale_factor=2)],
        1,
    )
    larger = F.conv2d_transpose(both, weight(30, 4, 3, 3, scale=0.1), stride=2, groups=2)
    return [F.sigmoid(larger), coarse]


def transformer(x: Tensor) -> list[Tensor]:
    return [encoder(x, layers=1, heads=2)]


def control_flow(x: Tensor) -> list[Tensor]:
    first, second, unused, step = (linear_weight(16, 16) for _ in range(4))
    y = paddle.tanh(x @ first)
    y = cond(x.abs().max() < 1000, lambda: y @ second, lambda: y @ unused)
    start = [paddle.zeros([1], "int64"), y]
    _, y = while_loop(lambda i, _: i < 3, lambda i, y: [i + 1, y + paddle.tanh(y @ step)], start)
    return [y]


def fragile(x: Tensor) -> list[Tensor]:
    """The second layer takes small differences between large values."""
    common = x.sum(-1, keepdim=True) * 100
    centring = weight(32, 32, values=lambda random, shape: np.eye(32) - 1 / 32)
    y = (x @ linear_weight(32, 32) + common) @ centring
    return [F.relu(y @ linear_weight(32, 64)) @ linear_weight(64, 16)]


def detector(x: Tensor) -> list[Tensor]:
    y = F.relu(x @ linear_weight(16, 32))
    scores = F.sigmoid(y @ linear_weight(32, 8))
    corners = (y @ linear_weight(32, 8))[:, :, :2]
    inputs = {
        "BBoxes": paddle.concat([corners, corners + 1], -1),
        "Scores": scores.transpose([0, 2, 1]),
        "RoisNum": None,
    }
    limits = {"score_threshold": 0.6, "nms_top_k": -1, "keep_top_k": -1, "nms_threshold": 0.3}
    limits |= {"normalized": True, "nms_eta": 1.0, "background_label": -1}
    boxes, _, counts = raw_op(
        "multiclass_nms3", inputs, ("Out", "Index", "NmsRoisNum"), used=3, **limits
    )
    return [boxes, counts, paddle.argmax(scores, -1)]


@dataclass(frozen=True)
class Quantizable:
    build: Callable[[Tensor], list[Tensor]]
    declared: tuple[int, ...]
    # Of the samples, and of the inputs that the result is tried on.
    sample_shape: tuple[int, ...]
    other_shape: tuple[int, ...]


MODELS = {
    "mobile": Quantizable(mobile, (-1, 3, -1, -1), (2, 3, 40, 36), (1, 3, 33, 51)),
    "pyramid": Quantizable(pyramid, (-1, 3, -1, -1), (2, 3, 20, 24), (3, 3, 14, 10)),
    "transformer": Quantizable(transformer, (-1, -1, 32), (2, 40, 32), (3, 17, 32)),
    "control_flow": Quantizable(control_flow, (-1, 16), (50, 16), (37, 16)),
    "fragile": Quantizable(fragile, (-1, 32), (50, 32), (70, 32)),
    "detector": Quantizable(detector, (-1, -1, 16), (1, 200, 16), (2, 150, 16)),
}


def save_quantizable(name: str, folder: Path) -> Path:
    program = paddle.static.Program()
    with fresh_scope(), paddle.static.program_guard(program, paddle.static.Program()):
        x = paddle.static.data("x", MODELS[name].declared, "float32")
        with weights_of(name):
            save_program(folder / name, [x], MODELS[name].build(x), program)
    return folder / f"{name}{SUFFIX}"
