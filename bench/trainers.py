"""How each engine takes a step of samples/training, from NumPy's images to NumPy's loss.

Binding starts from the same weights and takes a few steps, so the next loss shows whether the
engines agree on the gradients too.
"""

import os
import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import network
import numpy as np

import pirc
from engines import Bind, Call
from harness.compare import Array

RATE = 0.01
FIRST_STEPS = 3
# In the order of Paddle's state_dict.
LAYER_PARTS = ("filter", "bias", "scale", "shift", "mean", "variance")
NAMES = [f"{layer}.{part}" for layer in network.CHANNELS for part in LAYER_PARTS]
NAMES += ["dense.weight", "dense.bias"]


def _start() -> network.State:
    return network.initial_state(np.random.default_rng(0))


def _labels(images: Array) -> Array:
    return np.arange(len(images), dtype=np.int64) % 10


def _after_first_steps(call: Call) -> Call:
    for _ in range(FIRST_STEPS):
        call()
    return call


@dataclass(frozen=True)
class PircTrainer:
    package: ClassVar[str] = "pirc"

    def load(self, threads: int) -> Bind:
        step = pirc.compile(network.training_step(_start(), data_parallel=False), threads=threads)

        def bind(images: Array) -> Call:
            labels, rate, state = _labels(images), np.array(RATE, np.float32), [*_start().values()]

            def call() -> list[Array]:
                loss, *state[:] = step(images, labels, rate, *state)
                return [loss]

            return _after_first_steps(call)

        return bind


@dataclass(frozen=True)
class PaddleTrainer:
    package: ClassVar[str] = "numpy"  # Paddle reads its thread count as it is imported
    static: bool
    onednn: bool

    def load(self, threads: int) -> Bind:
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
        import paddle

        paddle.base.core.set_num_threads(threads)
        paddle.set_flags({"FLAGS_use_mkldnn": self.onednn})
        return self._bind_static if self.static else self._bind_dynamic

    def _make(self) -> tuple[Any, Any]:
        import paddle

        layers = runpy.run_path(str(Path(__file__).parents[1] / "samples/digits/make.py"))
        model = layers["make_network"]()
        optimizer = paddle.optimizer.Momentum(RATE, network.MOMENTUM, model.parameters())
        return model, optimizer

    def _bind_dynamic(self, images: Array) -> Call:
        import paddle

        model, optimizer = self._make()
        for weight, name in zip(model.parameters(), NAMES, strict=True):
            weight.set_value(_start()[name])
        labels = _labels(images)

        def call() -> list[Array]:
            scores = model(paddle.to_tensor(images))
            loss = paddle.nn.functional.cross_entropy(scores, paddle.to_tensor(labels))
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            return [loss.numpy()]

        return _after_first_steps(call)

    def _bind_static(self, images: Array) -> Call:
        import paddle
        from paddle import static

        paddle.enable_static()
        program, startup, scope = static.Program(), static.Program(), static.Scope()
        with static.program_guard(program, startup):
            model, optimizer = self._make()
            scores = model(static.data("images", images.shape))
            loss = paddle.nn.functional.cross_entropy(
                scores, static.data("labels", [len(images)], "int64")
            )
            optimizer.minimize(loss)
        executor = static.Executor(paddle.CPUPlace())
        executor.run(startup, scope=scope)
        for weight, name in zip(model.parameters(), NAMES, strict=True):
            scope.var(weight.name).get_tensor().set(_start()[name], paddle.CPUPlace())
        feed = {"images": images, "labels": _labels(images)}
        return _after_first_steps(lambda: executor.run(program, feed, [loss], scope=scope))
