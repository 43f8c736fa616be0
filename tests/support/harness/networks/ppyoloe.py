"""PP-YOLOE-s, as PaddleDetection exports it: with its non-maximum suppression."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

from harness.building import raw_op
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

BINS = 17  # of the distribution of each distance from a cell's centre to a side of its box


class Block(nn.Layer):
    def __init__(self, width, is_residual):
        super().__init__()
        self.is_residual = is_residual
        self.layers = nn.Sequential(conv_norm(width, width, 3), merged_branches(width))

    def forward(self, x):
        return x + self.layers(x) if self.is_residual else self.layers(x)


class Gate(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.mix = giving(nn.Conv2D(width, width, 1), mean=1.0)

    def forward(self, x):
        return x * F.hardsigmoid(self.mix(x.mean((2, 3), keepdim=True)))


class Pyramid(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.mix = conv_norm(4 * width, width)

    def forward(self, x):
        pools = [F.max_pool2d(x, size, 1, size // 2) for size in (5, 9, 13)]
        return self.mix(paddle.concat([x, *pools], 1))


class CrossStage(nn.Layer):
    """Half of the channels go round the blocks."""

    def __init__(self, given, half, blocks, last):
        super().__init__()
        self.bypass, self.through = conv_norm(given, half), conv_norm(given, half)
        self.blocks, self.last = nn.Sequential(*blocks), nn.Sequential(*last)

    def forward(self, x):
        return self.last(paddle.concat([self.bypass(x), self.blocks(self.through(x))], 1))


def backbone_stage(given, width, depth):
    inner = (given + width) // 2
    blocks = [Block(inner // 2, True) for _ in range(depth)]
    cross = CrossStage(inner, inner // 2, blocks, [Gate(inner), conv_norm(inner, width)])
    return nn.Sequential(conv_norm(given, inner, 3, 2), cross)


def neck_stage(given, width, has_pyramid=False):
    half = width // 2
    blocks = [Block(half, False), *([Pyramid(half)] if has_pyramid else [])]
    return CrossStage(given, half, blocks, [conv_norm(width, width)])


class Stem(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.gate, self.mix = nn.Conv2D(width, width, 1), conv_norm(width, width)

    def forward(self, x, pooled):
        return self.mix(x * F.sigmoid(self.gate(pooled)))


class Head(nn.Layer):
    """Of one level. About one score in a thousand passes the threshold."""

    def __init__(self, width):
        super().__init__()
        self.stems = nn.LayerList([Stem(width), Stem(width)])
        self.classes = giving(nn.Conv2D(width, CLASSES, 3, padding=1), mean=-8.0)
        self.sides = nn.Conv2D(width, 4 * BINS, 3, padding=1)
        steps = nn.initializer.Assign(np.arange(BINS, dtype=np.float32).reshape(1, BINS, 1, 1))
        fixed = paddle.ParamAttr(initializer=steps, trainable=False)
        self.expectation = nn.Conv2D(BINS, 1, 1, weight_attr=fixed, bias_attr=False)

    def forward(self, x):
        cells, pooled = x.shape[2] * x.shape[3], F.adaptive_avg_pool2d(x, (1, 1))
        scores = F.sigmoid(self.classes(self.stems[0](x, pooled) + x))
        sides = self.sides(self.stems[1](x, pooled)).reshape([-1, 4, BINS, cells])
        distances = self.expectation(F.softmax(sides.transpose([0, 2, 3, 1]), 1)).squeeze(1)
        return scores.reshape([-1, CLASSES, cells]), distances


class PpYoloE(nn.Layer):
    inputs = [IMAGE, SCALES]

    @staticmethod
    def feed(random, shape):
        return [pattern(random, shape), scales_for(shape)]

    def __init__(self, unit=32):
        super().__init__()
        half = unit // 2
        self.stem = nn.Sequential(
            conv_norm(3, half, 3, 2), conv_norm(half, half, 3), conv_norm(half, unit, 3)
        )
        self.stages = nn.LayerList(
            [backbone_stage(unit << i, unit << i + 1, n) for i, n in enumerate((1, 2, 2, 1))]
        )
        fine, middle, coarse = 3 * unit, 6 * unit, 12 * unit
        self.top = neck_stage(16 * unit, coarse, has_pyramid=True)
        self.routes = nn.LayerList([conv_norm(coarse, middle), conv_norm(middle, fine)])
        self.downwards = nn.LayerList(
            [neck_stage(middle + 8 * unit, middle), neck_stage(fine + 4 * unit, fine)]
        )
        self.shrinks = nn.LayerList([conv_norm(each, each, 3, 2) for each in (fine, middle)])
        self.upwards = nn.LayerList(
            [neck_stage(fine + middle, middle), neck_stage(middle + coarse, coarse)]
        )
        self.heads = nn.LayerList([Head(each) for each in (coarse, middle, fine)])
        grids = [cell_centres(SIDE // stride) for stride in STRIDES[::-1]]
        strides = np.repeat(np.float32(STRIDES[::-1]), [len(grid) for grid in grids])
        self.centres = paddle.to_tensor(np.concatenate(grids))
        self.strides = paddle.to_tensor(strides[:, None])

    def levels(self, image):
        """From the coarsest to the finest."""
        maps = [self.stem(image)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        down = [self.top(maps[-1])]
        for i in range(2):
            larger = F.interpolate(self.routes[i](down[-1]), scale_factor=2.0)
            down.append(self.downwards[i](paddle.concat([larger, maps[-2 - i]], 1)))
        up = [down[-1]]
        for i in range(2):
            up.append(self.upwards[i](paddle.concat([self.shrinks[i](up[-1]), down[1 - i]], 1)))
        return up[::-1]

    def forward(self, image, scale_factor):
        levels = self.levels(image)
        found = [self.heads[i](levels[i]) for i in range(3)]
        scores = paddle.concat([each[0] for each in found], -1)
        before, after = paddle.split(paddle.concat([each[1] for each in found], 1), 2, -1)
        boxes = paddle.concat([-before + self.centres, after + self.centres], -1) * self.strides
        down, across = paddle.split(scale_factor, 2, -1)
        boxes = boxes / paddle.concat([across, down, across, down], -1).reshape([-1, 1, 4])
        if paddle.in_dynamic_mode():  # calibrating, where Paddle 2 has no such op
            return boxes, scores
        limits = {"score_threshold": 0.01, "nms_top_k": 1000, "keep_top_k": 300}
        limits |= {"nms_threshold": 0.7, "normalized": True, "nms_eta": 1.0, "background_label": -1}
        inputs = {"BBoxes": boxes, "Scores": scores, "RoisNum": None}
        slots = "Out", "Index", "NmsRoisNum"
        rows, _, counts = raw_op("multiclass_nms3", inputs, slots, used=3, **limits)
        return rows, counts
