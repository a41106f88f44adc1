"""Batch, instance, group, layer and RMS normalization."""

import math

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.pytorch.axes import Ints, along
from tosmith.frontends.pytorch.promotion import converted
from tosmith.frontends.pytorch.refusals import BATCH_STATISTICS
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import Value, tosa

Parameter = Value | None


def _affine(y: Value, weight: Parameter, bias: Parameter) -> Value:
    y = y if weight is None else y * converted(weight, y.dtype)
    return y if bias is None else y + converted(bias, y.dtype)


def _by_channel(y: Value, weight: Parameter, bias: Parameter) -> Value:
    return _affine(y, weight and along(weight, 1, y.rank), bias and along(bias, 1, y.rank))


def _normalized(x: Value, axes: Ints, epsilon: float) -> list[Value]:
    """With the mean, and the reciprocal of the deviation."""
    x = ops.wide_float(x)
    mean = ops.reduce_mean(x, axes, keepdims=True)
    variance = ops.reduce_mean((x - mean) * (x - mean), axes, keepdims=True)
    return [ops.normalize(x, axes, epsilon), mean, tosa.RSQRT(variance + epsilon)]


@aten("_native_batch_norm_legit_no_training", "_batch_norm_no_update")
def batch_norm(
    x: Value,
    weight: Parameter,
    bias: Parameter,
    mean: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    """x × a + b. With constant statistics, a and b fold, and can then merge into a convolution."""
    x = ops.wide_float(x)
    factor = _affine(tosa.RSQRT(converted(variance, x.dtype) + epsilon), weight, None)
    nothing = ops.full([0], 0, x.dtype)
    return [_by_channel(x, factor, _affine(-converted(mean, x.dtype), factor, bias)), nothing, nothing]


@aten("_native_batch_norm_legit_functional", "native_batch_norm")
def batch_norm_in_any_mode(
    x: Value,
    weight: Parameter,
    bias: Parameter,
    mean: Parameter,
    variance: Parameter,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    if mean is None or variance is None:
        return batch_norm_without_statistics(x, weight, bias, training, momentum, epsilon)
    require(not training, BATCH_STATISTICS)
    return [*batch_norm(x, weight, bias, mean, variance, momentum, epsilon), mean, variance]


@aten("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    x: Value, weight: Parameter, bias: Parameter, training: bool, momentum: float, epsilon: float
) -> list[Value]:
    """It uses the batch's own in any mode."""
    y, *moments = _normalized(x, [0, *range(2, x.rank)], epsilon)
    return [_by_channel(y, weight, bias), *(ops.reshape(moment, [moment.size]) for moment in moments)]


@aten("instance_norm")
def instance_norm(
    x: Value,
    weight: Parameter,
    bias: Parameter,
    mean: Parameter,
    variance: Parameter,
    use_input_stats: bool,
    momentum: float,
    epsilon: float,
    cudnn_enabled: bool,
) -> Value:
    if mean is None or variance is None:
        return _by_channel(ops.normalize(ops.wide_float(x), range(2, x.rank), epsilon), weight, bias)
    require(not use_input_stats, BATCH_STATISTICS)
    return batch_norm(x, weight, bias, mean, variance, momentum, epsilon)[0]


@aten("native_group_norm")
def group_norm(
    x: Value,
    weight: Parameter,
    bias: Parameter,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    epsilon: float,
) -> list[Value]:
    y, *moments = _normalized(ops.reshape(x, (batch, groups, channels // groups * area)), [2], epsilon)
    return [
        _by_channel(ops.reshape(y, x.shape), weight, bias),
        *(ops.squeeze(moment, [2]) for moment in moments),
    ]


@aten("native_layer_norm")
def layer_norm(x: Value, shape: Ints, weight: Parameter, bias: Parameter, epsilon: float) -> list[Value]:
    y, *moments = _normalized(x, range(x.rank - len(shape), x.rank), epsilon)
    return [_affine(y, weight, bias), *moments]


@aten("layer_norm")
def layer_norm_alone(
    x: Value, shape: Ints, weight: Parameter, bias: Parameter, epsilon: float, cudnn_enable: bool
) -> Value:
    return layer_norm(x, shape, weight, bias, epsilon)[0]


@aten("group_norm")
def group_norm_alone(
    x: Value, groups: int, weight: Parameter, bias: Parameter, epsilon: float, cudnn_enabled: bool
) -> Value:
    return group_norm(x, weight, bias, x.shape[0], x.shape[1], math.prod(x.shape[2:]), groups, epsilon)[0]


@aten("rms_norm")
def rms_norm(x: Value, shape: Ints, weight: Parameter, epsilon: float | None) -> Value:
    x = ops.wide_float(x)
    epsilon = float(np.finfo(x.dtype.numpy).eps) if epsilon is None else epsilon
    return _affine(ops.normalize(x, range(x.rank - len(shape), x.rank), epsilon, center=False), weight, None)
