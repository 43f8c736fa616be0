"""For one workload, the settings in which each engine is tried."""

from functools import cached_property, partial
from pathlib import Path

import engines
from contest import Loader
from harness import tool
from harness.worker import Worker
from workloads import Workload


class Lineup:
    """Sizes that vary for pirc vary for every engine, and sizes fixed for one are fixed for all."""

    def __init__(self, workload: Workload, folder: Path, fixed_sizes: bool) -> None:
        self._workload, self._folder = workload, folder
        self._legacy = workload.program.suffix == ".pdmodel"
        declared = tool.shapes(workload.program, workload.pirc_flags)["inputs"][0]
        self._shape = [int(size) if size.isdigit() else -1 for size in declared["shape"]]
        self._flags = workload.pirc_flags
        if fixed_sizes:
            self._shape = list(workload.input.shape)
            self._flags = ["--shape", f"{declared['name']}=[{','.join(map(str, self._shape))}]"]

    @cached_property
    def pirc(self) -> Loader:
        library = tool.compile_library(self._workload.program, self._folder, flags=self._flags)
        return partial(engines.load_pirc, library)

    def paddle(self) -> dict[str, Loader]:
        load = partial(engines.load_paddle, self._workload.program)
        settings: dict[str, Loader] = {
            "with oneDNN": partial(load, onednn=True, new_ir=True),
            "without oneDNN": partial(load, onednn=False, new_ir=True),
        }
        if self._legacy:
            settings["with oneDNN and the old IR"] = partial(load, onednn=True, new_ir=False)
        return settings

    def openvino(self) -> dict[str, Loader]:
        files = {"from ONNX": self._onnx_file}
        if self._legacy:  # it cannot read the JSON format
            files["from Paddle's file"] = self._workload.program
        return {
            setting: partial(engines.load_openvino, file, shape=self._shape)
            for setting, file in files.items()
        }

    def onnx_runtime(self) -> dict[str, Loader]:
        load = partial(engines.load_onnx_runtime, self._onnx_file, like=self._workload.expected)
        return {"with all optimisations": load}

    @cached_property
    def _onnx_file(self) -> Path:
        path = self._folder / "model.onnx"
        with Worker() as worker:
            worker.call(engines.convert_to_onnx, self._workload.program, self._shape, path)
        return path


# By its name on the command line: a peer's name in the table, and its settings.
PEERS = {
    "paddle": ("Paddle", Lineup.paddle),
    "openvino": ("OpenVINO", Lineup.openvino),
    "onnxruntime": ("ONNX Runtime", Lineup.onnx_runtime),
}
