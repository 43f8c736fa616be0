"""SegFormer-B0, as PaddleSeg exports it: for images of any size, and with an argmax."""

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec

from harness.networks.export import giving, pattern

HEAD_WIDTH, CLASSES = 32, 19


def as_tokens(image):
    return image.flatten(2).transpose([0, 2, 1])


def as_image(tokens, sizes):
    return tokens.transpose([0, 2, 1]).reshape([paddle.shape(tokens)[0], tokens.shape[2], *sizes])


class ReducedAttention(nn.Layer):
    """Its keys and values come from a smaller image."""

    def __init__(self, width, reduction):
        super().__init__()
        self.width, self.heads, self.reduction = width, width // HEAD_WIDTH, reduction
        self.query, self.pair, self.out = (nn.Linear(width, n * width) for n in (1, 2, 1))
        giving(self.out, 0.3)
        if reduction > 1:
            self.shrink = nn.Conv2D(width, width, reduction, reduction)
            self.norm = nn.LayerNorm(width)

    def forward(self, x, sizes):
        batch, count = paddle.shape(x)[0], paddle.shape(x)[1]
        query = self.query(x).reshape([batch, count, self.heads, HEAD_WIDTH])
        query = query.transpose([0, 2, 1, 3])
        if self.reduction > 1:
            small = self.shrink(as_image(x, sizes)).reshape([batch, self.width, -1])
            x = self.norm(small.transpose([0, 2, 1]))
        pair = self.pair(x).reshape([batch, -1, 2, self.heads, HEAD_WIDTH])
        pair = pair.transpose([2, 0, 3, 1, 4])
        shares = F.softmax((query @ pair[0].transpose([0, 1, 3, 2])) * HEAD_WIDTH**-0.5)
        mixed = (shares @ pair[1]).transpose([0, 2, 1, 3])
        return self.out(mixed.reshape([batch, count, self.width]))


class Block(nn.Layer):
    def __init__(self, width, reduction):
        super().__init__()
        self.norms = nn.LayerList([nn.LayerNorm(width, 1e-6) for _ in range(2)])
        self.attention = ReducedAttention(width, reduction)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.depthwise = nn.Conv2D(4 * width, 4 * width, 3, padding=1, groups=4 * width)

    def forward(self, x, sizes):
        x = x + self.attention(self.norms[0](x), sizes)
        wide = self.depthwise(as_image(self.up(self.norms[1](x)), sizes))
        return x + self.down(F.gelu(as_tokens(wide)))


class Stage(nn.Layer):
    def __init__(self, given, width, stride, reduction, depth):
        super().__init__()
        self.width = width
        self.patches = nn.Conv2D(given, width, 2 * stride - 1, stride, stride - 1)
        self.first_norm, self.last_norm = nn.LayerNorm(width), nn.LayerNorm(width, 1e-6)
        self.blocks = nn.LayerList([Block(width, reduction) for _ in range(depth)])

    def forward(self, image):
        image = self.patches(image)
        shape = paddle.shape(image)
        sizes, x = [shape[2], shape[3]], self.first_norm(as_tokens(image))
        for block in self.blocks:
            x = block(x, sizes)
        return self.last_norm(x).reshape([shape[0], *sizes, self.width]).transpose([0, 3, 1, 2])


class SegFormer(nn.Layer):
    inputs = [InputSpec([None, 3, None, None], "float32", "x")]

    @staticmethod
    def feed(random, shape):
        return [pattern(random, shape)]

    def __init__(self, widths=(32, 64, 160, 256), depth=2, embedding=256):
        super().__init__()
        stages = zip((3, *widths), widths, (4, 2, 2, 2), (8, 4, 2, 1), strict=False)
        self.stages = nn.LayerList([Stage(*each, depth) for each in stages])
        self.embeddings = nn.LayerList([nn.Linear(width, embedding) for width in widths])
        self.head = nn.Sequential(
            nn.Conv2D(len(widths) * embedding, embedding, 1, bias_attr=False),
            nn.BatchNorm2D(embedding),
            nn.ReLU(),
            nn.Dropout2D(0.1),
            nn.Conv2D(embedding, CLASSES, 1),
        )

    def forward(self, x):
        maps, image = [], x
        for stage, embedding in zip(self.stages, self.embeddings):  # noqa: B905 (to_static's zip)
            image = stage(image)
            shape = paddle.shape(image)
            level = embedding(as_tokens(image)).transpose([0, 2, 1])
            level = level.reshape([0, 0, shape[2], shape[3]])
            if maps:
                level = F.interpolate(level, paddle.shape(maps[0])[2:], mode="bilinear")
            maps.append(level)
        scores = self.head(paddle.concat(maps[::-1], 1))
        scores = F.interpolate(scores, paddle.shape(x)[2:], mode="bilinear")
        return paddle.argmax(scores, 1, dtype="int32")
