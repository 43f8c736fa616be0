"""What is measured: a saved Paddle program, an input, and Paddle's own answer for it."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

import cache
import maps
import reference
import samples
import synthetic
from harness import environment, layers, pictures, tool
from harness.compare import Array, difference
from harness.networks import export
from harness.networks.catalogue import NETWORKS, difference_but_for_ties
from harness.real_models import REAL_MODELS
from harness.worker import Worker

SIZES_PER_ROUND = 7


@dataclass(frozen=True)
class Stream:
    """Input sizes that change with every call."""

    heights: range
    widths: range

    def sizes(self, round_number: int) -> list[tuple[int, int]]:
        choose = random.Random(f"round {round_number}").choice
        return [(choose(self.heights), choose(self.widths)) for _ in range(SIZES_PER_ROUND)]


@dataclass(frozen=True)
class OfModel:
    model: str
    shape: tuple[int, ...]
    source: samples.Source = samples.page
    stream: Stream | None = None  # of sizes up to those of `shape`
    # For a program that Paddle has quantised: the workload that is the same network in float32.
    in_float: str | None = None
    is_transformer: ClassVar[bool] = False

    @property
    def is_trained(self) -> bool:
        return REAL_MODELS[self.model].calibration_size is None


@dataclass(frozen=True)
class Built:
    build: layers.Build
    shape: tuple[int, ...]
    dynamic_axes: tuple[int, ...] = ()
    compile_flags: tuple[str, ...] = ()
    is_transformer: bool = False
    is_trained: ClassVar[bool] = False

    @property
    def source(self) -> samples.Source:
        return samples.noise

    def saved(self, format: str) -> Path:
        declared = tuple(-1 if i in self.dynamic_axes else n for i, n in enumerate(self.shape))
        python = environment.PADDLE_PYTHONS[format]
        return cache.made(layers.save, self.build, declared, python=python)


@dataclass(frozen=True)
class Exported:
    """One of NETWORKS, in the legacy format, which most of the peers' settings can read."""

    network: str


PAGES = Stream(range(160, 961, 32), range(160, 961, 32))
LINES = Stream(range(48, 49), range(64, 1281))
RECIPES: dict[str, OfModel | Built | Exported] = {
    "ppocr-v2-cls": OfModel("ppocr-v2-cls", (1, 3, 48, 192), samples.line_to_turn),
    "ppocr-v3-det": OfModel("ppocr-v3-det", (1, 3, 640, 640), samples.standardized_page),
    "pplcnet-x0_25-textline-ori": OfModel(
        "pplcnet-x0_25-textline-ori", (1, 3, 80, 160), samples.standardized_line_to_turn
    ),
    "ppocr-v2-en-rec": OfModel("ppocr-v2-en-rec", (1, 3, 32, 320), samples.line_to_read),
    "matmul": Built(synthetic.matmul, (1024, 1024)),
    "convolution": Built(synthetic.convolution, (1, 256, 56, 56)),
    # It does all the flops that the op defines, so its share of the peak is a true one.
    "convolution-direct": Built(
        synthetic.convolution, (1, 256, 56, 56), compile_flags=("--disable-pass", "use-winograd")
    ),
    "encoder": Built(layers.encoder, (1, 128, 768), dynamic_axes=(0, 1), is_transformer=True),
    "long-encoder": Built(
        synthetic.encoder_layer, (1, 4096, 384), dynamic_axes=(0, 1), is_transformer=True
    ),
    "ppocr-v4-det": OfModel("ppocr-v4-det", (1, 3, 640, 640)),
    "ppocr-v4-rec": OfModel("ppocr-v4-rec", (1, 3, 48, 320), samples.line_to_read),
    "ppocr-v5-mobile-det": OfModel("ppocr-v5-mobile-det", (1, 3, 640, 640)),
    "ppocr-v5-mobile-rec": OfModel("ppocr-v5-mobile-rec", (1, 3, 48, 320), samples.line_to_read),
    "ppocr-v5-mobile-rec-6": OfModel("ppocr-v5-mobile-rec", (6, 3, 48, 320), samples.line_to_read),
    "picodet-layout": OfModel("picodet-layout", (1, 3, 800, 608)),
    "mobilenet-v1": OfModel("mobilenet-v1", (1, 3, 224, 224)),
    "resnet50": OfModel("resnet50", (1, 3, 224, 224)),
    "resnet50-int8": OfModel("resnet50-int8", (1, 3, 224, 224), in_float="resnet50"),
    "detector-stream": OfModel("ppocr-v3-det", (1, 3, 960, 960), stream=PAGES),
    "recogniser-stream": OfModel("ppocr-v5-mobile-rec", (1, 3, 48, 1280), stream=LINES),
    "slanet": OfModel("slanet", (1, 3, 488, 488)),
    **{name: Exported(name) for name in NETWORKS},
    **{name: Built(build, shape) for name, (build, shape) in maps.PROGRAMS.items()},
}
_CORE_MODELS = ["ppocr-v2-cls", "ppocr-v3-det", "pplcnet-x0_25-textline-ori"]
SUITES = {
    "core": [*_CORE_MODELS, "matmul"],
    "models": [
        *_CORE_MODELS,
        *("ppocr-v2-en-rec", "ppocr-v5-mobile-det", "ppocr-v5-mobile-rec", "ppocr-v5-mobile-rec-6"),
        *("picodet-layout", "mobilenet-v1", "resnet50", "encoder"),
    ],
    "second": [*NETWORKS, "slanet"],
    "kernels": ["matmul", "convolution", "convolution-direct"],
    "maps": list(maps.PROGRAMS),
    "streams": ["detector-stream", "recogniser-stream"],
}


def kind_of(name: str) -> str:
    """Only workloads of one kind are averaged."""
    recipe = RECIPES[name]
    if isinstance(recipe, OfModel) and recipe.in_float:
        return "models that Paddle quantised"
    if name in SUITES["second"]:
        return "the second suite"
    return next((kind for kind in ("kernels", "maps", "streams") if name in SUITES[kind]), "models")


@dataclass(frozen=True)
class Workload:
    name: str
    program: Path
    inputs: list[Array]
    expected: list[Array]
    flops: int | None
    shape_flags: list[str]
    stream: Stream | None
    compile_flags: tuple[str, ...] = ()
    difference: Callable[[Array, Array], str | None] = difference

    @property
    def input(self) -> Array:
        """The largest: the picture, or the tokens."""
        return max(self.inputs, key=np.size)

    @property
    def label(self) -> str:
        return self.name if self.stream else f"{self.name}, {'x'.join(map(str, self.input.shape))}"


def _exported(name: str) -> Workload:
    network, python = NETWORKS[name], environment.PADDLE_PYTHONS["legacy"]
    program = cache.made(export.save, network.kind, network.shape, python=python)
    inputs = network.kind.feed(np.random.default_rng(1), network.shape)
    expected, flops = cache.made(reference.outputs_and_flops, program, inputs, python=python)
    return Workload(name, program, inputs, expected, flops, [], None, (), difference_but_for_ties)


def prepare(name: str) -> Workload:
    recipe = RECIPES[name]
    if isinstance(recipe, Exported):
        return _exported(recipe.network)
    if isinstance(recipe, Built):
        array = np.random.default_rng(1).standard_normal(recipe.shape, np.float32)
        program = recipe.saved("json")
        expected, flops = cache.made(reference.outputs_and_flops, program, [array])
        return Workload(name, program, [array], expected, flops, [], None, recipe.compile_flags)

    assert environment.MODELS
    model = REAL_MODELS[recipe.model]
    batch, _, height, width = recipe.shape
    pages = itertools.islice(itertools.cycle(pictures.pages(environment.MODELS)), batch)
    array = pictures.as_batch(list(pages), height, width)
    python = environment.PADDLE_PYTHONS[model.format]
    with Worker(python) as paddle:
        program = model.with_weights(environment.MODELS, paddle)
    expected, flops = cache.made(reference.outputs_and_flops, program, [array], python=python)
    return Workload(name, program, [array], expected, flops, model.flags, recipe.stream)


@dataclass(frozen=True)
class Samples:
    """Inputs of a workload's shape."""

    for_calibration: Path  # a folder of .npz files
    others: list[Array]
    expected: list[list[Array]]  # plain Paddle's outputs for the others


def samples_for(workload: Workload) -> Samples:
    recipe, shape = RECIPES[workload.name], workload.input.shape
    assert not isinstance(recipe, Exported)
    name = tool.shapes(workload.program, workload.shape_flags)["inputs"][0]["name"]
    # Synthetic weights have no accuracy to keep, and a page holds ten lines.
    calibration, others = (4, 2) if not recipe.is_trained else (8, 4) if shape[2] > 99 else (64, 32)
    folders = [
        cache.made(samples.write_samples, recipe.source, name, shape, first, count)
        for first, count in ((0, calibration), (calibration, others))
    ]
    python = environment.PADDLE_PYTHONS["json" if workload.program.suffix == ".json" else "legacy"]
    expected = cache.made(reference.outputs_for, workload.program, folders[1], python=python)
    return Samples(folders[0], reference.arrays_in(folders[1]), expected)
