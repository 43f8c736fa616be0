"""Programs that the benchmark builds for itself, with seeded weights."""

import paddle
import paddle.nn.functional as F

from harness.building import conv_weight, linear_weight, weight
from harness.layers import Tensor, encoder


def matmul(x: Tensor) -> Tensor:
    return paddle.matmul(x, linear_weight(x.shape[1], x.shape[1]))


def convolution(x: Tensor) -> Tensor:
    return F.conv2d(x, conv_weight(x.shape[1], x.shape[1], 3, 3), padding=1)


def encoder_layer(x: Tensor) -> Tensor:
    return encoder(x, layers=1)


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
