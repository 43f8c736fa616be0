"""What PaddleDetection's networks share."""

import numpy as np
from paddle import nn
from paddle.static import InputSpec

SIDE, CLASSES, STRIDES = 640, 80, (8, 16, 32)
IMAGE = InputSpec([None, 3, SIDE, SIDE], "float32", "image")
SCALES = InputSpec([None, 2], "float32", "scale_factor")


def scales_for(shape):
    return np.full((shape[0], 2), 0.8, np.float32)


def cell_centres(side):
    """Of a square grid, row by row, as x and y."""
    rows, columns = np.divmod(np.arange(side * side), side)
    return np.stack([columns, rows], 1).astype(np.float32) + 0.5


def conv_norm(given, width, size=1, stride=1, activation=nn.Swish):
    return nn.Sequential(
        nn.Conv2D(given, width, size, stride, size // 2, bias_attr=False),
        nn.BatchNorm2D(width),
        *([activation()] if activation else []),
    )


def merged_branches(width, activation=nn.Swish):
    """A RepVGG block, whose 3x3 and 1x1 branches the export joins into one convolution."""
    return nn.Sequential(nn.Conv2D(width, width, 3, padding=1), activation())
