"""Small networks in each form that Paddle's quantisation tools leave. They run in Paddle.

The scales are powers of two times the largest level. No float is then rounded before the last
layer, so ties are common and must go Paddle's way, and no flipped level blurs the comparison.
"""

import numpy as np
import paddle
import paddle.nn.functional as F

from harness.building import raw_op, weight, weights_of
from harness.case import seeded
from harness.saved_program import LEGACY, SUFFIX, fresh_scope, save_program

CHANNELS = 8


class Form:
    """How a layer and its input are quantised."""

    def __init__(self, bits=8, rounding=1, spoiled=False, seed="levels"):
        self.random = seeded(seed)
        self.top = 2 ** (bits - 1) - 1
        self.options = {"bit_length": bits, "round_type": rounding}
        # If so, the weights that ought to be levels are not whole numbers.
        self.spoiled = spoiled

    def scale(self, *shape, steps=(8.0,)):
        """For a range of about one of `steps` on either side."""
        unit = self.top / (self.top + 1)
        return weight(*shape, values=lambda _, size: self.random.choice(steps, size) * unit)

    def levels(self, *shape):
        def values(_, size):
            return self.random.integers(-self.top, self.top + 1, size) + self.spoiled / 2

        return weight(*shape, values=values)

    def by_average(self, verb, x, scale):
        averages = {"InAccum": paddle.full([1], 1.0), "InState": paddle.full([1], 1.0)}
        return raw_op(
            f"fake_{verb}_moving_average_abs_max",
            {"X": x, "InScale": scale, **averages},
            ("Out", "OutScale", "OutState", "OutAccum"),
            moving_rate=0.9,
            bit_length=self.options["bit_length"],
            is_test=True,
            round_type=self.options["round_type"],
        )[0]

    def rounded(self, x, step=8.0):
        return self.by_average("quantize_dequantize", x, self.scale(1, steps=(step,)))


class Frozen(Form):
    """The layer multiplies levels, and its result is dequantised."""

    def quantized(self, x):
        scale = self.scale(1)
        return self.by_average("quantize", x, scale), scale

    def layer(self, function, x, shape, axis):
        levels, scale = self.quantized(x)
        y = function(levels, self.levels(*shape))
        inputs = {"X": y, "Scale": scale}
        if len(shape) == 4 and shape[1] == 1:
            inputs = {"X": y, "Scales": [self.scale(shape[0], steps=(0.25, 0.5)), scale]}
            bits = [self.options["bit_length"]] * 2
            options = {"quant_bits": bits, "quant_axis": 0, "x_num_col_dims": 1}
            return raw_op("fake_channel_wise_dequantize_max_abs", inputs, **options)[0]
        return raw_op("fake_dequantize_max_abs", inputs, max_range=4.0 * self.top * (self.top + 1))[
            0
        ]


class Dynamic(Frozen):
    """Each run finds the scale of each input."""

    def quantized(self, x):
        return raw_op(
            "fake_quantize_abs_max", {"X": x}, ("Out", "OutScale"), used=2, **self.options
        )


class Simulated(Form):
    """As quantisation-aware training leaves it: the program rounds its own weights."""

    def layer(self, function, x, shape, axis):
        def values(random, size):
            halves = random.integers(-2 * self.top, 2 * self.top, size) / 2
            np.moveaxis(halves, axis, -1)[(0,) * (len(size) - 1)] = -self.top
            return halves / (4 * (self.top + 1))

        name, inputs = (
            "fake_channel_wise_quantize_dequantize_abs_max",
            {"X": weight(*shape, values=values)},
        )
        (w,) = raw_op(name, inputs, ("Out", "OutScale"), **self.options, quant_axis=axis)
        return function(self.rounded(x), w)


class Linear(Form):
    """With pairs of quantize_linear and dequantize_linear."""

    # Paddle 3 quantises when it is asked to dequantise, so its answers come from the definition.
    by_definition = False

    def convert(self, name, x, scale, axis=-1):
        if self.by_definition and name == "dequantize_linear":
            scales = scale.reshape([-1 if i == axis else 1 for i in range(x.ndim)])
            return x * scales / paddle.full([1], float(self.top))
        averages = {"InAccum": paddle.full([1], 1.0), "InState": paddle.full([1], 1.0)}
        inputs = {"X": x, "Scale": scale, "ZeroPoint": scale * 0, **averages}
        options = {"quant_axis": axis, "bit_length": self.options["bit_length"]}
        if not LEGACY:
            options |= {"qmin": -self.top - 1, "qmax": self.top}
        options |= {"round_type": self.options["round_type"], "is_test": True}
        return raw_op(name, inputs, ["Y"], **options, only_observer=False)[0]

    def rounded(self, x, step=8.0):
        scale = self.scale(1, steps=(step,))
        return self.convert("dequantize_linear", self.convert("quantize_linear", x, scale), scale)

    def layer(self, function, x, shape, axis):
        scales = self.scale(shape[axis], steps=(0.125, 0.25))
        w = self.convert("dequantize_linear", self.levels(*shape), scales, axis)
        return function(self.rounded(x), w)


def residual_network(form, x):
    """Five layers, with a rounding wherever resnet50-int8 has one."""

    def conv(x, filters, taps, groups=1):
        def function(x, w):
            return F.conv2d(x, w, padding=taps // 2, groups=groups)

        y = form.layer(function, x, (filters, x.shape[1] // groups, taps, taps), 0)
        return y + weight(
            filters, 1, 1, values=lambda random, size: random.integers(-8, 8, size) / 8
        )

    x = F.max_pool2d(form.rounded(F.relu(form.rounded(conv(x, 20, 3), 16.0))), 3, 2, 1)
    inner = conv(F.relu6(form.rounded(conv(x, 20, 3, groups=20))), 20, 1)
    x = F.relu(form.rounded(form.rounded(inner) + form.rounded(x), 16.0))
    doubled = form.layer(lambda x, w: F.conv2d_transpose(x, w, stride=2), x, (20, 6, 2, 2), 1)
    return [doubled, form.layer(paddle.matmul, x.transpose([0, 2, 3, 1]), (20, 7), 1)]


def one_layer(form, x):
    return [form.layer(lambda x, w: F.conv2d(x, w, padding=1), x, (20, CHANNELS, 3, 3), 0)]


def export(folder, network, form, **options):
    """The arguments name a network and a form of this module. Gives the program and its twin."""
    paths = []
    for by_definition in (False, True)[: 1 + (form == "Linear" and not LEGACY)]:
        quantization = globals()[form](**options)
        quantization.by_definition = by_definition
        program, prefix = paddle.static.Program(), folder / f"model{len(paths)}"
        with fresh_scope(), paddle.static.program_guard(program, paddle.static.Program()):
            x = paddle.static.data("x", [-1, CHANNELS, -1, -1])
            with weights_of("quantized"):
                save_program(prefix, [x], globals()[network](quantization, x), program)
        paths.append(prefix.with_suffix(SUFFIX))
    return paths[0], paths[-1]


# ---- What Paddle 2's own tools write

FILES = {"model_filename": "float.pdmodel", "params_filename": "float.pdiparams"}


def _export_floats(folder):
    program = paddle.static.Program()
    with fresh_scope(), paddle.static.program_guard(program, paddle.static.Program()):
        x = paddle.static.data("x", [-1, CHANNELS, -1, -1])
        with weights_of("floats"):
            image = F.conv2d(x, weight(12, CHANNELS, 3, 3), padding=1)
            rows = x.transpose([0, 2, 3, 1])
            options = {"x_num_col_dims": 3, "y_num_col_dims": 1}
            products = raw_op("mul", {"X": rows, "Y": weight(CHANNELS, 5)}, **options)
        save_program(folder / "float", [x], [image, *products], program)


def with_integer_weights(folder, bits, granularity):
    """Paddle cannot run that program, so this also gives its twin with the weights as floats."""
    from paddle.static.quantization import WeightQuantization

    _export_floats(folder)
    with fresh_scope():
        WeightQuantization(str(folder), **FILES).quantize_weight_to_int(
            str(folder),
            "model.pdmodel",
            "model.pdiparams",
            weight_bits=bits,
            weight_quantize_type=granularity,
            generate_test_model=True,
        )
    return folder / "quantized_model/model.pdmodel", folder / "test_model/model.pdmodel"


def calibrated(folder, sample):
    """Its file holds int8 for weights that the program declares as float32."""
    from paddle.static.quantization import PostTrainingQuantization

    _export_floats(folder)
    with fresh_scope():
        calibration = PostTrainingQuantization(
            paddle.static.Executor(),
            str(folder),
            data_loader=paddle.io.DataLoader([{"x": sample}], batch_size=None),
            algo="abs_max",
            quantizable_op_type=["conv2d", "mul"],
            onnx_format=True,
            **FILES,
        )
        calibration.quantize()
        calibration.save_quantized_model(str(folder), "model.pdmodel", "model.pdiparams")
    return folder / "model.pdmodel"
