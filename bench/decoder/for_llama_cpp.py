"""Converts a checkpoint to GGUF, quantises that and runs it. All need llama.cpp's own Python."""

import ctypes
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from decoder.running import Decoder
from harness.compare import Array

CONTEXT = 1024
# An argument of what is cached, so that another release of llama.cpp makes it again.
PINS = Path(__file__).with_name("requirements.txt")


def write_gguf(source: Path, folder: Path) -> Path:
    """In float32, and without the tokenizer."""
    import gguf

    import checkpoint

    config, path = checkpoint.read_config(source), folder / "model.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocabulary)
    writer.add_context_length(config.context)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.feed_forward_width)
    writer.add_block_count(config.layers)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.key_heads)
    writer.add_layer_norm_rms_eps(config.epsilon)
    writer.add_rope_freq_base(checkpoint.read_json(source / "config.json")["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers)
    for name, weight in checkpoint.read_weights(source).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring channels, and the checkpoint the halves of a head.
            halves = weight.reshape(-1, 2, config.head_width // 2, config.width)
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def quantize(_pins: Path, in_float32: Path, kind: str, folder: Path) -> Path:
    import llama_cpp

    path = folder / "model.gguf"
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(in_float32), bytes(path), ctypes.byref(options)) != 0:
        raise RuntimeError(f"llama.cpp cannot quantise to {kind}")
    return path


@dataclass(frozen=True)
class LlamaCpp:
    file: Path
    flash_attention: bool
    pins: Path = PINS

    def load(self, threads: int) -> Decoder:
        return _Loaded(self, threads)


class _Loaded:
    """Calls the C API, so that the time of the Python class above it does not count."""

    def __init__(self, engine: LlamaCpp, threads: int) -> None:
        import llama_cpp as api

        api.llama_backend_init()
        model = api.llama_model_load_from_file(bytes(engine.file), api.llama_model_default_params())
        options = api.llama_context_default_params()
        options.n_ctx = CONTEXT
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(engine.flash_attention)
        self._api = api
        self._context = model and api.llama_init_from_model(model, options)
        if not self._context:
            raise RuntimeError(f"llama.cpp cannot load {engine.file}")
        self._vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        self._cache = api.llama_get_memory(self._context)
        self._remembered = 0

    def clear(self) -> None:
        self._api.llama_memory_clear(self._cache, False)

    def feed(self, tokens: Array, wanted: int) -> Array:
        ids = (ctypes.c_int32 * len(tokens))(*tokens)
        batch = self._api.llama_batch_get_one(ids, len(ids))
        marks = (ctypes.c_int8 * len(tokens))()
        marks[-wanted:] = [1] * wanted
        batch.logits = marks
        if status := self._api.llama_decode(self._context, batch):
            raise RuntimeError(f"llama_decode gives {status}")
        logits = self._api.llama_get_logits(self._context)
        return np.ctypeslib.as_array(logits, (wanted, self._vocabulary))

    def remember(self) -> None:
        self._remembered = self._api.llama_memory_seq_pos_max(self._cache, 0) + 1

    def rewind(self) -> None:
        self._api.llama_memory_seq_rm(self._cache, 0, self._remembered, -1)
