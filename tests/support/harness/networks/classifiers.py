"""Swin-T and ConvNeXt-T, as PaddleClas exports them: for any batch, and with a softmax."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec

from harness.networks.export import pattern

SIDE, WINDOW, HEAD_WIDTH = 224, 7, 32


class Classifier(nn.Layer):
    inputs = [InputSpec([None, 3, SIDE, SIDE], "float32", "x")]

    @staticmethod
    def feed(random, shape):
        return [pattern(random, shape)]


def perceptron(width):
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


def shifted_window_mask(side):
    """After the roll, a window at an edge holds parts of the image that must not see each other."""
    band = np.digitize(np.arange(side), [side - WINDOW, side - WINDOW // 2])
    part = (3 * band[:, None] + band).reshape(side // WINDOW, WINDOW, side // WINDOW, WINDOW)
    part = part.transpose(0, 2, 1, 3).reshape(-1, WINDOW**2)
    return np.float32(-100) * (part[:, None] != part[:, :, None])


class WindowAttention(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.heads, span = width // HEAD_WIDTH, 2 * WINDOW - 1
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.biases = self.create_parameter(
            [span**2, self.heads], default_initializer=nn.initializer.Normal()
        )
        rows, columns = np.divmod(np.arange(WINDOW**2), WINDOW)
        place = span * rows + columns
        self.register_buffer("offsets", paddle.to_tensor(place[:, None] - place + span**2 // 2))

    def forward(self, x, mask):
        windows, tokens, width = x.shape
        qkv = self.qkv(x).reshape([windows, tokens, 3, self.heads, HEAD_WIDTH])
        qkv = qkv.transpose([2, 0, 3, 1, 4])
        scores = paddle.mm(qkv[0] * HEAD_WIDTH**-0.5, qkv[1].transpose([0, 1, 3, 2]))
        bias = paddle.index_select(self.biases, self.offsets.reshape([-1]))
        scores = scores + bias.reshape([tokens, tokens, -1]).transpose([2, 0, 1]).unsqueeze(0)
        if mask is not None:
            each = mask.shape[0]
            scores = scores.reshape([windows // each, each, self.heads, tokens, tokens])
            scores = scores + mask.unsqueeze(1).unsqueeze(0)
            scores = scores.reshape([-1, self.heads, tokens, tokens])
        mixed = paddle.mm(F.softmax(scores), qkv[2]).transpose([0, 2, 1, 3])
        return self.out(mixed.reshape([windows, tokens, width]))


class SwinBlock(nn.Layer):
    def __init__(self, width, side, is_shifted):
        super().__init__()
        self.side, self.shift = side, WINDOW // 2 if is_shifted and side > WINDOW else 0
        self.norms = nn.LayerList([nn.LayerNorm(width) for _ in range(2)])
        self.attention, self.perceptron = WindowAttention(width), perceptron(width)
        mask = paddle.to_tensor(shifted_window_mask(side)) if self.shift else None
        self.register_buffer("mask", mask)

    def forward(self, x):
        (batch, _, width), side, count = x.shape, self.side, self.side // WINDOW
        y = self.norms[0](x).reshape([batch, side, side, width])
        if self.shift:
            y = paddle.roll(y, (-self.shift, -self.shift), (1, 2))
        y = y.reshape([batch, count, WINDOW, count, WINDOW, width]).transpose([0, 1, 3, 2, 4, 5])
        y = y.reshape([-1, WINDOW, WINDOW, width]).reshape([-1, WINDOW**2, width])
        y = self.attention(y, self.mask).reshape([-1, WINDOW, WINDOW, width])
        y = y.reshape([-1, count, count, WINDOW, WINDOW, width]).transpose([0, 1, 3, 2, 4, 5])
        y = y.reshape([-1, side, side, width])
        if self.shift:
            y = paddle.roll(y, (self.shift, self.shift), (1, 2))
        x = x + y.reshape([batch, side * side, width])
        return x + self.perceptron(self.norms[1](x))


class PatchMerging(nn.Layer):
    def __init__(self, width, side):
        super().__init__()
        self.half, self.norm = side // 2, nn.LayerNorm(4 * width)
        self.reduction = nn.Linear(4 * width, 2 * width, bias_attr=False)

    def forward(self, x):
        batch, _, width = x.shape
        x = x.reshape([batch, self.half, 2, self.half, 2, width]).transpose([0, 1, 3, 4, 2, 5])
        return self.reduction(self.norm(x.reshape([batch, self.half**2, 4 * width])))


class Swin(Classifier):
    def __init__(self, width=96, depths=(2, 2, 6, 2)):
        super().__init__()
        self.patches, self.first_norm = nn.Conv2D(3, width, 4, 4), nn.LayerNorm(width)
        blocks, side = [], SIDE // 4
        for stage, depth in enumerate(depths):
            if stage:
                blocks.append(PatchMerging(width, side))
                width, side = 2 * width, side // 2
            blocks += [SwinBlock(width, side, index % 2) for index in range(depth)]
        self.blocks, self.last_norm = nn.Sequential(*blocks), nn.LayerNorm(width)
        self.head = nn.Linear(width, 1000)

    def forward(self, x):
        x = self.first_norm(self.patches(x).flatten(2).transpose([0, 2, 1]))
        x = self.last_norm(self.blocks(x)).transpose([0, 2, 1])
        return F.softmax(self.head(F.adaptive_avg_pool1d(x, 1).flatten(1)))


def per_channel(layer, width, low, high):
    return layer.create_parameter([width], default_initializer=nn.initializer.Uniform(low, high))


class ChannelNorm(nn.Layer):
    """A layer norm over the channels of an image, which has no op of its own."""

    def __init__(self, width):
        super().__init__()
        self.gain, self.bias = per_channel(self, width, 0.8, 1.2), per_channel(self, width, -1, 1)

    def forward(self, x):
        mean = x.mean(1, keepdim=True)
        variance = (x - mean).pow(2).mean(1, keepdim=True)
        x = (x - mean) / paddle.sqrt(variance + 1e-6)
        return self.gain[:, None, None] * x + self.bias[:, None, None]


class ConvNextBlock(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.depthwise = nn.Conv2D(width, width, 7, padding=3, groups=width)
        self.norm, self.perceptron = nn.LayerNorm(width, 1e-6), perceptron(width)
        self.scale = per_channel(self, width, 0.2, 0.8)

    def forward(self, x):
        y = self.perceptron(self.norm(self.depthwise(x).transpose([0, 2, 3, 1])))
        return x + (self.scale * y).transpose([0, 3, 1, 2])


class ConvNext(Classifier):
    def __init__(self, width=96, depths=(3, 3, 9, 3)):
        super().__init__()
        layers = [nn.Conv2D(3, width, 4, 4), ChannelNorm(width)]
        for stage, depth in enumerate(depths):
            if stage:
                layers += [ChannelNorm(width), nn.Conv2D(width, 2 * width, 2, 2)]
                width *= 2
            layers += [ConvNextBlock(width) for _ in range(depth)]
        self.layers, self.norm = nn.Sequential(*layers), nn.LayerNorm(width, 1e-6)
        self.head = nn.Linear(width, 1000)

    def forward(self, x):
        return F.softmax(self.head(self.norm(self.layers(x).mean([-2, -1]))))
