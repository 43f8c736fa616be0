"""Turns a Paddle program into the files that OpenVINO and ONNX Runtime read.

`shapes` replace those that the inputs declare, and are in the program's order. -1 is a size that
varies.
"""

import shutil
from pathlib import Path


def restate_legacy(program: Path, shapes: dict[str, list[int]], folder: Path) -> Path:
    """Writes an equivalent program without two things that the peers' readers get wrong.

    Both shrink a pooling window to fit its declared operand, whatever shape they are given later.
    Paddle2ONNX takes an element of a vector for rank 0 even where an old file declares shape [1].
    """
    from paddle.base.proto import framework_pb2

    description = framework_pb2.ProgramDesc.FromString(program.read_bytes())
    block = description.blocks[0]
    dims = {each.name: each.type.dense_tensor.tensor.dims for each in block.vars}
    resized = False
    for op in block.ops:
        slots = {slot.parameter: slot.arguments for slot in (*op.inputs, *op.outputs)}
        if op.type == "feed":
            (name,) = slots["Out"]
            resized |= list(dims[name]) != shapes[name]
            dims[name][:] = shapes[name]
        elif op.type == "pool2d" and resized:
            dims[slots["X"][0]][2:] = [-1, -1]
        elif op.type == "slice" and len(dims[slots["Input"][0]]) == len(dims[slots["Out"][0]]):
            for attribute in op.attrs:
                if attribute.name == "decrease_axis":
                    del attribute.ints[:]
    copy = folder / "model.pdmodel"
    copy.write_bytes(description.SerializeToString())
    shutil.copyfile(program.with_suffix(".pdiparams"), copy.with_suffix(".pdiparams"))
    return copy


def convert_to_onnx(program: Path, shapes: dict[str, list[int]], folder: Path) -> Path:
    import onnx
    import paddle2onnx

    # ONNX Runtime and OpenVINO fold constants themselves; the default tool would install packages.
    weights, model_file = program.with_suffix(".pdiparams"), folder / "model.onnx"
    paddle2onnx.export(str(program), str(weights), str(model_file), 17, optimize_tool=None)
    model = onnx.load(model_file)
    model.graph.input.sort(key=lambda each: list(shapes).index(each.name))
    for each, shape in zip(model.graph.input, shapes.values(), strict=True):
        for axis, dimension in enumerate(each.type.tensor_type.shape.dim):
            if shape[axis] < 0:
                dimension.dim_param = f"size_{axis}"
            else:
                dimension.dim_value = shape[axis]
    del model.graph.value_info[:]
    onnx.save(model, model_file)
    return model_file
