"""The networks of the benchmark's second suite. SLANet is among the real models."""

import pytest

from harness import tool
from harness.case import seeded
from harness.compare import MODEL_TOLERANCE, relative_error
from harness.guarded_run import run_guarded
from harness.networks import export
from harness.networks.catalogue import NETWORKS, difference_but_for_ties
from harness.saved_program import reference_outputs

# The benchmark runs the legacy format. In the other, a thin network has all the same ops.
THIN = {
    "swin-t": {"width": 32, "depths": (2, 2, 1, 1)},
    "convnext-t": {"width": 16, "depths": (1, 1, 2, 1)},
    "segformer-b0": {"depth": 1, "embedding": 64},
    "ppyoloe-s": {"unit": 8},
    "rtdetr-r18": {"unit": 16, "depth": 2},
    "ernie-3-medium": {"width": 128, "depth": 2},
}
OTHER_SIZES = {"segformer-b0": (3, 150, 201), "ernie-3-medium": (37,)}


@pytest.mark.long
@pytest.mark.parametrize("format", ["legacy", "json"])
@pytest.mark.parametrize("name", NETWORKS)
def test_network(paddles, tmp_path, name, format):
    network, paddle, random = NETWORKS[name], paddles[format], seeded(name)
    options = THIN[name] if format == "json" else {}
    program = paddle.call(export.save, network.kind, network.shape, tmp_path, **options)
    shapes = [network.shape, network.shape, (2, *OTHER_SIZES.get(name, network.shape[1:]))]
    runs = [network.kind.feed(random, shape) for shape in shapes]
    expected = paddle.call(reference_outputs, program, runs)
    one, other = expected[0][0], expected[1][0]
    assert one.size > 0
    assert one.shape != other.shape or relative_error(one, other) > 100 * MODEL_TOLERANCE

    results = run_guarded(tool.compile_library(program, tmp_path), runs)
    for actual, references in zip(results, expected, strict=True):
        pairs = zip(actual, references, strict=True)
        assert not list(filter(None, (difference_but_for_ties(*pair) for pair in pairs)))
