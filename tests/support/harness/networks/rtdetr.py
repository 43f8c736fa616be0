"""RT-DETR-R18, as PaddleDetection exports it: with deformable attention made of grid_sample."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec

from harness.networks.detectors import (
    CLASSES,
    IMAGE,
    SCALES,
    SIDE,
    STRIDES,
    cell_centres,
    conv_norm,
    merged_branches,
    scales_for,
)
from harness.networks.export import giving, pattern

HEADS, POINTS, QUERIES = 8, 4, 300
SIDES = [SIDE // stride for stride in STRIDES]
# A trained layer moves a box only a little. Large moves would magnify rounding errors.
REFINEMENT = 0.05


class ResidualBlock(nn.Layer):
    def __init__(self, given, width, stride, projects):
        super().__init__()
        self.layers = nn.Sequential(
            conv_norm(given, width, 3, stride, nn.ReLU), conv_norm(width, width, 3, 1, None)
        )
        pool = [nn.AvgPool2D(2, 2, ceil_mode=True)] if stride > 1 else []
        projection = [*pool, conv_norm(given, width, activation=None)] if projects else []
        self.shortcut = nn.Sequential(*projection or [nn.Identity()])

    def forward(self, x):
        return F.relu(self.layers(x) + self.shortcut(x))


def residual_stage(given, width, stride):
    return nn.Sequential(
        ResidualBlock(given, width, stride, True), ResidualBlock(width, width, 1, False)
    )


class Fusion(nn.Layer):
    def __init__(self, width):
        super().__init__()
        half = width // 2
        blocks = [merged_branches(half, nn.Silu) for _ in range(3)]
        self.through = nn.Sequential(conv_norm(2 * width, half, activation=nn.Silu), *blocks)
        self.bypass = conv_norm(2 * width, half, activation=nn.Silu)
        self.last = conv_norm(half, width, activation=nn.Silu)

    def forward(self, first, second):
        x = paddle.concat([first, second], 1)
        return self.last(self.through(x) + self.bypass(x))


class SelfAttention(nn.Layer):
    """One stored matrix holds the projections of the query, the key and the value."""

    def __init__(self, width):
        super().__init__()
        self.width, self.out = width, nn.Linear(width, width)
        weights, biases = nn.initializer.Normal(0, width**-0.5), nn.initializer.Normal(0, 0.1)
        self.weights = self.create_parameter([width, 3 * width], default_initializer=weights)
        self.biases = self.create_parameter([3 * width], default_initializer=biases)

    def heads(self, x, index):
        first, end = index * self.width, (index + 1) * self.width
        x = F.linear(x, self.weights[:, first:end], self.biases[first:end])
        return x.reshape([0, 0, HEADS, self.width // HEADS]).transpose([0, 2, 1, 3])

    def forward(self, x, positions):
        placed = x + positions
        query, key, value = self.heads(placed, 0), self.heads(placed, 1), self.heads(x, 2)
        scores = paddle.matmul(query, key, transpose_y=True) * (self.width // HEADS) ** -0.5
        mixed = paddle.matmul(F.softmax(scores), value).transpose([0, 2, 1, 3])
        return self.out(mixed.reshape([0, 0, self.width]))


def perceptron(*widths, activation=nn.ReLU, spread=1.0):
    layers = []
    for given, width in zip(widths, widths[1:-1], strict=False):
        layers += [nn.Linear(given, width), activation()]
    return nn.Sequential(*layers, giving(nn.Linear(*widths[-2:]), spread))


def sine_positions(side, width):
    rates = 10_000 ** -(np.arange(width // 4) / (width // 4))
    angles = (cell_centres(side) - 0.5)[:, ::-1, None] * rates
    waves = np.stack([np.sin(angles), np.cos(angles)], 2)
    return waves.reshape(1, side * side, width).astype(np.float32)


class Encoder(nn.Layer):
    """Attention on the coarsest level, and then a path down the levels and up again."""

    def __init__(self, given, width):
        super().__init__()
        self.width = width
        self.projections = nn.LayerList([conv_norm(each, width, activation=None) for each in given])
        self.positions = paddle.to_tensor(sine_positions(SIDES[-1], width))
        self.attention = SelfAttention(width)
        self.perceptron = perceptron(width, 4 * width, width, activation=nn.GELU)
        self.norms = nn.LayerList([nn.LayerNorm(width) for _ in range(2)])
        self.laterals = nn.LayerList([conv_norm(width, width, 1, 1, nn.Silu) for _ in range(2)])
        self.shrinks = nn.LayerList([conv_norm(width, width, 3, 2, nn.Silu) for _ in range(2)])
        self.fusions = nn.LayerList([Fusion(width) for _ in range(4)])

    def forward(self, maps):
        maps = [self.projections[i](maps[i]) for i in range(3)]
        x = maps[2].flatten(2).transpose([0, 2, 1])
        x = self.norms[0](x + self.attention(x, self.positions))
        x = self.norms[1](x + self.perceptron(x))
        maps[2] = x.transpose([0, 2, 1]).reshape([-1, self.width, SIDES[2], SIDES[2]])
        for i in (2, 1):
            maps[i] = self.laterals[i - 1](maps[i])
            maps[i - 1] = self.fusions[i - 1](F.interpolate(maps[i], scale_factor=2.0), maps[i - 1])
        for i in (1, 2):
            maps[i] = self.fusions[i + 1](self.shrinks[i - 1](maps[i - 1]), maps[i])
        return maps


class DeformableAttention(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.depth, samples = width // HEADS, HEADS * len(SIDES) * POINTS
        self.value, self.out = nn.Linear(width, width), giving(nn.Linear(width, width), 0.3)
        self.offsets, self.shares = nn.Linear(width, 2 * samples), nn.Linear(width, samples)

    def forward(self, query, boxes, memory):
        batch, levels, depth = paddle.shape(query)[0], len(SIDES), self.depth
        value = self.value(memory).reshape([batch, memory.shape[1], HEADS, depth])
        offsets = self.offsets(query).reshape([batch, QUERIES, HEADS, levels, POINTS, 2])
        shares = F.softmax(self.shares(query).reshape([batch, QUERIES, HEADS, levels * POINTS]))
        shares = shares.reshape([batch, QUERIES, HEADS, levels, POINTS])
        centres, sizes = boxes[:, :, None, :, None, :2], boxes[:, :, None, :, None, 2:]
        grids = 2 * (centres + offsets / POINTS * sizes * 0.5) - 1
        parts, samples = value.split([side * side for side in SIDES], 1), []
        for level, side in enumerate(SIDES):
            image = parts[level].flatten(2).transpose([0, 2, 1])
            image = image.reshape([batch * HEADS, depth, side, side])
            grid = grids[:, :, :, level].transpose([0, 2, 1, 3, 4]).flatten(0, 1)
            samples.append(F.grid_sample(image, grid, align_corners=False))
        shares = shares.transpose([0, 2, 1, 3, 4])
        shares = shares.reshape([batch * HEADS, 1, QUERIES, levels * POINTS])
        mixed = (paddle.stack(samples, -2).flatten(-2) * shares).sum(-1)
        return self.out(mixed.reshape([batch, HEADS * depth, QUERIES]).transpose([0, 2, 1]))


class DecoderLayer(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.attention, self.sampling = SelfAttention(width), DeformableAttention(width)
        self.perceptron = perceptron(width, 4 * width, width)
        self.norms = nn.LayerList([nn.LayerNorm(width) for _ in range(3)])
        self.refinement = perceptron(width, width, width, 4, spread=REFINEMENT)

    def forward(self, x, positions, boxes, memory):
        x = self.norms[0](x + self.attention(x, positions))
        x = self.norms[1](x + self.sampling(x + positions, boxes.unsqueeze(2), memory))
        x = self.norms[2](x + self.perceptron(x))
        boxes = boxes.clip(0.0, 1.0)
        logits = paddle.log(boxes.clip(1e-5) / (1 - boxes).clip(1e-5))
        return x, F.sigmoid(self.refinement(x) + logits)


def anchors():
    """The logits of a box for each cell, which are infinite at the border, and which are not."""
    boxes = np.concatenate(
        [
            np.hstack([cell_centres(side) / side, np.full((side * side, 2), 0.05 * 2**level)])
            for level, side in enumerate(SIDES)
        ]
    )[None]
    is_inside = ((boxes > 0.01) & (boxes < 0.99)).all(-1, keepdims=True)
    return np.where(is_inside, np.log(boxes / (1 - boxes)), np.inf).astype(np.float32), is_inside


def rows_at(x, indices):
    images = paddle.arange(paddle.shape(x)[0], dtype="int64").unsqueeze(-1).tile([1, QUERIES])
    return paddle.gather_nd(x, paddle.stack([images, indices], -1))


class RtDetr(nn.Layer):
    inputs = [InputSpec([None, 2], "float32", "im_shape"), IMAGE, SCALES]

    @staticmethod
    def feed(random, shape):
        return [np.full((shape[0], 2), SIDE, np.float32), pattern(random, shape), scales_for(shape)]

    def __init__(self, unit=64, depth=3):
        super().__init__()
        half, width = unit // 2, 4 * unit
        self.stem = nn.Sequential(
            conv_norm(3, half, 3, 2, nn.ReLU),
            conv_norm(half, half, 3, 1, nn.ReLU),
            conv_norm(half, unit, 3, 1, nn.ReLU),
            nn.MaxPool2D(3, 2, 1),
            residual_stage(unit, unit, 1),
        )
        self.stages = nn.LayerList([residual_stage(unit << i, unit << i + 1, 2) for i in range(3)])
        self.encoder = Encoder([unit << i + 1 for i in range(3)], width)
        self.projections = nn.LayerList([conv_norm(width, width, activation=None) for _ in SIDES])
        self.anchors, self.is_inside = map(paddle.to_tensor, anchors())
        self.proposal = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.first_scores = nn.Linear(width, CLASSES)
        self.first_boxes = perceptron(width, width, width, 4, spread=REFINEMENT)
        self.positions = perceptron(4, 2 * width, width)
        self.layers = nn.LayerList([DecoderLayer(width) for _ in range(depth)])
        self.scores = giving(nn.Linear(width, CLASSES), mean=-4.0)

    def memory(self, image):
        maps = [self.stem(image)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        maps = self.encoder(maps[1:])
        levels = [self.projections[i](maps[i]).flatten(2).transpose([0, 2, 1]) for i in range(3)]
        return paddle.concat(levels, 1)

    def forward(self, im_shape, image, scale_factor):
        memory = self.memory(image)
        proposals = self.proposal(paddle.where(self.is_inside, memory, paddle.to_tensor(0.0)))
        _, chosen = paddle.topk(self.first_scores(proposals).max(-1), QUERIES, 1)
        boxes = F.sigmoid(rows_at(self.first_boxes(proposals) + self.anchors, chosen))
        x = rows_at(proposals, chosen)
        for layer in self.layers:
            x, boxes = layer(x, self.positions(boxes), boxes, memory)

        centres, sizes = boxes.split(2, -1)
        boxes = paddle.concat([centres - 0.5 * sizes, centres + 0.5 * sizes], -1)
        boxes = boxes * paddle.floor(im_shape / scale_factor + 0.5).flip(1).tile([1, 2]).unsqueeze(
            1
        )
        scores, best = paddle.topk(F.sigmoid(self.scores(x)).flatten(1), QUERIES, -1)
        labels = (best % CLASSES).unsqueeze(-1).astype("float32")
        rows = paddle.concat([labels, scores.unsqueeze(-1), rows_at(boxes, best // CLASSES)], -1)
        counts = paddle.to_tensor(QUERIES, "int32").tile([paddle.shape(rows)[0]])
        return rows.reshape([-1, 6]), counts
