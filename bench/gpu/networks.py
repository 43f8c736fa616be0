"""What is timed on a GPU. Each function builds its network in Paddle and in PyTorch alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.compare import Array

Tensor = Any
Functional = Any  # paddle.nn.functional or torch.nn.functional
Weight = Callable[..., Tensor]  # from sizes to the network's next weight


def weight_values(number: int, shape: tuple[int, ...]) -> Array:
    """Of few distinct values, so that the compiled libraries compress well."""
    inputs = shape[0] if len(shape) == 2 else math.prod(shape[1:])
    levels = np.random.default_rng(number).integers(0, 4, shape) - 1.5
    return (levels * (inputs**-0.5 if len(shape) > 1 else 0.2)).astype(np.float32)


def softmax(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    return F.softmax(x, -1)


def layer_norm(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    return F.layer_norm(x, [x.shape[-1]], weight(x.shape[-1]), weight(x.shape[-1]))


def rms_norm(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    return x * ((x * x).mean(-1, True) + 1e-6).rsqrt() * weight(x.shape[-1])


def bias_gelu(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    return F.gelu(x + weight(x.shape[-1]))


def transformer_block(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    tokens, width = x.shape[1:]
    head = 64

    def linear(y: Tensor, columns: int = width) -> Tensor:
        return y @ weight(y.shape[-1], columns) + weight(columns)

    query, key, value = (
        linear(x).reshape([-1, tokens, width // head, head]).swapaxes(1, 2) for _ in range(3)
    )
    mixed = F.softmax(query @ key.swapaxes(2, 3) * head**-0.5, -1) @ value
    x = layer_norm(F, x + linear(mixed.swapaxes(1, 2).reshape([-1, tokens, width])), weight)
    return layer_norm(F, x + linear(F.gelu(linear(x, 4 * width))), weight)


def mobilenet(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    """MobileNet V1, with its batch norms folded."""

    def layer(y: Tensor, filters: int, taps: int, stride: int = 1, groups: int = 1) -> Tensor:
        filter = weight(filters, y.shape[1] // groups, taps, taps)
        return F.relu(F.conv2d(y, filter, weight(filters), stride, taps // 2, 1, groups))

    x = layer(x, 32, 3, stride=2)
    widths = [64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]
    for position, width in enumerate(widths):
        stride = 2 if position in (1, 3, 5, 11) else 1
        x = layer(layer(x, x.shape[1], 3, stride, groups=x.shape[1]), width, 1)
    return x.mean([2, 3]) @ weight(1024, 1000) + weight(1000)


@dataclass(frozen=True)
class Network:
    build: Callable[[Functional, Tensor, Weight], Tensor]
    shape: tuple[int, ...]  # as timed; the first size is dynamic
    # Such a one is measured against a copy. The others are compiled in each of the SETTINGS.
    is_bound_by_memory: bool = False


# 256 MB, several times any card's cache.
ROWS = (16384, 4096)
NETWORKS = {
    "softmax": Network(softmax, ROWS, is_bound_by_memory=True),
    "layer_norm": Network(layer_norm, ROWS, is_bound_by_memory=True),
    "rms_norm": Network(rms_norm, ROWS, is_bound_by_memory=True),
    "bias_gelu": Network(bias_gelu, ROWS, is_bound_by_memory=True),
    "transformer_block": Network(transformer_block, (32, 128, 512)),
    "mobilenet": Network(mobilenet, (16, 3, 224, 224)),
}

# Each has flags for pirc, and the error that it may have.
SETTINGS = {
    "fp32": ([], 1e-4),
    "fp32-libs": (["--cuda-libs"], 1e-4),
    "fp16": (["--precision", "fp16"], 5e-3),
    "fp16-libs": (["--precision", "fp16", "--cuda-libs"], 5e-3),
}
