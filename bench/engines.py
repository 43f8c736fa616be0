"""How each engine loads a program and makes one call, from a plain buffer to a plain buffer.

Each loader runs in a process of its own, and imports only its own engine. No engine copies an
input or an output that its API lets it share.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import c_api
from harness.compare import Array

Call = Callable[[], Array]


def load_pirc(library: Path, array: Array, threads: int) -> Call:
    context = c_api.Context(library, threads)
    inputs = c_api.describe([array])
    results = context.empty_outputs(inputs)
    outputs = c_api.describe(results)

    def call() -> Array:
        context.run(inputs, outputs)
        return results[0]

    return call


def load_paddle(program: Path, array: Array, threads: int, *, onednn: bool, new_ir: bool) -> Call:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    import paddle
    from paddle import inference

    config = inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_gpu()
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    config.enable_new_ir(new_ir)
    config.enable_new_executor(new_ir)
    if new_ir:
        config.set_optimization_level(3)
    else:
        config.enable_memory_optim()
    if onednn:
        config.enable_mkldnn()
    else:
        config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    input_handle = predictor.get_input_handle(predictor.get_input_names()[0])
    output_handle = predictor.get_output_handle(predictor.get_output_names()[0])
    shared = paddle.to_tensor(array)

    def call() -> Array:
        input_handle.share_external_data(shared)
        predictor.run()
        return np.asarray(output_handle.copy_to_cpu())  # the way out of oneDNN's blocked layouts

    return call


def load_openvino(model_file: Path, array: Array, threads: int, *, shape: list[int]) -> Call:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or importing reports home
    import openvino

    core = openvino.Core()
    model = core.read_model(model_file)
    model.reshape(shape)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_HYPER_THREADING": True,  # the process is already held to `threads` CPUs
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(array, shared_memory=True))

    def call() -> Array:
        return np.asarray(request.infer(share_outputs=True)[0])

    return call


def load_onnx_runtime(model_file: Path, array: Array, threads: int, *, like: Array) -> Call:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model_file, options, ["CPUExecutionProvider"])
    result = np.empty_like(like)
    binding = session.io_binding()
    binding.bind_cpu_input(session.get_inputs()[0].name, array)
    shared = onnxruntime.OrtValue.ortvalue_from_numpy(result)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, shared)

    def call() -> Array:
        session.run_with_iobinding(binding)
        return result

    return call


def convert_to_onnx(program: Path, shape: list[int], model_file: Path) -> None:
    """`shape` replaces the input's declared one; -1 is a size that varies."""
    import onnx
    import paddle2onnx

    # ONNX Runtime and OpenVINO fold constants themselves; the default tool would install packages.
    weights = program.with_suffix(".pdiparams")
    paddle2onnx.export(str(program), str(weights), str(model_file), 17, optimize_tool=None)
    model = onnx.load(model_file)
    for axis, dimension in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
        if shape[axis] < 0:
            dimension.dim_param = f"size_{axis}"
        else:
            dimension.dim_value = shape[axis]
    del model.graph.value_info[:]
    onnx.save(model, model_file)
