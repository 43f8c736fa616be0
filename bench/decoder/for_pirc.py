"""Quantises and compiles what samples/generate exports, and runs it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from decoder.running import Decoder
from harness import c_api, tool
from harness.compare import Array
from harness.compilation import Compilation, compile_model


def quantize(_pirc: Path, exported: Path, weights: str, folder: Path) -> Path:
    """The command is an argument so that a cache of the result depends on it, as below."""
    tool.pirc("quantize", exported, "--weights-only", weights, "-o", folder / "model.pir")
    return folder


def compile_decoder(_pirc: Path, model: Path, states: Path, folder: Path) -> Compilation:
    program = next(model.glob("*.pir"), model)
    flags = [f"--state={pair}" for pair in states.read_text().split()]
    return compile_model(program, ["--cpu", "native", *flags], folder)


@dataclass(frozen=True)
class Pirc:
    file: Path

    def load(self, threads: int) -> Decoder:
        return _Loaded(self.file, threads)


class _Loaded:
    def __init__(self, library: Path, threads: int) -> None:
        self._context = c_api.Context(library, threads)
        self._remembered: list[Array] = []

    def clear(self) -> None:
        self._context.call("reset_state")

    def feed(self, tokens: Array, wanted: int) -> Array:
        inputs = [tokens[None], np.arange(len(tokens) - wanted, len(tokens))]
        (logits,) = self._context.borrow_outputs(c_api.describe(inputs))
        return logits.reshape(wanted, -1)

    def remember(self) -> None:
        slots = range(self._context.state_count())
        self._remembered = [self._context.get_state(slot) for slot in slots]

    def rewind(self) -> None:
        for slot, cache in enumerate(self._remembered):
            self._context.set_state(slot, cache)
