"""Small decoders with a cache: as one step that the caller repeats, and as a whole loop."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec

from harness.architectures import save
from harness.saved_program import SavedProgram, fresh_scope

WORDS, HEADS, DEPTH, LAYERS = 23, 2, 8, 2
WIDTH = HEADS * DEPTH
END = 5


def length_of(tensor, axis):
    return paddle.shape(tensor)[axis]


class Attention(nn.Layer):
    """Its caches are [batch, heads, length, depth]."""

    cache_shape, length_axis = (None, HEADS, None, DEPTH), 2

    def __init__(self):
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))

    def extend(self, past, new):
        """Gives the next cache, and all the keys or values as [batch, heads, length, depth]."""
        present = paddle.concat([past, new.transpose([0, 2, 1, 3])], 2)
        return present, present

    def weigh(self, scores):
        return F.softmax(scores)

    def forward(self, x, past_keys, past_values, mask):
        split = [0, 0, HEADS, DEPTH]
        next_keys, keys = self.extend(past_keys, self.key(x).reshape(split))
        next_values, values = self.extend(past_values, self.value(x).reshape(split))
        query = self.query(x).reshape(split).transpose([0, 2, 1, 3])
        scores = paddle.matmul(query, keys, transpose_y=True) * DEPTH**-0.5
        weights = self.weigh(scores if mask is None else scores + mask)
        mixed = paddle.matmul(weights, values).transpose([0, 2, 1, 3]).reshape([0, 0, WIDTH])
        return x + mixed, next_keys, next_values


class HeadsInside(Attention):
    cache_shape, length_axis = (None, None, HEADS, DEPTH), 1

    def extend(self, past, new):
        present = paddle.concat([past, new], 1)
        return present, present.transpose([0, 2, 1, 3])


class TransposedAround(HeadsInside):
    def extend(self, past, new):
        whole = paddle.concat([past.transpose([0, 2, 1, 3]), new.transpose([0, 2, 1, 3])], 2)
        return whole.transpose([0, 2, 1, 3]), whole


class LengthLast(Attention):
    cache_shape, length_axis = (None, HEADS, DEPTH, None), 3

    def extend(self, past, new):
        present = paddle.concat([past, new.transpose([0, 2, 3, 1])], 3)
        return present, present.transpose([0, 1, 3, 2])


class NoSoftmax(Attention):
    """Its products stay matmuls."""

    def weigh(self, scores):
        return F.sigmoid(scores)


class Window(Attention):
    def extend(self, past, new):
        _, whole = super().extend(past, new)
        return whole[:, :, -6:], whole


class Stack(nn.Layer):
    def __init__(self, attention):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(128, WIDTH)
        self.layers = nn.LayerList(attention() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, WORDS)
        self.length_axis = attention.length_axis

    def forward(self, tokens, caches, masked=True):
        before = length_of(caches[0], self.length_axis).astype("int64")
        count = length_of(tokens, 1).astype("int64")
        places = paddle.arange(count) + before
        mask = None
        if masked:
            hidden = paddle.arange(before + count).unsqueeze(0) > places.unsqueeze(1)
            mask = hidden.astype("float32") * -1e4
        x = (self.words(tokens) + self.places(places)) * 4
        presents = []
        for index, layer in enumerate(self.layers):
            x, keys, values = layer(x, caches[2 * index], caches[2 * index + 1], mask)
            presents += [keys, values]
        return self.head(x[:, -1]), presents


class Step(nn.Layer):
    """`order` picks the beams that go on, before or after the step if `reorders` says so."""

    def __init__(self, attention, reorders):
        super().__init__()
        self.stack, self.reorders = Stack(attention), reorders

    def forward(self, tokens, order, k0, v0, k1, v1):
        caches = [k0, v0, k1, v1]
        if self.reorders == "before":
            caches = [paddle.index_select(cache, order) for cache in caches]
        logits, caches = self.stack(tokens, caches)
        if self.reorders == "after":
            caches = [paddle.gather(cache, order) for cache in caches]
        return [paddle.gather(logits, order), *caches]


def save_step(attention, reorders, folder):
    inputs = [InputSpec([None, None], "int64", "tokens"), InputSpec([None], "int64", "order")]
    shape = list(attention.cache_shape)
    inputs += [InputSpec(shape, "float32", f"past{i}") for i in range(2 * LAYERS)]
    return save(lambda: Step(attention, reorders), inputs, folder)


def feed_back(path, attention, runs):
    """Paddle's logits in each run, and its last caches, when they start empty."""
    batch = len(runs[0][0])
    shape = [batch, *(size or 0 for size in attention.cache_shape[1:])]
    caches = [np.zeros(shape, "float32")] * (2 * LAYERS)
    all_logits = []
    with fresh_scope():
        program = SavedProgram(path)
        program.load_weights(path)
        for inputs in runs:
            logits, *caches = program.run([*inputs, *caches])
            all_logits.append(logits)
    return all_logits, caches


class Greedy(nn.Layer):
    inputs = [InputSpec([None, None], "int64", "prompt"), InputSpec([1], "int64", "count")]

    def __init__(self):
        super().__init__()
        self.stack = Stack(Attention)

    def start(self, prompt):
        empty = paddle.zeros([length_of(prompt, 0), HEADS, 0, DEPTH])
        return self.stack(prompt, [empty] * (2 * LAYERS))

    def forward(self, prompt, count):
        logits, (k0, v0, k1, v1) = self.start(prompt)
        text = prompt
        for _ in range(count):
            best = paddle.argmax(logits, -1, keepdim=True)
            text = paddle.concat([text, best], 1)
            logits, caches = self.stack(best, [k0, v0, k1, v1], masked=False)
            k0, v0, k1, v1 = caches[0], caches[1], caches[2], caches[3]
        return text, logits, v1


class UntilTheEnd(Greedy):
    """What follows the `break` is a branch of the loop."""

    def forward(self, prompt, count):
        logits, (k0, v0, k1, v1) = self.start(prompt)
        text = prompt
        for _ in range(count):
            best = paddle.argmax(logits, -1, keepdim=True)
            if paddle.all(best == END):
                break
            text = paddle.concat([text, best], 1)
            logits, caches = self.stack(text[:, -1:], [k0, v0, k1, v1], masked=False)
            k0, v0, k1, v1 = caches[0], caches[1], caches[2], caches[3]
        return text, logits, v1


class Beams(Greedy):
    """The rows of the prompt are the beams of one search."""

    def forward(self, prompt, count):
        logits, (k0, v0, k1, v1) = self.start(prompt)
        text, beams = prompt, length_of(prompt, 0)
        scores = paddle.zeros([beams, 1])
        for _ in range(count):
            best, picks = paddle.topk((scores + F.log_softmax(logits)).flatten(), beams)
            origins, words = picks // WORDS, (picks % WORDS).unsqueeze(1)
            scores = best.unsqueeze(1)
            text = paddle.concat([paddle.index_select(text, origins), words], 1)
            caches = [paddle.index_select(cache, origins) for cache in (k0, v0, k1, v1)]
            logits, caches = self.stack(words, caches, masked=False)
            k0, v0, k1, v1 = caches[0], caches[1], caches[2], caches[3]
        return text, scores, v1
