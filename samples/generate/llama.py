"""A Llama-style decoder in plain Paddle. One program reads a prompt and takes a step."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional

from checkpoint import CheckpointError, Config, Floats

Tensor = Any


class Weights:
    """Hands out a checkpoint's tensors as parameters, each once."""

    def __init__(self, tensors: dict[str, Floats]) -> None:
        self.left = dict(tensors)

    def take(self, name: str, *shape: int, transposed: bool = False) -> Tensor:
        if name not in self.left:
            raise CheckpointError(f"the weights lack {name}")
        value = self.left.pop(name)
        if value.shape != shape:
            raise CheckpointError(f"{name} has shape {value.shape}, but config.json means {shape}")
        value = np.ascontiguousarray(value.T if transposed else value)
        zeros = nn.initializer.Constant()
        parameter = paddle.create_parameter(value.shape, "float32", default_initializer=zeros)
        parameter.set_value(value)
        return parameter


class Linear(nn.Layer):
    def __init__(self, weights: Weights, name: str, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = weights.take(f"{name}.weight", outputs, inputs, transposed=True)
        has_bias = f"{name}.bias" in weights.left
        self.bias = weights.take(f"{name}.bias", outputs) if has_bias else None

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class RmsNorm(nn.Layer):
    def __init__(self, weights: Weights, name: str, config: Config) -> None:
        super().__init__()
        self.weight = weights.take(f"{name}.weight", config.width)
        self.epsilon = config.epsilon

    def forward(self, x: Tensor) -> Tensor:
        return x * paddle.rsqrt(x.square().mean(-1, keepdim=True) + self.epsilon) * self.weight


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = paddle.chunk(x, 2, axis=-1)
    return x * cos + paddle.concat([-second, first], axis=-1) * sin


class Attention(nn.Layer):
    def __init__(self, weights: Weights, name: str, config: Config) -> None:
        super().__init__()
        self.heads, self.key_heads = config.heads, config.key_heads
        self.head_width = config.head_width
        queries, keys = self.heads * self.head_width, self.key_heads * self.head_width
        self.query = Linear(weights, f"{name}.q_proj", config.width, queries)
        self.key = Linear(weights, f"{name}.k_proj", config.width, keys)
        self.value = Linear(weights, f"{name}.v_proj", config.width, keys)
        self.output = Linear(weights, f"{name}.o_proj", queries, config.width)

    def split_heads(self, x: Tensor, heads: int) -> Tensor:
        return x.reshape([0, 0, heads, self.head_width]).transpose([0, 2, 1, 3])

    def for_each_query_head(self, cache: Tensor) -> Tensor:
        copies = (
            cache.astype("float32").unsqueeze(2).tile([1, 1, self.heads // self.key_heads, 1, 1])
        )
        return copies.flatten(1, 2)

    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        query = rotated(self.split_heads(self.query(x), self.heads), cos, sin)
        key = rotated(self.split_heads(self.key(x), self.key_heads), cos, sin)
        value = self.split_heads(self.value(x), self.key_heads)
        keys = paddle.concat([keys, key.astype(keys.dtype)], axis=2)
        values = paddle.concat([values, value.astype(values.dtype)], axis=2)

        scores = paddle.matmul(query, self.for_each_query_head(keys), transpose_y=True)
        attended = functional.softmax(scores * self.head_width**-0.5 + mask)
        mixed = paddle.matmul(attended, self.for_each_query_head(values))
        return self.output(mixed.transpose([0, 2, 1, 3]).flatten(2)), keys, values


class FeedForward(nn.Layer):
    def __init__(self, weights: Weights, name: str, config: Config) -> None:
        super().__init__()
        self.gate = Linear(weights, f"{name}.gate_proj", config.width, config.feed_forward_width)
        self.up = Linear(weights, f"{name}.up_proj", config.width, config.feed_forward_width)
        self.down = Linear(weights, f"{name}.down_proj", config.feed_forward_width, config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(x)) * self.up(x))


class Block(nn.Layer):
    def __init__(self, weights: Weights, name: str, config: Config) -> None:
        super().__init__()
        self.attention_norm = RmsNorm(weights, f"{name}.input_layernorm", config)
        self.attention = Attention(weights, f"{name}.self_attn", config)
        self.feed_forward_norm = RmsNorm(weights, f"{name}.post_attention_layernorm", config)
        self.feed_forward = FeedForward(weights, f"{name}.mlp", config)


class Decoder(nn.Layer):
    def __init__(self, config: Config, tensors: dict[str, Floats]) -> None:
        super().__init__()
        self.config = config
        weights = Weights(tensors)
        shape = config.vocabulary, config.width
        self.embedding = weights.take("model.embed_tokens.weight", *shape)
        self.blocks = nn.LayerList(
            Block(weights, f"model.layers.{index}", config) for index in range(config.layers)
        )
        self.norm = RmsNorm(weights, "model.norm", config)
        self.head = None if config.is_tied else Linear(weights, "lm_head", *reversed(shape))
        self.register_buffer("frequencies", paddle.to_tensor(config.frequencies * 2, "float32"))

        # Some checkpoints also store what follows from the rest.
        derived = ("lm_head.weight", "rotary_emb.inv_freq")
        if unused := sorted(name for name in weights.left if not name.endswith(derived)):
            raise CheckpointError(f"this network has no place for the weight {unused[0]}")

    def forward(self, tokens: Tensor, wanted: Tensor, caches: Sequence[Tensor]) -> list[Tensor]:
        """The logits after those of the new tokens whose indices are wanted, and the caches."""
        cached, new = paddle.shape(caches[0])[2], paddle.shape(tokens)[1]
        positions = (paddle.arange(new) + cached).unsqueeze(1)
        angles = positions.astype("float32") * self.frequencies
        cos, sin = angles.cos(), angles.sin()
        mask = paddle.where(paddle.arange(cached + new) <= positions, 0.0, -np.inf).astype(
            "float32"
        )

        x = functional.embedding(tokens, self.embedding)
        grown = []
        for index, block in enumerate(self.blocks):
            mixed, keys, values = block.attention(
                block.attention_norm(x), cos, sin, mask, caches[2 * index], caches[2 * index + 1]
            )
            grown += [keys, values]
            x = x + mixed
            if index == self.config.layers - 1:  # from here on, no token looks at another
                x = paddle.index_select(x, wanted, axis=1)
            x = x + block.feed_forward(block.feed_forward_norm(x))
        x = self.norm(x)
        if self.head is None:
            return [paddle.matmul(x, self.embedding, transpose_y=True), *grown]
        return [self.head(x), *grown]


def save(decoder: Decoder, cache_type: str, stem: Path) -> dict[str, str]:
    """Returns the name of each cache as an input, by its name as an output."""
    spec, config = paddle.static.InputSpec, decoder.config
    names = [f"{kind}_{layer}" for layer in range(config.layers) for kind in ("keys", "values")]
    caches = [spec([1, config.key_heads, None, config.head_width], cache_type, n) for n in names]
    inputs = [spec([1, None], "int64", "tokens"), spec([None], "int64", "wanted"), caches]
    decoder.eval()
    paddle.jit.save(paddle.jit.to_static(decoder, inputs, full_graph=True), str(stem))
    return {f"fetch_name_{index}": name for index, name in enumerate(names, 1)}
