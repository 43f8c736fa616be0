"""A decoder with every kind of matrix, all of whose weights 4 bits hold exactly."""

import paddle
import paddle.nn.functional as F

from harness.building import weight, weights_of
from harness.narrow_weights import lossless
from harness.saved_program import SUFFIX, fresh_scope, save_program

VOCABULARY, WIDTH, INNER = 50, 64, 75


def by_rows(rows, depth):
    return weight(rows, depth, values=lambda random, shape: lossless(random, *shape))


def by_columns(depth, columns):
    return weight(depth, columns, values=lambda random, _: lossless(random, columns, depth).T)


def decoder(tokens, steps):
    table, sines = by_rows(VOCABULARY, WIDTH), weight(128, WIDTH)
    x = F.embedding(tokens, table, padding_idx=3) * 8
    positions = paddle.arange(paddle.shape(tokens)[1])
    query = (x @ by_columns(WIDTH, WIDTH)) * paddle.gather(sines, positions)
    x = x + F.softmax(paddle.matmul(query, x, transpose_y=True) / 16) @ x
    up, down, bias = by_columns(WIDTH, INNER), by_rows(WIDTH, INNER), weight(INNER)

    def step(i, y):
        inner = paddle.tanh(F.linear(y, up, bias))
        return [i + 1, y + paddle.matmul(inner, down, transpose_y=True)]

    _, x = paddle.static.nn.while_loop(lambda i, _: i < steps, step, [paddle.zeros_like(steps), x])
    other = by_columns(WIDTH, WIDTH)
    x = paddle.static.nn.cond(steps > 1, lambda: x @ other, lambda: x * 2)
    return [paddle.matmul(x, table, transpose_y=True), x @ weight(WIDTH, 2)]


def save_small_decoder(folder):
    program = paddle.static.Program()
    with fresh_scope(), paddle.static.program_guard(program, paddle.static.Program()):
        inputs = [
            paddle.static.data("tokens", (-1, -1), "int64"),
            paddle.static.data("steps", (1,), "int64"),
        ]
        with weights_of("decoder"):
            save_program(folder / "decoder", inputs, decoder(*inputs), program)
    return folder / f"decoder{SUFFIX}"
