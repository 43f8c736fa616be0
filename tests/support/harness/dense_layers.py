"""One program of many dense matmuls and convolutions, and their results in NumPy."""

from dataclasses import dataclass

import numpy as np

from harness import tool
from harness.case import seeded
from harness.contractions import constant, convolved, elements
from harness.guarded_run import run_guarded
from harness.ir_text import text_program, with_prefix
from harness.toolchain import compile_model, text_file

CHANNELS = 2200


@dataclass(frozen=True)
class Layer:
    """It reads the first channels of the input. With no taps, it is a matmul."""

    channels: int
    filters: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    groups: int = 1


TYPES = {"uint8": "int8", "int8": "int8", "bfloat16": "bfloat16"}


class Program:
    """Its one output joins those of all the layers, as float32 or as the bits of int32."""

    def __init__(self, left, layers, right=None, sizes=("N", "H", "W"), small_pairs=False):
        self.left, self.right, self.layers = left, right or TYPES.get(left, left), layers
        self.is_integer = "int" in left
        self.weights, self.padding, self.small_pairs = {}, {}, small_pairs
        ops = [with_prefix(name, self.ops_of(name, sizes)).replace("@", "%") for name in layers]
        parts = ", ".join(f"%{name}.flat" for name in layers)
        self.text = text_program(
            *ops,
            f"%joined = prim.concat({parts}) {{axis = 0}}",
            "%y = prim.bitcast(%joined) {dtype = float32}",
            inputs=f"%x: float32[{sizes[0]}, {CHANNELS}, {sizes[1]}, {sizes[2]}]",
            outputs="%y",
        )

    def ops_of(self, name, sizes):
        layer, random = self.layers[name], seeded(name)
        taps = max(layer.taps, 1)
        shape = (layer.filters, layer.channels // layer.groups, taps, taps)
        w = self.weights[name] = elements(random, self.right, shape)
        if self.small_pairs:
            first, second = w[:, 0 : shape[1] - 1 : 2], w[:, 1::2]
            second[:] = np.clip(second, -128 - first, 128 - first)
        accumulator = f"accumulator = {'int32' if self.is_integer else 'float32'}"
        ops = [
            f"%part = prim.slice(@x) {{axis = 1, start = 0, size = {layer.channels}, step = 1}}",
            f"%narrow = prim.cast(%part) {{dtype = {self.left}}}",
        ]
        if layer.taps == 0:
            ops += [
                f"%w = {constant(w[:, :, 0, 0].T, self.right)}",
                "%rows = pd_op.transpose(%narrow) {perm = [0, 2, 3, 1]}",
                f"%products = prim.matmul(%rows, %w) {{{accumulator}}}",
                "%y = pd_op.transpose(%products) {perm = [0, 3, 1, 2]}",
            ]
        else:
            operands = "%narrow, %w"
            if self.is_integer:
                self.padding[name] = elements(random, self.left, (layer.channels,))
                ops.append(f"%padding = {constant(self.padding[name], self.left)}")
                operands += ", %padding"
            step, pad = layer.stride, taps // 2 * layer.dilation
            outputs = ", ".join(f"<({size} + {step - 1}) // {step}>" for size in sizes[1:])
            ops += [
                f"%w = {constant(w, self.right)}",
                f"%y = prim.conv({operands}) {{{accumulator}, strides = {[step] * 2}, "
                f"dilations = {[layer.dilation] * 2}, pads = {[pad] * 2}, sizes = [{outputs}], "
                f"groups = {layer.groups}}}",
            ]
        return "\n".join([*ops, "%flat = pd_op.flatten(%y) {start_axis = 0, stop_axis = 3}"])

    def input(self, sizes):
        shape = (sizes[0], CHANNELS, *sizes[1:])
        return elements(seeded(str(sizes)), self.left, shape).astype(np.float32)

    def definition(self, x, of=lambda array: array):
        results = [
            convolved(
                of(x[:, : layer.channels].astype(np.float64)),
                of(self.weights[name]),
                layer.groups,
                layer.stride,
                layer.dilation,
                self.padding.get(name, 0),
            )
            for name, layer in self.layers.items()
        ]
        return np.concatenate([result.ravel() for result in results])

    def check(self, x, y):
        if self.is_integer:
            np.testing.assert_array_equal(y.view(np.int32), self.definition(x))
        else:
            assert (np.abs(y - self.definition(x)) <= 1e-5 * self.definition(x, np.abs)).all()

    def check_here(self, folder, flags, all_sizes):
        path = text_file(folder / "m.pir", self.text)
        library = compile_model(path, folder / "m.so", "--name", tool.MODEL_NAME, *flags)
        inputs = [self.input(sizes) for sizes in all_sizes]
        for x, (y,) in zip(inputs, run_guarded(library, [[x] for x in inputs]), strict=True):
            self.check(x, y)


def schedule_of(cpu):
    return ["--cpu", "native", "--schedule-for", cpu]


SCHEDULES = {
    "native": tool.flags_of("native"),
    "sse2": tool.flags_of("sse2"),
    "avx2": schedule_of("haswell"),
    "avx_vnni": schedule_of("alderlake"),
    "avx512": schedule_of("skylake-avx512"),
    "avx512_vnni_bf16": schedule_of("znver4"),
}
