"""ERNIE 3.0 medium with a head that classifies sentences, as PaddleNLP exports it."""

import numpy as np
import paddle
from paddle import nn
from paddle.static import InputSpec

WORDS, POSITIONS, CLASSES = 40_000, 2048, 15


class Ernie3(nn.Layer):
    """Token 0 is padding, which no other token attends to."""

    inputs = [InputSpec([None, None], "int64", name) for name in ("input_ids", "token_type_ids")]

    @staticmethod
    def feed(random, shape):
        """Pairs of sentences, which fill from three quarters of each row to nearly all of it."""
        batch, length = shape
        lengths, places = random.integers(3 * length // 4, length, (batch, 1)), np.arange(length)
        is_word = places < lengths
        segments = (is_word & (places >= lengths // 2)).astype(np.int64)
        return [random.integers(1, WORDS, shape) * is_word, segments]

    def __init__(self, width=768, depth=6):
        super().__init__()
        self.words = nn.Embedding(WORDS, width, padding_idx=0)
        self.positions = nn.Embedding(POSITIONS, width)
        self.segments, self.tasks = nn.Embedding(4, width), nn.Embedding(16, width)
        self.norm, self.dropout = nn.LayerNorm(width, 1e-12), nn.Dropout(0.1)
        layer = nn.TransformerEncoderLayer(
            width, width // 64, 4 * width, activation="gelu", act_dropout=0
        )
        self.encoder = nn.TransformerEncoder(layer, depth)
        self.pooler, self.head = nn.Linear(width, width), nn.Linear(width, CLASSES)

    def forward(self, input_ids, token_type_ids):
        mask = paddle.unsqueeze((input_ids == 0).astype("float32") * -1e4, [1, 2])
        words = self.words(input_ids)
        shape = paddle.shape(words)[:-1]
        ones = paddle.ones(shape, "int64")
        x = words + self.positions(paddle.cumsum(ones, 1) - ones) + self.segments(token_type_ids)
        x = x + self.tasks(paddle.ones(shape, "int64") * 0)
        sequence = self.encoder(self.dropout(self.norm(x)), mask)
        return self.head(self.dropout(paddle.tanh(self.pooler(sequence[:, 0]))))
