"""The networks by name, and what it means for their outputs to match Paddle's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.compare import Array, difference
from harness.networks.classifiers import ConvNext, Swin
from harness.networks.ernie import Ernie3
from harness.networks.ppyoloe import PpYoloE
from harness.networks.rtdetr import RtDetr
from harness.networks.segformer import SegFormer

# A detection is a label, a score and a box.
DETECTION_WIDTH = 6
# The shares of the labels and of the detections that near ties may change.
TIED_LABELS, TIED_DETECTIONS = 1e-4, 0.02


@dataclass(frozen=True)
class Network:
    kind: Any
    shape: tuple[int, ...]  # the usual one of its main input


NETWORKS = {
    "swin-t": Network(Swin, (1, 3, 224, 224)),
    "convnext-t": Network(ConvNext, (1, 3, 224, 224)),
    "segformer-b0": Network(SegFormer, (1, 3, 512, 512)),
    "ppyoloe-s": Network(PpYoloE, (1, 3, 640, 640)),
    "rtdetr-r18": Network(RtDetr, (1, 3, 640, 640)),
    "ernie-3-medium": Network(Ernie3, (1, 128)),
}


def difference_but_for_ties(actual: Array, expected: Array) -> str | None:
    """As `difference`, but rounding may decide a few near ties in an argmax or a top-k."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return difference(actual, expected)
    if expected.dtype.kind == "i" and np.mean(actual != expected) <= TIED_LABELS:
        return None
    if expected.shape[1:] == (DETECTION_WIDTH,):
        scaled = (expected[:, None] - actual) / np.abs(expected).max(axis=0)
        distances = np.abs(scaled).max(axis=2)
        is_found = distances.min(axis=1) < 1e-3
        if np.mean(~is_found) <= TIED_DETECTIONS:
            actual, expected = actual[distances.argmin(axis=1)][is_found], expected[is_found]
            return next(filter(None, map(difference, actual.T, expected.T)), None)
    return difference(actual, expected)
