"""Seeded inputs of a given shape: some to calibrate on, and others to measure the error on."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import pictures, rendered_text
from harness.compare import Array

Shape = tuple[int, ...]
Source = Callable[[int, Shape], Array]  # from a seed to a batch of one


def noise(seed: int, shape: Shape) -> Array:
    return np.random.default_rng([seed, 2]).standard_normal((1, *shape), np.float32)


def page(seed: int, shape: Shape) -> Array:
    return pictures.as_batch([rendered_text.page(seed).picture], *shape[1:])


def line_to_read(seed: int, shape: Shape) -> Array:
    _, height, width = shape
    line = rendered_text.line(seed)
    start = line.crop((0, 0, min(line.width, line.height * width // height), line.height))
    return pictures.as_batch([start], height, width)


def line_to_turn(seed: int, shape: Shape) -> Array:
    return pictures.as_batch([rendered_text.line(seed).rotate(180 * (seed % 2))], *shape[1:])


def standardized_page(seed: int, shape: Shape) -> Array:
    return _standardized(page(seed, shape))


def standardized_line_to_turn(seed: int, shape: Shape) -> Array:
    return _standardized(line_to_turn(seed, shape))


def _standardized(batch: Array) -> Array:
    """By ImageNet's means and deviations."""
    means, deviations = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return np.asarray(((batch + 1) / 2 - means) / deviations, np.float32)


def write_samples(
    source: Source, name: str, shape: Shape, first: int, count: int, folder: Path
) -> Path:
    """Writes the samples from number `first` on, as `pirc quantize` reads them."""
    for number in range(first, first + count):
        seeds = range(number * shape[0], (number + 1) * shape[0])
        batch = np.concatenate([source(seed, shape[1:]) for seed in seeds])
        np.savez(folder / f"{number:04}.npz", allow_pickle=False, **{name: batch})
    return folder
