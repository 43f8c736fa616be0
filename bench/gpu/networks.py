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
    """Of few distinct values that recur, so that the compiled libraries compress well."""
    period = 251  # a prime, so that no two rows of a tile are alike
    inputs = shape[0] if len(shape) == 2 else math.prod(shape[1:])
    levels = np.resize(np.random.default_rng(number).permutation(period) % 4 - 1.5, shape)
    # Filters make up for what a ReLU drops, so that a deep network's result depends on its input.
    scale = {1: 0.2, 2: inputs**-0.5, 4: (1.6 / inputs) ** 0.5}[len(shape)]
    return np.asarray(levels * scale, np.float32)


def narrow_weight_values(number: int, shape: tuple[int, ...]) -> Array:
    """The same for matrices that 4 bits hold exactly, so the peers compute the same network."""
    order = np.random.default_rng(number).permutation(251) % 4
    levels = np.resize(np.array([-26, -6, 13, 22], np.float32)[order], shape)
    levels[::32] = -32  # the greatest level, in each group
    return np.asarray(levels * 2.0 ** round(math.log2(shape[0] ** -0.5 / 20)), np.float32)


def softmax(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    return F.softmax(x, -1)


def layer_norm(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    return F.layer_norm(x, [x.shape[-1]], weight(x.shape[-1]), weight(x.shape[-1]))


def rms_norm(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    return x * ((x * x).mean(-1, True) + 1e-6).rsqrt() * weight(x.shape[-1])


def bias_gelu(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    return F.gelu(x + weight(x.shape[-1]))


def bert_layer(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    width, head = x.shape[2], 64

    def linear(y: Tensor, columns: int = width) -> Tensor:
        return y @ weight(y.shape[-1], columns) + weight(columns)

    # Paddle gives -1 for a dynamic size, and takes 0 to keep it.
    by_head = [max(x.shape[0], 0), max(x.shape[1], 0), width // head, head]
    query, key, value = (linear(x).reshape(by_head).swapaxes(1, 2) for _ in range(3))
    mixed = F.softmax(query @ key.swapaxes(2, 3) * head**-0.5, -1) @ value
    x = layer_norm(F, x + linear(mixed.swapaxes(1, 2).reshape([*by_head[:2], width])), weight)
    return layer_norm(F, x + linear(F.gelu(linear(x, 4 * width))), weight)


def feed_forward(F: Functional, x: Tensor, weight: Weight) -> Tensor:
    """At a width of 4,096, as in a decoder of seven billion weights."""
    width, inner = x.shape[-1], x.shape[-1] * 43 // 16
    return x + F.silu(x @ weight(width, inner)) @ weight(inner, width)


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
class Timing:
    shape: tuple[int, ...]
    # The goal, if there is one: the least ratio of that peer's time to pirc's, in that setting.
    peer: str | None = None
    least_ratio: float = 0
    setting: str = "fp16"


@dataclass(frozen=True)
class Setting:
    flags: tuple[str, ...]
    # The greatest relative error of one rounding.
    roundoff: float
    # That in which the peers compute. Without one, the setting is checked but not timed.
    peer_dtype: str | None = None
    oldest_architecture: int = 75


SETTINGS = {
    "fp32": Setting((), 0, "float32"),
    "fp32-libs": Setting(("--cuda-libs",), 0, "float32"),
    "tf32": Setting(("--precision", "tf32"), 2**-11, oldest_architecture=80),
    "fp16": Setting(("--precision", "fp16"), 2**-11, "float16"),
    "fp16-libs": Setting(("--precision", "fp16", "--cuda-libs"), 2**-11, "float16"),
    "bf16": Setting(("--precision", "bf16"), 2**-8, oldest_architecture=80),
    "bf16-libs": Setting(("--precision", "bf16", "--cuda-libs"), 2**-8, oldest_architecture=80),
}
PRECISIONS = ("fp32", "tf32", "fp16", "bf16")


@dataclass(frozen=True)
class Network:
    build: Callable[[Functional, Tensor, Weight], Tensor]
    checked_shape: tuple[int, ...]
    timings: tuple[Timing, ...]
    settings: tuple[str, ...] = tuple(SETTINGS)
    # So many leading sizes are left open when it is compiled.
    dynamic_axes: int = 1
    # If set, pirc gets the network after `pirc quantize --weights-only` with this width.
    weights_only: str | None = None
    # Other first sizes at which it is checked.
    checked_batches: tuple[int, ...] = ()

    def values(self, number: int, shape: tuple[int, ...]) -> Array:
        return (narrow_weight_values if self.weights_only else weight_values)(number, shape)


def bound_by_memory(build: Callable[[Functional, Tensor, Weight], Tensor]) -> Network:
    """It is timed on 256 MB, several times any card's cache."""
    return Network(build, (1, 4096), (Timing((16384, 4096), "copy", 0.85, "fp32"),), ("fp32",))


def with_narrow_weights(width: str) -> dict[str, Network]:
    """The small one reaches each kernel, and the large one is timed against 16-bit weights."""
    speedup = {"int8": 1.5, "int4": 2.5}[width]
    timings = Timing((1, 4096), "compiled", speedup), Timing((8, 4096)), Timing((512, 4096))
    return {
        f"small_{width}": Network(feed_forward, (1, 400), (), PRECISIONS, 1, width, (5, 70, 1900)),
        f"feed_forward_{width}": Network(feed_forward, (1, 4096), timings, ("fp16",), 1, width),
    }


NETWORKS = {
    "softmax": bound_by_memory(softmax),
    "layer_norm": bound_by_memory(layer_norm),
    "rms_norm": bound_by_memory(rms_norm),
    "bias_gelu": bound_by_memory(bias_gelu),
    "bert_layer": Network(
        bert_layer, (1, 70, 768), (Timing((8, 512, 768), "compiled", 1),), dynamic_axes=2
    ),
    "mobilenet": Network(
        mobilenet,
        (1, 3, 224, 224),
        (Timing((1, 3, 224, 224), "compiled", 1.5), Timing((16, 3, 224, 224))),
        (*PRECISIONS, "fp16-libs"),
    ),
    **with_narrow_weights("int8"),
    **with_narrow_weights("int4"),
}
