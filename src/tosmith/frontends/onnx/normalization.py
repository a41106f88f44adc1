"""The normalizations. Statistics are taken in float32 at least, whatever `stash_type` would allow."""

import math
from collections.abc import Iterable

from onnx import TensorProto

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.spatial import Ints, check_channels, check_spatial
from tosmith.ir import DType, Value, tosa

_STASH_TYPES: dict[int, DType] = {
    TensorProto.FLOAT: DType.FP32,
    TensorProto.DOUBLE: DType.FP64,
    TensorProto.FLOAT16: DType.FP16,
    TensorProto.BFLOAT16: DType.BF16,
}


def _stash_dtype(stash_type: int) -> DType:
    require(stash_type in _STASH_TYPES, f"stash_type must be a float type, and is {stash_type}")
    return _STASH_TYPES[stash_type]


def _per_channel(x: Value, parameter: Value) -> Value:
    """`parameter`, to broadcast along axis 1 of `x`."""
    channels = x.shape[1] if x.rank > 1 else 1
    require(parameter.size == channels, f"{parameter.type} does not fit the {channels} channels of {x.type}")
    return ops.reshape(parameter, (channels, *[1] * (x.rank - 2)))


def _moments(x: Value, axes: Iterable[int]) -> tuple[Value, Value]:
    """The mean and variance, with the reduced axes kept."""
    axes, x = list(axes), ops.wide_float(x)
    mean = ops.reduce_mean(x, axes, keepdims=True)
    centered = x - mean
    return mean, ops.reduce_mean(centered * centered, axes, keepdims=True)


def _standardized(x: Value, scale: Value, bias: Value, mean: Value, variance: Value, epsilon: float) -> Value:
    """x × a + b. With constant statistics, a and b fold, and can then merge into a convolution."""
    wide = ops.wide_float(x)
    scale, bias, mean, variance = (ops.cast(p, wide.dtype) for p in (scale, bias, mean, variance))
    factor = scale * tosa.RSQRT(variance + epsilon)
    return ops.cast(wide * factor + (bias - mean * factor), x.dtype)


@converts("BatchNormalization")
def batch_normalization(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    context: Context,
) -> list[Value]:
    def spread(parameter: Value) -> Value:
        return _per_channel(x, parameter) if spatial else ops.reshape(parameter, x.shape[1:])

    # Before opset 14, it is having the further outputs that selects training.
    if not (training_mode or (context.node.version < 14 and any(map(context.wants, range(1, 5))))):
        return [_standardized(x, spread(scale), spread(bias), spread(mean), spread(variance), epsilon)]
    moments = _moments(x, [0, *range(2, x.rank)] if spatial else [0])
    results = [_standardized(x, spread(scale), spread(bias), *moments, epsilon)]
    for old, new in zip((mean, variance), moments, strict=True):
        running = ops.cast(old, new.dtype) * momentum + ops.reshape(new, old.shape) * (1 - momentum)
        results.append(ops.cast(running, old.dtype))
    return results


@converts("InstanceNormalization")
def instance_normalization(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    check_spatial(x)
    return ops.normalize(x, range(2, x.rank), epsilon) * _per_channel(x, scale) + _per_channel(x, bias)


@converts("GroupNormalization", since=18)
def group_normalization(
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
    context: Context,
) -> Value:
    _stash_dtype(stash_type)
    check_channels(x)
    channels = x.shape[1]
    require(
        num_groups > 0 and channels % num_groups == 0, f"{channels} channels do not make {num_groups} groups"
    )
    members = channels // num_groups
    if context.node.version < 21 and scale.size == num_groups:  # one scale and bias served a whole group
        scale, bias = (ops.tile(ops.reshape(p, (num_groups, 1)), (1, members)) for p in (scale, bias))
    groups = ops.reshape(x, (x.shape[0], num_groups, members * math.prod(x.shape[2:])))
    y = ops.reshape(ops.normalize(groups, [2], epsilon), x.shape)
    return y * _per_channel(x, scale) + _per_channel(x, bias)


def _trailing_axes(x: Value, axis: int, *parameters: Value | None) -> range:
    for parameter in filter(None, parameters):
        fits = ops.broadcast_shapes(x.shape, parameter.shape) == x.shape
        require(fits, f"{parameter.type} does not broadcast to {x.type}")
    return range(ops.normalize_axis(axis, x.rank), x.rank)


@converts("LayerNormalization")
def layer_normalization(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
    context: Context,
) -> list[Value]:
    axes, stash = _trailing_axes(x, axis, scale, bias), _stash_dtype(stash_type)
    y = ops.normalize(x, axes, epsilon) * scale
    y = y if bias is None else y + bias
    if not (context.wants(1) or context.wants(2)):
        return [y]
    mean, variance = _moments(x, axes)
    return [y, ops.cast(mean, stash), ops.cast(tosa.RSQRT(variance + epsilon), stash)]


@converts("RMSNormalization", since=23)
def rms_normalization(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = TensorProto.FLOAT
) -> Value:
    _stash_dtype(stash_type)
    wide = ops.wide_float(x)
    y = ops.normalize(wide, _trailing_axes(x, axis, scale), epsilon, center=False)
    return ops.cast(y, scale.dtype) * scale


@converts("LpNormalization")
def lp_normalization(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    require(p in (1, 2), f"p must be 1 or 2, and is {p}")
    wide = ops.wide_float(x)
    total = ops.reduce_sum(ops.absolute(wide) if p == 1 else wide * wide, [axis], keepdims=True)
    inverse = tosa.RECIPROCAL(total) if p == 1 else tosa.RSQRT(total)
    return ops.cast(wide * ops.where(ops.equal(total, 0), 0, inverse), x.dtype)


@converts("MeanVarianceNormalization", since=9)
def mean_variance_normalization(x: Value, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    mean, variance = _moments(x, axes or range(x.rank))
    return ops.cast(ops.divide(ops.cast(x, mean.dtype) - mean, ops.sqrt(variance) + epsilon), x.dtype)


@converts("LRN")
def lrn(x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Value:
    require(size > 0, f"size must be positive, and is {size}")
    y = ops.local_response_norm(
        ops.move_axis(x, 1, -1),
        before=(size - 1) // 2,
        after=size // 2,
        bias=bias,
        alpha=alpha / size,
        beta=beta,
    )
    return ops.move_axis(y, -1, 1)
