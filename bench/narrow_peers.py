"""For one workload, the settings in which each peer is tried in bfloat16 and in int8."""

import functools
from collections.abc import Callable
from pathlib import Path

import cache
import machine
from engines import OnnxRuntime, OpenVino, PaddleInference, PeerEngine
from harness.environment import PADDLE_PYTHONS
from peers import PeerFiles, declared_shapes, fixed_shapes
from quantizers import for_onnx_runtime, for_openvino, for_paddle
from workloads import RECIPES, Built, Exported, Samples, Workload

# Each makes its files when it is called, and raises WorkerError if a peer's tool fails at that.
Files = dict[str, Callable[[], Path]]
Settings = dict[str, Callable[[], PeerEngine]]

TITLES = {"paddle": "Paddle", "openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}
NOTHING_SET = "openvino-default"


class UnsupportedError(Exception):
    """A peer has no way to run a workload in a precision."""


def _on_each(files: Files, engine: Callable[[Path], PeerEngine], how: str = "") -> Settings:
    def make(file: Callable[[], Path]) -> PeerEngine:
        return engine(file())

    return {name + how: functools.partial(make, file) for name, file in files.items()}


def _openvino_sources(files: PeerFiles) -> Files:
    """It cannot read the JSON format."""
    return {"from ONNX": files.onnx} | (
        {"from Paddle's file": files.restated} if files.is_legacy else {}
    )


def with_nothing_set(workload: Workload) -> Settings:
    files = PeerFiles(workload.program, declared_shapes(workload))
    return _on_each(_openvino_sources(files), lambda file: OpenVino(file, None))


class NarrowSettings:
    """The peers are told the input's sizes in advance."""

    def __init__(self, workload: Workload, samples: Samples) -> None:
        recipe = RECIPES[workload.name]
        assert not isinstance(recipe, Exported)
        self._recipe = recipe
        self._samples = samples.for_calibration
        self._files = PeerFiles(workload.program, fixed_shapes(workload))

    def of(self, peer: str, precision: str) -> Settings:
        return {
            ("paddle", "bf16"): self._paddle_bf16,
            ("paddle", "int8"): self._paddle_int8,
            ("openvino", "bf16"): self._openvino_bf16,
            ("openvino", "int8"): self._openvino_int8,
            ("onnxruntime", "bf16"): self._onnx_runtime_bf16,
            ("onnxruntime", "int8"): self._onnx_runtime_int8,
        }[peer, precision]()

    def _paddle_bf16(self) -> Settings:
        return self._paddle({"with oneDNN": lambda: self._files.program}, "bf16")

    def _paddle_int8(self) -> Settings:
        if not self._files.is_legacy and not isinstance(self._recipe, Built):
            raise UnsupportedError("its quantiser cannot read a program in the JSON format")

        def quantized() -> Path:
            recipe = self._recipe
            program = (
                recipe.saved("legacy") if isinstance(recipe, Built) else self._files.restated()
            )
            quantize, python = for_paddle.quantize_with_paddle, PADDLE_PYTHONS["legacy"]
            return cache.made(quantize, program, self._samples, python=python)

        return self._paddle({"with oneDNN": quantized}, "int8")

    def _paddle(self, files: Files, precision: str) -> Settings:
        settings = _on_each(files, lambda file: PaddleInference(file, True, True, precision))
        if self._files.is_legacy or precision == "int8":
            settings |= _on_each(
                files, lambda file: PaddleInference(file, True, False, precision), ", old IR"
            )
        return settings

    def _openvino_bf16(self) -> Settings:
        return self._openvino(_openvino_sources(self._files), "bf16")

    def _openvino_int8(self) -> Settings:
        def by_nncf(source: Callable[[], Path]) -> Path:
            arguments = source(), self._files.shapes, self._samples, self._recipe.is_transformer
            return cache.made(for_openvino.quantize_with_nncf, *arguments)

        files: Files = {
            f"NNCF {name}": functools.partial(by_nncf, source)
            for name, source in _openvino_sources(self._files).items()
        }
        files["ONNX Runtime's QDQ file"] = lambda: self._static("QDQ")
        settings = self._openvino(files, "f32")
        if machine.has_bfloat16():
            settings |= self._openvino(files, "bf16", ", the rest in bf16")
        return settings

    def _openvino(self, files: Files, hint: str, how: str = "") -> Settings:
        return _on_each(files, lambda file: OpenVino(file, self._files.shapes, hint), how)

    def _onnx_runtime_bf16(self) -> Settings:
        if not machine.IS_ARM:
            raise UnsupportedError("it has no bfloat16 arithmetic on x86-64")
        return {"from ONNX": lambda: OnnxRuntime(self._files.onnx(), arm_bfloat16=True)}

    def _onnx_runtime_int8(self) -> Settings:
        files: Files = {
            "QDQ": lambda: self._static("QDQ"),
            "QOperator": lambda: self._static("QOperator"),
            "QOperator, Conv and MatMul only": lambda: self._static(
                "QOperator", ["Conv", "MatMul"]
            ),
        }
        if self._recipe.is_transformer:
            files["dynamic"] = lambda: cache.made(
                for_onnx_runtime.quantize_dynamically,
                self._preprocessed(),
                machine.saturates_byte_products(),
            )
        return _on_each(files, OnnxRuntime)

    def _static(self, form: str, op_types: list[str] | None = None) -> Path:
        arguments = self._samples, form, op_types, machine.saturates_byte_products()
        return cache.made(for_onnx_runtime.quantize_statically, self._preprocessed(), *arguments)

    def _preprocessed(self) -> Path:
        return cache.made(for_onnx_runtime.preprocess, self._files.onnx())
