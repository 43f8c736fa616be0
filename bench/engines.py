"""How each engine loads a program and makes one call, from a plain buffer to plain buffers.

Each runs in a process of its own, and imports only its own package. No engine copies an input or
an output that its API lets it share.
"""

import collections
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from harness import c_api
from harness.compare import Array

Call = Callable[[], list[Array]]
# Does what can be done once for the buffers of the inputs, which the caller keeps alive.
Bind = Callable[..., Call]
# By input, in the program's order. -1 is a size that varies.
Shapes = dict[str, list[int]]


class Engine(Protocol):
    package: ClassVar[str]  # imported beforehand, so that the time to load leaves it out

    def load(self, threads: int) -> Bind: ...


class PeerEngine(Engine, Protocol):
    def arithmetic(self) -> str:
        """What it reports that it computes in, if anything: that may not be what was asked."""


@dataclass(frozen=True)
class Pirc:
    package: ClassVar[str] = "ctypes"
    library: Path

    def load(self, threads: int) -> Bind:
        context = c_api.Context(self.library, threads)
        return lambda *arrays: functools.partial(context.borrow_outputs, c_api.describe(arrays))


@dataclass(frozen=True)
class PaddleInference:
    package: ClassVar[str] = "paddle.inference"
    program: Path
    onednn: bool
    new_ir: bool
    precision: str = "fp32"

    def _config(self, threads: int) -> Any:
        from paddle import inference

        config = inference.Config(str(self.program), str(self.program.with_suffix(".pdiparams")))
        config.disable_gpu()
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(threads)
        config.enable_new_ir(self.new_ir)
        config.enable_new_executor(self.new_ir)
        if self.new_ir:
            config.set_optimization_level(3)
        else:
            config.enable_memory_optim()
        if self.onednn:
            config.enable_mkldnn()
        else:
            config.disable_mkldnn()
        if self.precision == "bf16":
            config.enable_mkldnn_bfloat16()
        elif self.precision == "int8":
            config.enable_mkldnn_int8()
        return config

    def arithmetic(self) -> str:
        from paddle.base import core

        if self.precision != "bf16":
            return ""
        return "bf16" if core.supports_bfloat16() else "f32"

    def load(self, threads: int) -> Bind:
        import paddle

        predictor = paddle.inference.create_predictor(self._config(threads))
        sources = [predictor.get_input_handle(name) for name in predictor.get_input_names()]
        results = [predictor.get_output_handle(name) for name in predictor.get_output_names()]

        def bind(*arrays: Array) -> Call:
            shared = list(zip(sources, map(paddle.to_tensor, arrays), strict=True))

            def call() -> list[Array]:
                for source, tensor in shared:
                    source.share_external_data(tensor)
                predictor.run()
                return [each.copy_to_cpu() for each in results]  # the way out of blocked layouts

            return call

        return bind


@dataclass(frozen=True)
class OpenVino:
    package: ClassVar[str] = "openvino"
    model_file: Path
    shapes: Shapes | None  # with None, nothing at all is set
    precision: str = "f32"

    def _compiled(self, threads: int) -> Any:
        import openvino

        core = openvino.Core()
        if self.shapes is None:
            return core.compile_model(self.model_file, "CPU")
        model = core.read_model(self.model_file)
        model.reshape(self.shapes)
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": self.precision,
            "ENABLE_HYPER_THREADING": True,  # the process is already held to `threads` CPUs
        }
        return core.compile_model(model, "CPU", settings)

    def arithmetic(self) -> str:
        layers = (op.get_rt_info() for op in self._compiled(1).get_runtime_model().get_ops())
        products = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")
        counts = collections.Counter(
            layer["runtimePrecision"].astype(str)
            for layer in layers
            if layer["layerType"].astype(str) in products
        )
        return ", ".join(f"{count} in {dtype}" for dtype, count in counts.most_common())

    def load(self, threads: int) -> Bind:
        import openvino

        request = self._compiled(threads).create_infer_request()

        def call() -> list[Array]:
            return [np.asarray(each) for each in request.infer(share_outputs=True).to_tuple()]

        def bind(*arrays: Array) -> Call:
            for port, array in zip(self.shapes or request.model_inputs, arrays, strict=True):
                request.set_tensor(port, openvino.Tensor(array, shared_memory=True))
            return call

        return bind


@dataclass(frozen=True)
class OnnxRuntime:
    package: ClassVar[str] = "onnxruntime"
    model_file: Path
    arm_bfloat16: bool = False

    def arithmetic(self) -> str:
        return ""

    def load(self, threads: int) -> Bind:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        if self.arm_bfloat16:
            options.add_session_config_entry("mlas.enable_gemm_fastmath_arm64_bfloat16", "1")
        session = onnxruntime.InferenceSession(self.model_file, options, ["CPUExecutionProvider"])
        names = [each.name for each in session.get_inputs()]

        def bind(*arrays: Array) -> Call:
            return functools.partial(session.run, None, dict(zip(names, arrays, strict=True)))

        return bind
