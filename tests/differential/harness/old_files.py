"""Rewrites a legacy program into a form that only earlier Paddle releases wrote."""

from paddle.base.proto import framework_pb2


def drop_sliced_axis_as_before_2_5(path):
    """Each `slice` gains decrease_axis=[0], and its result stays declared with shape [1]."""
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    program.version.version = 2_004_000
    for op in program.blocks[0].ops:
        if op.type == "slice":
            (attribute,) = (each for each in op.attrs if each.name == "decrease_axis")
            attribute.ints[:] = [0]
    path.write_bytes(program.SerializeToString())
