"""Seeded weights for a program that was published without any.

Plain random weights let the signal die within a few layers, after which the output no longer
depends on the input and any implementation passes. So each layer is calibrated in turn, on real
pictures, to give channels of about zero mean and unit variance, as training would.
"""

import io
import shutil
import tempfile
from pathlib import Path

import numpy as np
import paddle

from harness.saved_program import SUFFIX, SavedProgram, fresh_scope, set_weight
from harness.stepper import Stepper

SEED = 546603431
CONVOLUTIONS = ("conv2d", "depthwise_conv2d", "conv2d_transpose")
PRODUCTS = ("matmul", "matmul_v2", "mul")
TABLES = ("embedding", "lookup_table", "lookup_table_v2")
# A channel with fewer values than this, as after global pooling, has no statistics worth fitting.
LEAST_SAMPLES = 32
# Exactly centred channels make a deep random network chaotic: it would amplify rounding errors
# past any tolerance. A positive mean keeps most activations in their linear part.
BIAS_MEAN, BIAS_SPREAD = 1.0, 0.3


def write_with_weights(path, inputs, folder):
    """Copies the program at `path` into `folder`, with weights calibrated on `inputs`."""
    with fresh_scope(), tempfile.TemporaryDirectory() as scratch:
        program = SavedProgram(path)
        weights = _Calibration(program, Stepper(path, program, inputs, Path(scratch))).run()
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
    def __init__(self, program, stepper):
        self._program, self._stepper = program, stepper
        self._random = np.random.default_rng(SEED)
        self._weights = {}
        for name, shape in sorted(program.weight_shapes.items()):
            self._set(name, self._first_guess(name, shape))
        self._factor_behind = {}  # for a product, the weight to which it is proportional
        # JSON programs reshape a bias before they add it.
        self._weight_behind = {name: name for name in self._weights} | {
            op.outputs[0]: op.inputs[0]
            for op in program.ops
            if op.type == "reshape" and op.inputs[0] in self._weights
        }

    def run(self):
        for index, op in enumerate(self._program.ops):
            self._fit(index, op)
        return self._weights

    def _first_guess(self, name, shape):
        """It stays for the weights that no rule below covers, such as those inside a loop."""
        if len(shape) == 2:
            return self._random.standard_normal(shape) / np.prod(shape) ** 0.25
        if len(shape) == 3:
            return self._random.standard_normal(shape)
        if ".b_" in name:
            return self._random.normal(0, BIAS_SPREAD, shape)
        return self._random.uniform(0.8, 1.2, shape)  # suits a factor or a variance

    def _fit(self, index, op):
        def operand():
            self._stepper.run_until(index)
            return self._stepper.values[op.input("X", 0)]

        if op.type in CONVOLUTIONS + PRODUCTS and op.input("Filter", "Y", 1) in self._weights:
            name = self._factor_behind[op.result] = op.input("Filter", "Y", 1)
            self._set(name, self._random.standard_normal(self._weights[name].shape))
            self._fit_gain(index, op.result, name)
        elif op.type == "fake_dequantize_max_abs":
            name = self._factor_behind[op.input("X")]
            self._fit_gain(index, op.result, name)
            # The weights of such a layer are levels, which Paddle stores as floats.
            self._set(name, np.clip(self._weights[name].round(), -127, 127))
        elif op.input("InScale") in self._weights:
            self._set(op.input("InScale"), [np.abs(operand()).max()])
        elif op.type in TABLES:
            name = op.input("W", 1)
            self._set(name, self._random.standard_normal(self._weights[name].shape))
        elif op.type in ("add", "elementwise_add") and op.input("Y", 1) in self._weight_behind:
            name = self._weight_behind[op.input("Y", 1)]
            self._set(name, self._noise(name))
            if self._weights[name].size > 1:
                self._fit_bias(operand(), name, op.input("Y", 1))
        elif op.type == "batch_norm":
            self._set(op.input("Bias", 4), BIAS_MEAN + self._noise(op.input("Bias", 4)))
            self._fit_norm(operand(), op.input("Mean", 1), op.input("Variance", 2))
        elif op.type == "layer_norm":
            self._set(op.input("Bias", 2), self._noise(op.input("Bias", 2)))

    def _fit_gain(self, index, result, name):
        self._stepper.run_until(index + 1)
        _, spread = channel_statistics(self._stepper.values[result])
        self._set(name, self._weights[name] / spread)
        self._stepper.values[result] /= spread

    def _fit_bias(self, operand, name, addend):
        mean, _ = channel_statistics(operand)
        if mean.any() and mean.shape == self._weights[name].shape:
            self._set(name, self._weights[name] + BIAS_MEAN - mean)
        if addend in self._stepper.values:  # it was reshaped before it was fitted
            self._stepper.values[addend].flat = self._weights[name]

    def _fit_norm(self, operand, mean_name, variance_name):
        mean, spread = channel_statistics(operand)
        self._set(mean_name, mean)
        self._set(variance_name, self._weights[variance_name] * spread**2)

    def _noise(self, name):
        return self._random.normal(0, BIAS_SPREAD, self._weights[name].shape)

    def _set(self, name, array):
        array = np.asarray(array, np.float32)
        self._weights[name] = array > -2 if self._program.holds_truth_values(name) else array
        set_weight(name, self._weights[name])


def channel_statistics(value):
    """The mean of each channel, and one spread about those means for the whole value."""
    channels_last = value.transpose(0, 2, 3, 1) if value.ndim == 4 else value
    samples = channels_last.reshape(-1, channels_last.shape[-1]).astype(np.float64)
    mean = samples.mean(axis=0) * (len(samples) >= LEAST_SAMPLES)
    return mean, np.sqrt(np.mean((samples - mean) ** 2))
