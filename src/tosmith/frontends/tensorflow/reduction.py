"""Reductions and running totals."""

import math
from collections.abc import Callable
from functools import partial

from tosmith import ops
from tosmith.frontends.common import indexing, reduction
from tosmith.frontends.common.operands import floats, static_int
from tosmith.frontends.context import static_ints
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import DType, Value, tosa


def _reduction(op: str, function: Callable[[Value, list[int], bool], Value]) -> None:
    @converts(op)
    def convert(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        return function(x, static_ints(axes, "the axis"), keep_dims)


@ops.in_float32
def _euclidean_norm(x: Value, axes: list[int], keep_dims: bool) -> Value:
    return ops.sqrt(ops.reduce_sum(x * x, axes, keep_dims))


_reduction("All", partial(ops.reduce, tosa.REDUCE_ALL))
_reduction("Any", partial(ops.reduce, tosa.REDUCE_ANY))
_reduction("EuclideanNorm", _euclidean_norm)
_reduction("Max", ops.reduce_max)
_reduction("Mean", ops.reduce_mean)
_reduction("Min", ops.reduce_min)
_reduction("Prod", partial(ops.reduce, tosa.REDUCE_PRODUCT))
_reduction("Sum", ops.reduce_sum)

converts("Cumsum")(indexing.cumulative_sum)


@converts("L2Loss")
def l2_loss(x: Value) -> Value:
    return ops.reduce_sum(floats(x) * x, None) * 0.5


@converts("ArgMax")
def arg_max(x: Value, axis: Value, *, output_type: DType = DType.INT64) -> Value:
    return reduction.arg_max(x, axis, output_type)


@converts("ArgMin")
def arg_min(x: Value, axis: Value, *, output_type: DType = DType.INT64) -> Value:
    return reduction.arg_min(x, axis, output_type)


@converts("Cumprod")
def cumulative_product(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return ops.cumulative(tosa.MUL, x, static_int(axis, "the axis"), exclusive, reverse)


def _log_add_exp(a: Value, b: Value) -> Value:
    larger = ops.maximum(a, b)
    gap = ops.where(ops.equal(a, b), 0, ops.minimum(a, b) - larger)  # equal infinities would give NaN
    return larger + ops.log1p(tosa.EXP(gap))


@converts("CumulativeLogsumexp")
def cumulative_log_sum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    along = ops.normalize_axis(static_int(axis, "the axis"), x.rank)
    totals = ops.cumulative(_log_add_exp, floats(x), along, reverse=reverse)
    if not exclusive:
        return totals
    shift = (-1, 1) if reverse else (1, -1)
    return ops.pad(totals, [shift if k == along else (0, 0) for k in range(x.rank)], -math.inf)
