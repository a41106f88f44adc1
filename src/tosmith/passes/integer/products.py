"""Sums of products: convolutions, matrix products and plain sums."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tosmith import ops
from tosmith.ir import Array, DType, Node, Op, Shape, Value, constant, tosa
from tosmith.passes.integer.grid import Grid, array_of
from tosmith.passes.integer.linear import Linear, centered, plus, reach, times
from tosmith.passes.integer.weights import compact, dequantized_constant

_I8, _I16, _I32 = DType.INT8, DType.INT16, DType.INT32
_ACCUMULATORS = {_I8: _I32, _I16: DType.INT48}
_POINTWISE: dict[str, Shape] = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1)}


class _Weights(NamedTuple):
    """`scale` and `total`, the sum of the sizes of the centred weights, are by output channel."""

    stored: Array
    zero_point: int
    scale: Array
    total: Array


def _weights(value: Value, summed: Shape) -> _Weights | None:
    """None unless they fit int8 with one zero point, and the scale is the same along the `summed` axes."""
    if not (node := dequantized_constant(value)):
        return None
    stored, scale, zero_point = map(array_of, node.inputs)
    scale, zero_point = compact(scale).astype(np.float64), compact(zero_point).astype(np.int32)
    if stored.shape != value.shape or any(scale.shape[axis] > 1 for axis in summed):
        return None
    steps = stored.astype(np.int32) - zero_point
    low, high = min(int(steps.min()), 0), max(int(steps.max()), 0)
    if high - low > 255 or not np.isfinite(scale).all():
        return None
    shared = max(_I8.lowest - low, min(_I8.highest - high, 0))  # the one nearest to 0 that makes them fit
    total = np.abs(steps).sum(summed, np.float64, keepdims=True)
    return _Weights((steps + shared).astype(np.int8), shared, np.broadcast_to(scale, total.shape), total)


def _convolved(op: Op, x: Linear, weights: _Weights, geometry: Mapping[str, Any]) -> Linear | None:
    stored, zero_point, offset = x.stored, x.zero_point, np.zeros(())
    scale, peak = x.scale.item() * weights.scale.ravel(), reach(x.peak) * weights.total.ravel()
    if stored.dtype is _I16 and zero_point:  # TOSA has none for int16, so it is taken out afterwards
        if op is tosa.TRANSPOSE_CONV2D:
            return None
        edges = np.reshape(geometry["pad"], (-1, 2)).tolist()
        stored = ops.pad(stored, [(0, 0), *edges, (0, 0)], zero_point)
        steps = weights.stored.astype(np.int64) - weights.zero_point
        by_channel = (
            steps.sum((0, 1)) if op is tosa.DEPTHWISE_CONV2D else steps.reshape(len(steps), -1).sum(1)
        )
        geometry = {**geometry, "pad": [0] * len(geometry["pad"])}
        offset, zero_point = -zero_point * by_channel.ravel() * scale, 0
    wide = _ACCUMULATORS[stored.dtype]
    if peak.max() > wide.highest:
        return None
    attrs = {**geometry, "input_zp": zero_point, "weight_zp": weights.zero_point, "acc_type": wide}
    sums = op(stored, constant(weights.stored), constant(np.zeros(scale.size), wide), **attrs)
    return plus(Linear(sums, sums.shape, compact(scale), peak), offset)


def convolution(node: Node, x: Linear) -> Linear | None:
    _, weight, bias = node.inputs
    summed = (0, 1) if node.op is tosa.DEPTHWISE_CONV2D else tuple(range(1, weight.rank))
    weights = _weights(weight, summed)
    if not weights or bias.data is None or not np.isfinite(bias.data).all():
        return None
    sums = _convolved(node.op, x, weights, node.attrs)
    return sums and plus(sums, bias.data.astype(np.float64))


def dense(node: Node, x: Linear) -> Linear | None:
    """A MATMUL with one constant matrix, as a CONV2D: NPUs stream its weights, and it has a bias."""
    weights = _weights(node.inputs[1], (1,)) if x.shape[0] == 1 else None
    if not weights:
        return None
    kernel = np.ascontiguousarray(weights.stored[0].T)[:, None, None]
    picture = replace(x, stored=ops.unsqueeze(x.stored, [0]))
    sums = _convolved(tosa.CONV2D, picture, weights._replace(stored=kernel), _POINTWISE)
    return sums and replace(sums, shape=node.output.shape)


def stored_matrix(value: Value, summed: int) -> Linear | None:
    """A constant operand of a MATMUL, whose scale may vary along its other axes."""
    if not (weights := _weights(value, (summed,))):
        return None
    x = Linear.on(Grid(1.0, weights.zero_point, _I8), constant(weights.stored))
    return times(x, weights.scale)


def matrix_product(a: Linear, b: Linear) -> Linear | None:
    dtype = _I16 if _I16 in (a.stored.dtype, b.stored.dtype) else _I8
    peak = a.peak * b.peak * a.shape[2]
    if peak > _ACCUMULATORS[dtype].highest or any(x.zero_point and x.stored.dtype is _I16 for x in (a, b)):
        return None
    if dtype is _I8:
        sums = tosa.MATMUL(a.stored, b.stored, a_zp=a.zero_point, b_zp=b.zero_point, dtype=_I32)
    else:
        operands = (ops.rescale(x.stored, 1, _I16, input_zp=x.zero_point) for x in (a, b))
        sums = tosa.MATMUL(*operands, dtype=DType.INT48)
    return Linear(sums, sums.shape, np.asarray(a.scale * b.scale), np.asarray(peak))


def total(x: Linear, axis: int) -> Linear | None:
    """REDUCE_SUM, where the integers can be added as they are."""
    peak = np.array(reach(x.peak) * x.shape[axis])
    if x.scale.size > 1 or x.offset.any() or x.stored.dtype is DType.INT48 or peak > _I32.highest:
        return None
    sums = tosa.REDUCE_SUM(centered(x), axis=axis)
    return Linear(sums, sums.shape, x.scale, peak, error=x.error * x.shape[axis])


def filtered(x: Linear, kernel: Array, **geometry: Shape) -> Linear | None:
    """Each channel convolved with one small matrix of whole numbers that are not negative."""
    channels = x.shape[-1]
    stored = np.tile(kernel.astype(np.int8)[:, :, None, None], (channels, 1))
    weights = _Weights(stored, 0, np.ones(channels), np.full(channels, kernel.sum()))
    return _convolved(tosa.DEPTHWISE_CONV2D, x, weights, _POINTWISE | geometry)
