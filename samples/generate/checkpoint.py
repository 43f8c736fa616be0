"""Reads a checkpoint in Hugging Face's layout: config.json, and weights in safetensors."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]
Json = dict[str, Any]

MODEL_TYPES = ("llama", "mistral", "qwen2")


class CheckpointError(Exception):
    """A checkpoint is damaged, or needs what this sample does not implement."""


@dataclass(frozen=True)
class Config:
    vocabulary: int
    width: int
    feed_forward_width: int
    layers: int
    heads: int
    key_heads: int
    head_width: int
    epsilon: float
    frequencies: list[float]  # of the rotary embedding, in radians for each position
    context: int
    is_tied: bool


def locate(name: str) -> Path:
    """The folder of that name, or else a download from the hub."""
    if Path(name).is_dir():
        return Path(name)
    import huggingface_hub

    try:
        wanted = ["*.json", "*.jinja", "model*.safetensors"]
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
    except Exception as error:
        raise CheckpointError(f"{name} is no folder, and downloading it failed: {error}") from error


def read_json(path: Path, *, is_optional: bool = False) -> Json:
    if is_optional and not path.exists():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise CheckpointError(f"cannot read {path}: {error}") from error


def read_config(folder: Path) -> Config:
    fields = read_json(folder / "config.json")
    implemented: dict[str, tuple[object, ...]] = {
        "model_type": MODEL_TYPES,
        "hidden_act": ("silu", None),
        "rope_interleaved": (False, None),
        "partial_rotary_factor": (1, None),
        "quantization_config": (None,),
    }
    for name, values in implemented.items():
        if fields.get(name) not in values:
            choices = ", ".join(json.dumps(value) for value in values)
            found = json.dumps(fields.get(name))
            raise CheckpointError(f"config.json: {name} is {found}, and must be one of {choices}")

    def size(name: str, otherwise: int | None = None) -> int:
        value = otherwise if fields.get(name) is None else fields[name]
        if type(value) is not int or value < 1:
            found = json.dumps(value)
            raise CheckpointError(f"config.json: {name} is {found}, and must be a positive integer")
        return value

    heads = size("num_attention_heads")
    key_heads = size("num_key_value_heads", heads)
    head_width = size("head_dim", size("hidden_size") // heads)
    if heads % key_heads:
        raise CheckpointError(f"config.json: {heads} heads are no multiple of {key_heads} for keys")
    if head_width % 2:
        raise CheckpointError(f"config.json: a head of {head_width} channels has no two halves")
    context = size("max_position_embeddings")
    if fields.get("use_sliding_window", fields["model_type"] == "mistral"):
        # Within a sliding window, attention sees everything.
        context = min(context, size("sliding_window", context))
    try:
        return Config(
            vocabulary=size("vocab_size"),
            width=size("hidden_size"),
            feed_forward_width=size("intermediate_size"),
            layers=size("num_hidden_layers"),
            heads=heads,
            key_heads=key_heads,
            head_width=head_width,
            epsilon=fields.get("rms_norm_eps", 1e-6),
            frequencies=_frequencies(fields, head_width),
            context=context,
            is_tied=fields.get("tie_word_embeddings", False),
        )
    except KeyError as error:
        raise CheckpointError(f"config.json lacks {error}") from error


def _frequencies(fields: Json, head_width: int) -> list[float]:
    rope = fields.get("rope_parameters") or fields.get("rope_scaling") or {}
    theta: Any = rope.get("rope_theta", fields.get("rope_theta", 10000))
    frequencies = float(theta) ** (-np.arange(0, head_width, 2) / head_width)
    match rope.get("rope_type", rope.get("type", "default")):
        case "default":
            pass
        case "linear":
            frequencies /= rope["factor"]
        case "llama3":
            # Waves that were long beside the original context are stretched, and short ones stay.
            periods = frequencies * rope["original_max_position_embeddings"] / (2 * math.pi)
            kept = np.interp(periods, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            frequencies *= kept + (1 - kept) / rope["factor"]
        case other:
            raise CheckpointError(
                f'config.json: the rope type is "{other}", and must be default, linear or llama3'
            )
    return list(frequencies.tolist())


def read_weights(folder: Path) -> dict[str, Floats]:
    import safetensors

    index = read_json(folder / "model.safetensors.index.json", is_optional=True)
    weights: dict[str, Floats] = {}
    for shard in sorted(set(index.get("weight_map", {}).values())) or ["model.safetensors"]:
        try:
            tensors = safetensors.deserialize((folder / shard).read_bytes())
        except (OSError, safetensors.SafetensorError) as error:
            raise CheckpointError(f"cannot read {folder / shard}: {error}") from error
        weights |= {name: _widened(name, tensor) for name, tensor in tensors}
    return weights


def _widened(name: str, tensor: Json) -> Floats:
    values: Floats
    match tensor["dtype"]:
        case "F32":
            values = np.frombuffer(tensor["data"], np.float32)
        case "F16":
            values = np.frombuffer(tensor["data"], np.float16).astype(np.float32)
        case "BF16":
            bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32)
            values = (bits << 16).view(np.float32)
        case other:
            raise CheckpointError(f"{name} has type {other}, and must be F32, F16 or BF16")
    return values.reshape(tensor["shape"])
