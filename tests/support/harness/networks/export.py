"""Saves a network with seeded weights, calibrated as synthetic_weights.py describes."""

import numpy as np
import paddle
from paddle import nn

from harness import architectures
from harness.synthetic_weights import BIAS_MEAN, BIAS_SPREAD, SEED, channel_statistics

# On one input alone, a layer would magnify without bound what differs from input to input.
BATCH = 4


def pattern(random, shape):
    """Noise over broad stripes. Noise alone would average out to one answer for every image."""
    batch, channels, height, _ = shape
    waves = np.sin(np.arange(height)[:, None] * random.uniform(0, 0.2, (batch, channels, 1, 1)))
    colour = random.uniform(-1, 1, (batch, channels, 1, 1))
    return (colour + waves + random.normal(0, 0.3, shape)).astype(np.float32)


def giving(layer, spread=1.0, mean=0.0):
    """Marks a layer whose trained outputs would not be of zero mean and unit variance."""
    layer.wanted = spread, mean
    return layer


def save(kind, shape, folder, **options):
    """Calibrates `kind(**options)` on a batch of inputs of that size."""

    def make():
        network, random = kind(**options), np.random.default_rng(SEED)
        network.eval()
        _calibrate(network, kind.feed(random, (BATCH, *shape[1:])), random)
        return network

    return architectures.save(make, kind.inputs, folder)


def _calibrate(network, inputs, random):
    """One run, in which each layer is fitted just before it computes."""

    def assign(parameter, array):
        parameter.set_value(np.asarray(array, np.float32))

    def noise(parameter):
        return random.normal(0, BIAS_SPREAD, parameter.shape)

    def fit(layer, operands):
        if isinstance(layer, nn.Embedding):
            assign(layer.weight, random.standard_normal(layer.weight.shape, np.float32))
        elif isinstance(layer, nn.LayerNorm):
            assign(layer.weight, random.uniform(0.8, 1.2, layer.weight.shape))
            assign(layer.bias, noise(layer.bias))
        elif isinstance(layer, nn.BatchNorm2D):
            mean, spread = channel_statistics(operands[0].numpy())
            assign(layer._mean, mean)
            assign(layer._variance, random.uniform(0.8, 1.2, mean.shape) * spread**2)
            assign(layer.weight, random.uniform(0.8, 1.2, mean.shape))
            assign(layer.bias, BIAS_MEAN + noise(layer.bias))
        else:
            fit_product(layer, operands[0])

    def fit_product(layer, operand):
        weights = random.standard_normal(layer.weight.shape, np.float32)
        assign(layer.weight, weights)
        result = layer.forward(operand).numpy()
        if isinstance(layer, nn.Linear):
            result = result.reshape(-1, result.shape[-1])
        mean, spread = channel_statistics(result)
        wanted_spread, wanted_mean = getattr(layer, "wanted", (1.0, 0.0))
        gain = wanted_spread / spread
        assign(layer.weight, weights * gain)
        if layer.bias is not None:
            centre = layer.bias.numpy() - mean if mean.any() else 0
            assign(layer.bias, wanted_mean + wanted_spread * noise(layer.bias) + centre * gain)

    kinds = nn.Embedding, nn.LayerNorm, nn.BatchNorm2D, nn.Conv2D, nn.Linear
    hooks = [
        layer.register_forward_pre_hook(fit)
        for layer in network.sublayers()
        if isinstance(layer, kinds) and layer.weight.trainable
    ]
    with paddle.no_grad():
        network(*map(paddle.to_tensor, inputs))
    for hook in hooks:
        hook.remove()
