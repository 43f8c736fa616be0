"""Seeded weights for a program that was published without any.

Plain random weights let the signal die within a few layers, after which the output no longer
depends on the input and any implementation passes. So each layer is calibrated in turn, on real
pictures, to give channels of about zero mean and unit spread, as training would.
"""

import io
import shutil

import numpy as np
import paddle

from harness.case import seeded
from harness.saved_program import SUFFIX, SavedProgram, fresh_scope, set_weight

CONVOLUTIONS = ("conv2d", "depthwise_conv2d", "conv2d_transpose")
PRODUCTS = ("matmul", "matmul_v2", "mul")
# A channel with fewer values than this, as after global pooling, has no statistics worth fitting.
LEAST_SAMPLES = 32
# Exactly centred channels make a deep random network chaotic: it would amplify rounding errors
# past any tolerance. A positive mean keeps most activations in their linear part.
BIAS_MEAN, BIAS_SPREAD = 1.0, 0.3


def write_stand_in(path, inputs, folder):
    """Copies the program at `path` into `folder`, with weights calibrated on `inputs`."""
    with fresh_scope():
        weights = _Calibration(SavedProgram(path), inputs).run()
        copy = folder / f"model{SUFFIX}"
        shutil.copyfile(path, copy)
        with copy.with_suffix(".pdiparams").open("wb") as file:
            for name in sorted(weights):
                record = io.BytesIO()
                tensor = paddle.static.global_scope().find_var(name).get_tensor()
                paddle.save(tensor, record, use_binary_format=True)
                file.write(record.getvalue())
    return copy


class _Calibration:
    def __init__(self, program, inputs):
        self._program, self._inputs = program, inputs
        self._random = seeded("stand-in")
        self._weights = {}
        for name, shape in program.weight_shapes.items():
            self._set(name, self._random.uniform(0.8, 1.2, shape))  # suits a factor or a variance
        # JSON programs reshape a bias before they add it.
        self._weight_behind = {name: name for name in self._weights} | {
            op.outputs[0]: op.inputs[0]
            for op in program.ops
            if op.type == "reshape" and op.inputs[0] in self._weights
        }

    def run(self):
        steps = [step for op in self._program.ops for step in self._steps(op)]
        # One list of fetches for all runs, since Paddle prepares the program anew for each list.
        watched = [value for _, value, _ in steps]
        known = {}
        for index, (fit, value, weights) in enumerate(steps):
            if known.get(value) is None:
                known[value] = self._program.run(self._inputs, watched)[index]
            known = {value: fit(known[value], *weights)}
        return self._weights

    def _steps(self, op):
        """Starts the op's weights, and yields (how to fit them, to which value, which weights)."""
        if op.type in CONVOLUTIONS + PRODUCTS and op.input("Filter", "Y", 1) in self._weights:
            name = op.input("Filter", "Y", 1)
            shape = self._weights[name].shape
            fan_in = shape[0] if op.type in PRODUCTS else np.prod(shape[1:])
            self._set(name, self._random.standard_normal(shape) / np.sqrt(fan_in))
            yield self._fit_gain, op.result, [name]
        elif op.type in ("add", "elementwise_add") and op.input("Y", 1) in self._weight_behind:
            name = self._weight_behind[op.input("Y", 1)]
            self._set(name, self._noise(name))
            if self._weights[name].size > 1:
                yield self._fit_bias, op.input("X", 0), [name]
        elif op.type == "batch_norm":
            self._set(op.input("Bias", 4), BIAS_MEAN + self._noise(op.input("Bias", 4)))
            yield self._fit_norm, op.input("X", 0), [op.input("Mean", 1), op.input("Variance", 2)]
        elif op.type == "layer_norm":
            self._set(op.input("Bias", 2), self._noise(op.input("Bias", 2)))

    def _fit_gain(self, output, name):
        """Returns the output as it now is, which saves a run when a bias or a norm follows."""
        _, spread = _statistics(output)
        self._set(name, self._weights[name] / spread)
        return output / spread

    def _fit_bias(self, operand, name):
        mean, _ = _statistics(operand)
        if mean.any():
            self._set(name, self._weights[name] + BIAS_MEAN - mean)

    def _fit_norm(self, operand, mean_name, variance_name):
        mean, spread = _statistics(operand)
        self._set(mean_name, mean)
        self._set(variance_name, self._weights[variance_name] * spread**2)

    def _noise(self, name):
        return self._random.normal(0, BIAS_SPREAD, self._weights[name].shape)

    def _set(self, name, array):
        self._weights[name] = np.asarray(array, np.float32)
        set_weight(name, self._weights[name])


def _statistics(value):
    """The mean of each channel, and one spread about those means for the whole value."""
    channels_last = value.transpose(0, 2, 3, 1) if value.ndim == 4 else value
    samples = channels_last.reshape(-1, channels_last.shape[-1]).astype(np.float64)
    mean = samples.mean(axis=0) * (len(samples) >= LEAST_SAMPLES)
    return mean, np.sqrt(np.mean((samples - mean) ** 2))
