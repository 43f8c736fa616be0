"""Saves a transformer block, split among ranks, in the format of the Paddle release that runs this.

As in Megatron-LM, each rank holds some of the words, some of the heads and some of the hidden
units. The weights are random, and the same however many ranks share them.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.nn import functional

WORDS, WIDTH, HEADS, HIDDEN = 96, 64, 8, 256
HEAD_WIDTH = WIDTH // HEADS
RING = 0
IS_LEGACY = paddle.__version__.startswith("2.")


def communicate(op: str, inputs: dict[str, Any], shape: list[int], **attributes: Any) -> Any:
    """One of Paddle's ops, as its parallel layers write it. Those need a running job."""
    if not IS_LEGACY:
        return getattr(paddle._C_ops, op)(*inputs.values(), *attributes.values())
    block = paddle.static.default_main_program().global_block()
    name = paddle.utils.unique_name.generate(op)
    result = block.create_var(name=name, dtype="float32", shape=shape)
    block.append_op(type=op, inputs=inputs, outputs={"Out": result}, attrs=attributes)
    return result


class Block:
    """One rank's share. With one rank it has no communication op, and Paddle can run it."""

    def __init__(self, rank: int, ranks: int) -> None:
        self._rank, self._ranks = rank, ranks
        self._random = np.random.default_rng(0)

    def __call__(self, ids: Any) -> Any:
        x = self._embed(ids)
        x = x + self._rows(self._attend(self._copy_to_ranks(self._normalize(x))), WIDTH)
        hidden = self._columns(self._copy_to_ranks(self._normalize(x)), HIDDEN)
        x = x + self._rows(functional.gelu(hidden), HIDDEN)
        return self._concat_over_ranks(self._columns(self._copy_to_ranks(x), WORDS))

    def _weight(self, *shape: int, split: int | None = None) -> Any:
        whole = self._random.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        own = whole if split is None else np.split(whole, self._ranks, split)[self._rank]
        values = paddle.nn.initializer.Assign(np.ascontiguousarray(own))
        return paddle.create_parameter(own.shape, "float32", default_initializer=values)

    def _embed(self, ids: Any) -> Any:
        table = self._weight(WORDS, WIDTH, split=0)
        if self._ranks == 1:
            return functional.embedding(ids, table)
        start = self._rank * WORDS // self._ranks
        inputs = {"W": table, "Ids": ids}
        own = communicate(
            "c_embedding", inputs, [-1, -1, WIDTH], start_index=start, vocab_size=WORDS
        )
        return self._sum_over_ranks(own)

    def _normalize(self, x: Any) -> Any:
        return functional.layer_norm(x, [WIDTH], self._weight(WIDTH) + 1, self._weight(WIDTH))

    def _attend(self, x: Any) -> Any:
        heads = HEADS // self._ranks
        queries, keys, values = (
            self._columns(x, WIDTH).reshape([0, 0, heads, HEAD_WIDTH]).transpose([0, 2, 1, 3])
            for _ in range(3)
        )
        scores = paddle.matmul(queries, keys, transpose_y=True) * HEAD_WIDTH**-0.5
        mixed = paddle.matmul(functional.softmax(scores), values)
        return mixed.transpose([0, 2, 1, 3]).reshape([0, 0, heads * HEAD_WIDTH])

    def _columns(self, x: Any, count: int) -> Any:
        """This rank's columns of a linear layer."""
        return x @ self._weight(WIDTH, count, split=1) + self._weight(count, split=0)

    def _rows(self, x: Any, count: int) -> Any:
        """A linear layer whose input is divided among the ranks."""
        return self._sum_over_ranks(x @ self._weight(count, WIDTH, split=0)) + self._weight(WIDTH)

    def _copy_to_ranks(self, x: Any) -> Any:
        if self._ranks == 1:
            return x
        flags = {"use_calc_stream": True, "use_model_parallel": True}
        return communicate("c_identity", {"X": x}, x.shape, ring_id=RING, **flags)

    def _sum_over_ranks(self, x: Any) -> Any:
        if self._ranks == 1:
            return x
        return communicate("mp_allreduce_sum", {"X": x}, x.shape, ring_id=RING)

    def _concat_over_ranks(self, x: Any) -> Any:
        if self._ranks == 1:
            return x
        place = {"rank": self._rank, "nranks": self._ranks, "ring_id": RING}
        flags = {"use_calc_stream": True, "use_model_parallel": True}
        return communicate("c_concat", {"X": x}, [-1, -1, WORDS], **place, **flags)


def save_rank(prefix: Path, rank: int, ranks: int) -> None:
    program, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.scope_guard(paddle.static.Scope()):
        with paddle.static.program_guard(program, startup):
            ids = paddle.static.data("ids", [-1, -1], "int64")
            scores = Block(rank, ranks)(ids)
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        paddle.static.save_inference_model(str(prefix), [ids], [scores], executor, program=program)


def save(folder: Path, ranks: int) -> None:
    paddle.enable_static()
    for rank in range(ranks):
        save_rank(folder / f"rank_{rank}" / "block", rank, ranks)
    rows = ["[ring_id -> ranks]", ",".join(map(str, [RING, *range(ranks)])), "[rank -> ring_ids]"]
    rows += [f"{rank},{RING}" for rank in range(ranks)]
    (folder / "rank_mapping.csv").write_text("\n".join(rows) + "\n")
    np.save(folder / "ids.npy", np.random.default_rng(0).integers(0, WORDS, (2, 10)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ranks", type=int, choices=(1, 2, 4, 8), nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    for count in arguments.ranks:
        save(arguments.folder / str(count), count)
