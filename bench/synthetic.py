"""Programs that the benchmark builds for itself, with seeded weights."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle
import paddle.nn.functional as F

from harness.building import conv_weight, linear_weight, weight, weights_of
from harness.saved_program import SUFFIX, fresh_scope, save_program

Tensor = Any
Build = Callable[[Tensor], Tensor]


def matmul(x: Tensor) -> Tensor:
    return paddle.matmul(x, linear_weight(x.shape[1], x.shape[1]))


def convolution(x: Tensor) -> Tensor:
    return F.conv2d(x, conv_weight(x.shape[1], x.shape[1], 3, 3), padding=1)


def encoder(x: Tensor, layers: int = 12, heads: int = 12) -> Tensor:
    """The layers of BERT-base, without the embeddings."""
    width = x.shape[-1]

    def linear(y: Tensor, rows: int = width, columns: int = width) -> Tensor:
        return paddle.matmul(y, linear_weight(rows, columns)) + weight(columns, scale=0.1)

    def normalized(y: Tensor) -> Tensor:
        return F.layer_norm(y, [width], weight(width), weight(width, scale=0.1))

    def swap_heads_and_tokens(y: Tensor) -> Tensor:
        return paddle.transpose(y, [0, 2, 1, 3])

    for _ in range(layers):
        query, key, value = (
            swap_heads_and_tokens(paddle.reshape(linear(x), [0, 0, heads, width // heads]))
            for _ in range(3)
        )
        scores = paddle.matmul(query * (width // heads) ** -0.5, key, transpose_y=True)
        mixed = swap_heads_and_tokens(paddle.matmul(F.softmax(scores), value))
        x = normalized(x + linear(paddle.reshape(mixed, [0, 0, width])))
        x = normalized(x + linear(F.gelu(linear(x, width, 4 * width)), 4 * width, width))
    return x


def pyramid_chain(x: Tensor, blocks: int) -> Tensor:
    """Each block halves and doubles the image, and so adds to the rules on its sizes."""
    for _ in range(blocks):
        coarse = F.relu(F.conv2d(x, conv_weight(4, 4, 3, 3), stride=2, padding=1))
        x = paddle.reshape(x + F.interpolate(coarse, scale_factor=2), paddle.shape(x))
    return x


def residual_chain(x: Tensor, blocks: int) -> Tensor:
    """Gated inverted residuals. Up to 300 differ in width, over one range whatever their number."""
    width = x.shape[1]
    for block in range(blocks):
        inner = width + block * 300 // blocks
        y = F.relu(F.conv2d(x, conv_weight(inner, width, 1, 1), weight(inner)))
        y = F.hardswish(F.conv2d(y, conv_weight(inner, 1, 3, 3), padding=1, groups=inner))
        y = y * F.sigmoid(F.adaptive_avg_pool2d(y, 1))
        x = x + F.conv2d(y, conv_weight(width, inner, 1, 1))
    return x


def perceptron(x: Tensor, layers: int) -> Tensor:
    for _ in range(layers):
        x = F.relu(matmul(x))
    return x


def save(build: Build, declared_shape: tuple[int, ...], folder: Path) -> Path:
    program = paddle.static.Program()
    with fresh_scope(), paddle.static.program_guard(program, paddle.static.Program()):
        x = paddle.static.data("x", declared_shape, "float32")
        with weights_of("model"):
            save_program(folder / "model", [x], [build(x)], program)
    return folder / f"model{SUFFIX}"
