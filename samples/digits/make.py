"""Trains the sample network, and saves it in the format of the Paddle release that runs this."""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import nn

HERE = Path(__file__).parent
HELD_OUT_COUNT = 300
EPOCHS = 30
BATCH_SIZE = 32


def make_network() -> Any:
    """From images of 8x8 pixels, each 0 to 16, to a score for each of the ten digits."""
    return nn.Sequential(
        nn.Conv2D(1, 12, 3, padding=1),
        nn.BatchNorm2D(12),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.Conv2D(12, 24, 3, padding=1),
        nn.BatchNorm2D(24),
        nn.Hardswish(),
        nn.AvgPool2D(2),
        nn.Flatten(),
        nn.Linear(24 * 2 * 2, 10),
    )


def train(weights: Path) -> None:
    from sklearn.datasets import load_digits  # only here, so that exporting does not need it

    paddle.seed(0)
    random = np.random.default_rng(0)
    digits = load_digits()
    images, labels = digits.images[:, None].astype(np.float32), digits.target
    held_out, training = np.split(random.permutation(len(labels)), [HELD_OUT_COUNT])

    network = make_network()
    optimizer = paddle.optimizer.Adam(0.002, parameters=network.parameters())
    for _ in range(EPOCHS):
        for batch in np.array_split(random.permutation(training), len(training) // BATCH_SIZE):
            scores = network(paddle.to_tensor(images[batch]))
            nn.functional.cross_entropy(scores, paddle.to_tensor(labels[batch])).backward()
            optimizer.step()
            optimizer.clear_grad()

    network.eval()
    predicted = network(paddle.to_tensor(images[held_out])).numpy().argmax(axis=1)
    print(f"{np.sum(predicted == labels[held_out])} of {HELD_OUT_COUNT} held-out digits are right")
    np.savez(weights, **{name: value.numpy() for name, value in network.state_dict().items()})
    write_examples(images[[held_out[labels[held_out] == digit][0] for digit in range(10)]])


def write_examples(images: NDArray[np.float32]) -> None:
    lines = [
        "/* Written by make.py: examples[d] is the first held-out image of the digit d. */",
        "// clang-format off",
        "static float examples[10][8][8] = {",
    ]
    for image in images:
        rows = ["{" + ", ".join(f"{int(pixel):2}" for pixel in row) + "}" for row in image[0]]
        lines.append("  {" + ",\n   ".join(rows) + "},")
    (HERE / "examples.h").write_text("\n".join([*lines, "};\n"]))


def export(weights: Path) -> None:
    network = make_network()
    network.set_state_dict(dict(np.load(weights)))
    classifier = nn.Sequential(network, nn.Softmax())
    classifier.eval()
    legacy = paddle.__version__.startswith("2.")
    folder = HERE / ("legacy" if legacy else "json")
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        image = paddle.static.InputSpec([None, 1, 8, 8], "float32", "image")
        paddle.jit.save(classifier, f"{scratch}/inference", [image])
        for suffix in ("pdmodel" if legacy else "json", "pdiparams"):
            shutil.copy(f"{scratch}/inference.{suffix}", folder)
    if legacy:
        remove_call_stacks(folder / "inference.pdmodel")


def remove_call_stacks(path: Path) -> None:
    """Paddle 2 stores with each op the Python stack that made it, with this machine's paths."""
    paddle.enable_static()
    program = paddle.static.Program.parse_from_string(path.read_bytes())
    for op in program.global_block().ops:
        op.desc.remove_attr("op_callstack")
    path.write_bytes(program.desc.serialize_to_string())


if __name__ == "__main__":
    steps = {"train": train, "export": export}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("weights", type=Path, help="the .npz file that train writes for export")
    arguments = parser.parse_args()
    steps[arguments.step](arguments.weights)
