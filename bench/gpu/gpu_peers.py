"""A network as PyTorch, `torch.compile` and ONNX Runtime run it."""

import functools
import importlib.util
import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import translation
from networks import NETWORKS, Network

Tensor = Any
# It gives its result, in float32.
Call = Callable[[], Tensor]

PROVIDERS = {"cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}


@functools.cache
def why_no_onnx_runtime(device: str) -> str | None:
    if importlib.util.find_spec("onnxruntime") is None:
        return "it is not installed"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    if PROVIDERS[device] not in onnxruntime.get_available_providers():
        return "the one that is installed has no CUDA"
    if importlib.util.find_spec("onnx") is None:
        return "PyTorch needs the package onnx to export the networks for it"
    return None


class Peers:
    """Like pirc, each takes and gives float32, whatever type it computes in."""

    def __init__(self, folder: Path, device: str, name: str, dtype_name: str) -> None:
        self._device, dtype = device, getattr(torch, dtype_name)
        if name in NETWORKS:
            inner = _built(NETWORKS[name], device, dtype)
        else:
            inner = translation.translate(folder / name, device, dtype)
        self.network: Callable[[Tensor], Tensor] = lambda x: inner(x.to(dtype)).float().contiguous()
        self.calls = functools.cache(self._make_calls)
        with np.load(folder / f"{name}.0.inputs.npz") as stored:
            (self._sample,) = stored.values()
        torch.compiler.reset()

    def _make_calls(self, shape: tuple[int, ...]) -> tuple[Tensor, dict[str, Call]]:
        """An input, and each peer's call on it. It repeats the sample, as a detector finds nothing
        in noise, and zeros would compare nothing.
        """
        indices = (np.arange(n) % had for n, had in zip(shape, self._sample.shape, strict=True))
        x = torch.from_numpy(self._sample[np.ix_(*indices)]).contiguous().to(self._device)
        calls = {"eager": lambda: self.network(x), "compiled": self._compiled(x)}
        if not why_no_onnx_runtime(self._device) and (call := self._onnx_runtime(x)):
            calls["onnx"] = call
        return x, calls

    def _compiled(self, x: Tensor) -> Call:
        """One CUDA graph holds all of it, also an LSTM, which `torch.compile` leaves to cuDNN."""
        backend = "eager" if self._device == "cpu" else "inductor"
        compiled = torch.compile(self.network, dynamic=False, backend=backend)
        if self._device == "cpu":
            return lambda: compiled(x)
        # Whatever compiles or tunes must have done so before the capture.
        with torch.cuda.stream(side := torch.cuda.Stream()):
            side.wait_stream(torch.cuda.default_stream())
            for _ in range(3):
                compiled(x)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = compiled(x)

        def replay() -> Tensor:
            graph.replay()
            return y

        return replay

    def _onnx_runtime(self, x: Tensor) -> Call | None:
        import onnxruntime

        module = torch.nn.Module()
        module.forward = self.network
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            names = {"input_names": ["x"], "output_names": ["y"]}
            torch.onnx.export(module, (x,), model := io.BytesIO(), dynamo=False, **names)
        provider = PROVIDERS[self._device]
        options = {"use_tf32": "0", "prefer_nhwc": "1"} if self._device == "cuda" else {}
        session = onnxruntime.InferenceSession(model.getvalue(), providers=[(provider, options)])
        # It falls back to the CPU if it cannot load NVIDIA's libraries.
        if provider not in session.get_providers():
            print(f"ONNX Runtime is not timed: it could not start its {provider}.")
            return None
        y = torch.empty_like(self.network(x))
        binding = session.io_binding()
        binding.bind_input("x", self._device, 0, np.float32, tuple(x.shape), x.data_ptr())
        binding.bind_output("y", self._device, 0, np.float32, tuple(y.shape), y.data_ptr())
        if self._device == "cuda":
            torch.cuda.synchronize()  # it has a stream of its own

        def call() -> Tensor:
            session.run_with_iobinding(binding)
            return y

        return call


def _built(network: Network, device: str, dtype: Any) -> Callable[[Tensor], Tensor]:
    weights: list[Tensor] = []

    def make_weight(*shape: int) -> Tensor:
        weights.append(torch.from_numpy(network.values(len(weights), shape)).to(device, dtype))
        return weights[-1]

    def run(x: Tensor) -> Tensor:
        remaining = iter(weights)
        return network.build(torch.nn.functional, x, lambda *_: next(remaining))

    example = torch.zeros(network.checked_shape, device=device, dtype=dtype)
    network.build(torch.nn.functional, example, make_weight)
    return run
