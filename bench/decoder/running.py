"""What runs inside a decoder's process: timing it, and scoring a text."""

import gc
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from harness.compare import Array

PROMPT, STEPS = 512, 16


class Decoder(Protocol):
    def clear(self) -> None: ...

    def feed(self, tokens: Array, wanted: int) -> Array:
        """The logits after each of the last `wanted` tokens. They last until the next call."""

    def remember(self) -> None: ...

    def rewind(self) -> None:
        """Gives the cache what it held at `remember`."""


class Engine(Protocol):
    @property
    def file(self) -> Path: ...

    def load(self, threads: int) -> Decoder: ...


@dataclass(frozen=True)
class Scores:
    """For each token of a text, in nats."""

    excess_losses: Array  # how much less likely it is than in Paddle
    divergences: Array  # Kullback and Leibler's, of the prediction from Paddle's


_decoder: Decoder
_tokens: Array


def load(engine: Engine, tokens: Array, threads: int) -> None:
    global _decoder, _tokens
    _decoder, _tokens = engine.load(threads), tokens
    _decoder.feed(tokens[:PROMPT], 1)
    _decoder.remember()
    gc.disable()


def time_prompt() -> float:
    _decoder.clear()
    return _time(_tokens[:PROMPT])


def time_step() -> float:
    """The median of those that follow the prompt."""
    _decoder.rewind()
    return statistics.median(_time(_tokens[at : at + 1]) for at in range(PROMPT, PROMPT + STEPS))


def _time(tokens: Array) -> float:
    start = time.perf_counter()
    _decoder.feed(tokens, 1)
    return time.perf_counter() - start


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(-1, keepdims=True)
    totals = np.exp(shifted).sum(-1, np.float64, keepdims=True)
    return np.asarray(shifted - np.log(totals).astype(np.float32))


def score(engine: Engine, passages: Array, expected: list[Path], threads: int, _: Path) -> Scores:
    """Reads the start of each passage as a prompt, and the rest in steps."""
    decoder = engine.load(threads)
    excess_losses, divergences = [], []
    for tokens, file in zip(passages, expected, strict=True):
        decoder.clear()
        parts = np.split(tokens[:-1], range(PROMPT, PROMPT + STEPS))
        predicted = np.concatenate([log_softmax(decoder.feed(part, len(part))) for part in parts])
        reference = np.load(file)
        excess = reference - predicted
        excess_losses.append(excess[np.arange(len(excess)), tokens[1:]])
        divergences.append((np.exp(reference) * excess).sum(-1, np.float64))
    return Scores(np.concatenate(excess_losses), np.concatenate(divergences))
