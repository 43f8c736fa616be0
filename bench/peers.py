"""For one workload, the settings in which each peer is tried in float32."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cache
from conversion import convert_to_onnx, restate_legacy
from engines import Engine, OnnxRuntime, OpenVino, PaddleInference, Shapes
from harness import tool
from harness.worker import WorkerError
from workloads import Workload


@dataclass(frozen=True)
class PeerFiles:
    """A program as the peers read it, with those shapes for its inputs."""

    program: Path
    shapes: Shapes

    @property
    def is_legacy(self) -> bool:
        return self.program.suffix == ".pdmodel"

    def restated(self) -> Path:
        if not self.is_legacy:
            return self.program
        return cache.made(restate_legacy, self.program, self.shapes)

    def onnx(self) -> Path:
        """Raises WorkerError for a program that Paddle2ONNX cannot convert."""
        return cache.made(convert_to_onnx, self.restated(), self.shapes)


def declared_shapes(workload: Workload) -> Shapes:
    return {
        each["name"]: [int(size) if size.isdigit() else -1 for size in each["shape"]]
        for each in tool.shapes(workload.program, workload.shape_flags)["inputs"]
    }


def fixed_shapes(workload: Workload) -> Shapes:
    pairs = zip(declared_shapes(workload), workload.inputs, strict=True)
    return {name: list(array.shape) for name, array in pairs}


class PeerSettings:
    """Sizes that vary for pirc vary for its peers too."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._files = PeerFiles(workload.program, declared_shapes(workload))

    def paddle(self) -> dict[str, Engine]:
        program = self._workload.program
        settings: dict[str, Engine] = {
            "with oneDNN": PaddleInference(program, onednn=True, new_ir=True),
            "without oneDNN": PaddleInference(program, onednn=False, new_ir=True),
        }
        if self._files.is_legacy:
            settings["with oneDNN, old IR"] = PaddleInference(program, onednn=True, new_ir=False)
        return settings

    def openvino(self) -> dict[str, Engine]:
        return self._openvino_for(self._files.shapes)

    def openvino_fixed(self) -> dict[str, Engine]:
        return {} if self._workload.stream else self._openvino_for(fixed_shapes(self._workload))

    def onnx_runtime(self) -> dict[str, Engine]:
        return {"from ONNX": OnnxRuntime(self._onnx_file)} if self._onnx_file else {}

    def _openvino_for(self, shapes: Shapes) -> dict[str, Engine]:
        files = {"from ONNX": self._onnx_file} if self._onnx_file else {}
        if self._files.is_legacy:  # it cannot read the JSON format
            files["from Paddle's file"] = self._files.restated()
        return {setting: OpenVino(file, shapes) for setting, file in files.items()}

    @cached_property
    def _onnx_file(self) -> Path | None:
        try:
            return self._files.onnx()
        except WorkerError as error:
            print(f"  Paddle2ONNX fails: {error}", file=sys.stderr)
            return None


@dataclass(frozen=True)
class Peer:
    title: str
    settings: Callable[[PeerSettings], dict[str, Engine]]
    # Whether it does the same job as pirc, and so can be "the fastest peer".
    is_comparable: bool = True

    def engines(self, peer_settings: PeerSettings) -> dict[str, Engine]:
        return {
            f"{self.title} {how}": engine for how, engine in self.settings(peer_settings).items()
        }


PEERS = {
    "paddle": Peer("Paddle", PeerSettings.paddle),
    "openvino": Peer("OpenVINO", PeerSettings.openvino),
    "onnxruntime": Peer("ONNX Runtime", PeerSettings.onnx_runtime),
    "openvino-fixed": Peer(
        "OpenVINO, fixed shape", PeerSettings.openvino_fixed, is_comparable=False
    ),
}
