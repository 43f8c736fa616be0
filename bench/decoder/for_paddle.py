"""Exports the network with samples/generate, and finds what Paddle predicts for a text."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from decoder.running import PROMPT, STEPS, log_softmax
from harness.compare import Array

PASSAGES = 8


@dataclass(frozen=True)
class Reference:
    passages: Array  # of tokens, one in each row
    predictions: list[Path]  # for each, the log-probabilities after all its tokens but the last
    perplexity: float


def download(name: str) -> Path:
    import checkpoint

    return checkpoint.locate(name)


def export_network(_sample: list[Path], source: Path, cache_type: str, folder: Path) -> Path:
    """The sample's code is an argument so that a cache of the result depends on it."""
    import export

    export.export(source, cache_type, folder)
    return folder


def predict(source: Path, exported: Path, text: Path, folder: Path) -> Reference:
    import tokenizers

    import checkpoint
    from harness.saved_program import reference_outputs

    ids = (
        tokenizers.Tokenizer.from_file(str(source / "tokenizer.json")).encode(text.read_text()).ids
    )
    length = PROMPT + STEPS + 1
    passages = np.array(ids[: PASSAGES * length], np.int64).reshape(PASSAGES, length)
    config = checkpoint.read_config(source)
    caches = [np.zeros((1, config.key_heads, 0, config.head_width), np.float32)] * 2 * config.layers
    files, losses = [], []
    for index, tokens in enumerate(passages):
        positions = np.arange(length - 1)
        inputs = [tokens[None, :-1], positions, *caches]
        ((logits, *_),) = reference_outputs(exported / "inference.json", [inputs])
        predicted = log_softmax(logits[0])
        losses.append(-predicted[positions, tokens[1:]])
        files.append(folder / f"{index}.npy")
        np.save(files[-1], predicted)
    return Reference(passages, files, float(np.exp(np.mean(losses))))
