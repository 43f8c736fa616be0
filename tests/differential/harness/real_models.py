"""The public models that tests and benchmarks use, each in its own folder of PIRC_MODELS."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RealModel:
    name: str
    file: str
    has_weights: bool = True
    # What pirc must be told about the input, where the file declares less than the model accepts.
    shape: str | None = None

    @property
    def format(self) -> str:
        return "json" if self.file.endswith(".json") else "legacy"

    @property
    def flags(self) -> list[str]:
        return ["--shape", self.shape] if self.shape else []

    def program(self, models: Path) -> Path:
        return models / self.name / self.file


REAL_MODELS = {
    model.name: model
    for model in (
        RealModel("ppocr-v2-cls", "inference.pdmodel", shape="x=[N,3,H,W]"),
        RealModel("ppocr-v3-det", "inference.pdmodel"),
        RealModel("pplcnet-x0_25-textline-ori", "inference.json"),
        RealModel("ppocr-v4-det", "inference.pdmodel", has_weights=False),
        RealModel("ppocr-v4-rec", "inference.pdmodel", has_weights=False),
        RealModel("ppocr-v5-mobile-det", "inference.json", has_weights=False),
        RealModel("ppocr-v5-mobile-rec", "inference.json", has_weights=False),
        RealModel("bisenet", "model.pdmodel", has_weights=False),
        RealModel("resnet50", "inference.pdmodel", has_weights=False),
    )
}
