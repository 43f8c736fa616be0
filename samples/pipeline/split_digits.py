"""Cuts the digits model in two after its first block. Needs Paddle 2, which has send_and_recv."""

from pathlib import Path
from typing import Any

import paddle

HERE = Path(__file__).parent
WHOLE = HERE.parent / "digits/legacy/inference"


def save(name: str, stage: Any, executor: Any) -> None:
    for op in stage.global_block().ops:
        op.desc.remove_attr("op_callstack")  # it holds this machine's paths
    folder = HERE / name
    folder.mkdir(exist_ok=True)
    (folder / "inference.pdmodel").write_bytes(stage.desc.serialize_to_string())
    weights = [each for each in stage.list_vars() if paddle.static.io.is_persistable(each)]
    paddle.static.save_vars(executor, str(folder), stage, weights, filename="inference.pdiparams")


def main() -> None:
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    program, (image,), outputs = paddle.static.load_inference_model(str(WHOLE), executor)
    block = program.global_block()
    block._rename_var("pool2d_0.tmp_0", "features")
    features = block.var("features")

    save("second", paddle.static.normalize_program(program, [features], outputs), executor)

    first = paddle.static.normalize_program(program, [block.var(image)], [features])
    block = first.global_block()
    block._remove_op(len(block.ops) - 1)  # the fetch: this stage has no outputs
    block.append_op(
        type="send_and_recv",
        inputs={"X": [block.var("features")]},
        outputs={"Out": []},
        attrs={
            "message_name": "digits",
            "send_var_name": ["features"],
            "recv_var_name": [],
            "next_endpoints": ["127.0.0.1:6164"],
        },
    )
    save("first", first, executor)


if __name__ == "__main__":
    main()
