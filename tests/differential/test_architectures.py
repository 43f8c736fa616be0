"""Networks that Paddle exports during the test, with their sizes left dynamic."""

import numpy as np
import pytest

from harness import architectures, synthetic_weights
from harness.architectures import HEAD_WIDTH, HEADS, WORDS
from harness.case import seeded
from harness.environment import FORMATS
from harness.networks.export import pattern
from harness.saved_program import reference_outputs
from harness.subject import Standard, Subject

ANY_SIZE = [(1, 3, 64, 96), (3, 3, 77, 81), (2, 3, 130, 99)]
# One of each family of paddle.vision.models. Paddle exports some for only one size of image.
VISION = {
    "LeNet": [(batch, 1, 28, 28) for batch in (1, 2, 5)],
    "alexnet": [(batch, 3, 224, 224) for batch in (1, 2, 3)],
    "googlenet": [(batch, 3, 224, 224) for batch in (1, 2, 3)],
    "vgg11": ANY_SIZE,
    "resnet18": ANY_SIZE,
    "resnext50_32x4d": ANY_SIZE,
    "densenet121": ANY_SIZE,
    "inception_v3": [(1, 3, 139, 139), (2, 3, 107, 150), (3, 3, 96, 111)],
    "mobilenet_v1": ANY_SIZE,
    "mobilenet_v2": ANY_SIZE,
    "mobilenet_v3_small": ANY_SIZE,
    "shufflenet_v2_x0_25": [(batch, 3, 77, 81) for batch in (1, 2, 3)],
    "squeezenet1_1": ANY_SIZE,
}
QUICK = ("LeNet", "squeezenet1_1")


def twice(items):
    return [item for item in items for _ in range(2)]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name not in QUICK)) for name in VISION]
)
def test_vision_model(paddles, tmp_path, name, format):
    paddle, shapes, random = paddles[format], VISION[name], seeded(name)
    declared = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
    exported = paddle.call(architectures.save_vision_model, name, declared, tmp_path / "exported")
    program = paddle.call(
        synthetic_weights.write_with_weights, exported, [pattern(random, shapes[2])], tmp_path
    )
    runs = [[pattern(random, shape)] for shape in twice(shapes)]
    Subject(program, [], paddle, runs, Standard(("pool2d",)), tmp_path).check()


@pytest.mark.parametrize("format", FORMATS)
def test_ernie(paddles, tmp_path, format):
    random, runs = seeded("ernie"), []
    for shape in twice([(1, 7), (3, 33), (2, 50)]):
        tokens = random.integers(1, WORDS, shape)
        tokens[-1, -3:] = 0
        runs.append([tokens, random.integers(0, 2, shape)])
    check(architectures.Ernie, paddles[format], runs, tmp_path)


@pytest.mark.parametrize("format", FORMATS)
def test_vision_transformer(paddles, tmp_path, format):
    random = seeded("vit")
    runs = [[pattern(random, shape)] for shape in twice(ANY_SIZE)]
    check(architectures.VisionTransformer, paddles[format], runs, tmp_path)


@pytest.mark.parametrize("format", FORMATS)
def test_recurrent_layers(paddles, tmp_path, format):
    random = seeded("reader")
    shapes = twice([(1, 7, architectures.WIDTH), (3, 20, architectures.WIDTH)])
    runs = [[random.standard_normal(shape, np.float32)] for shape in shapes]
    check(architectures.Reader, paddles[format], runs, tmp_path)


@pytest.mark.parametrize("format", FORMATS)
def test_yolo_head(paddles, tmp_path, format):
    random = seeded("yolo")
    runs = [
        [pattern(random, shape), np.full((shape[0], 2), shape[2:], np.int32)]
        for shape in twice(ANY_SIZE)
    ]
    standard = Standard(("multiclass_nms3:BBoxes,0", "multiclass_nms3:Scores,1"))
    subject = check(architectures.YoloHead, paddles[format], runs, tmp_path, standard)
    assert all(len(boxes) > 3 for boxes, *_ in subject.expected)


@pytest.mark.parametrize("format", FORMATS)
def test_llama_step_with_a_growing_cache(paddles, tmp_path, format):
    paddle, random = paddles[format], seeded("llama")
    program = paddle.call(architectures.save_own, architectures.LlamaStep, tmp_path)
    caches = [random.standard_normal((2, 2, HEADS // 2, 1, HEAD_WIDTH), np.float32) for _ in "ab"]
    runs = []
    for count in (17, 1, 1, 3):  # a prompt, then what follows it
        pair = [[random.integers(0, WORDS, (2, count)), *cache] for cache in caches]
        caches = [outputs[1:] for outputs in paddle.call(reference_outputs, program, pair)]
        runs += pair
    assert caches[0][0].shape[2] == 23
    Subject(program, [], paddle, runs, Standard(), tmp_path).check()


def check(kind, paddle, runs, folder, standard=None):
    program = paddle.call(architectures.save_own, kind, folder)
    subject = Subject(program, [], paddle, runs, standard or Standard(), folder)
    subject.check()
    return subject
