"""Weights that were never trained, and still keep a signal alive through every layer."""

import math
from collections.abc import Sequence

import numpy as np

from tosmith.zoo.mobilenet_layers import Convolution, Weights

_RELU_GAIN = 1 / math.sqrt(0.5 - 0.5 / math.pi)  # undoes what ReLU takes from a normal deviation
_NEIGHBOURS = 0.1  # the deviation of a depthwise kernel around the identity
_BIAS = 0.05


def seeded_weights(layers: Sequence[Convolution], seed: int) -> list[Weights]:
    """Filters sum to zero, so that the positive mean after a ReLU turns no channel off for good."""
    rng = np.random.default_rng(seed)
    weights = []
    for layer in layers:
        kernel = rng.standard_normal(layer.kernel_shape, np.float32)
        kernel -= kernel.mean((1, 2, 3), keepdims=True)
        if layer.is_depthwise:
            kernel *= _NEIGHBOURS
            kernel[:, :, layer.window // 2, layer.window // 2] += 1
        else:
            kernel *= _RELU_GAIN / np.sqrt(np.square(kernel).sum((1, 2, 3), keepdims=True))
        weights.append((kernel, _BIAS * rng.standard_normal(layer.outputs, np.float32)))
    return weights
