"""Reductions. Like LiteRT's, those that compare elements pass over NaN."""

from collections.abc import Callable
from functools import partial

from tosmith import ops
from tosmith.frontends.common import reduction
from tosmith.frontends.context import static_ints
from tosmith.frontends.tflite.operands import index_dtype
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import Op, Value, tosa


def _reduction(op: str, function: Callable[[Value, list[int], bool], Value]) -> None:
    @converts(op)
    def convert(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        """An axis may repeat, and a scalar takes any axes."""
        chosen = {ops.normalize_axis(axis, x.rank) for axis in static_ints(axes, "the axis") if x.rank}
        return function(x, sorted(chosen), keep_dims)


def _extreme(op: Op, x: Value, axes: list[int], keep_dims: bool) -> Value:
    if not (x.dtype.is_float and x.size):
        return ops.reduce(op, x, axes, keep_dims)
    for axis in axes:
        x = op(x, axis=axis, nan_mode="IGNORE") if x.shape[axis] > 1 else x
    return x if keep_dims else ops.squeeze(x, axes)


_reduction("MEAN", ops.reduce_mean)
_reduction("SUM", ops.reduce_sum)
_reduction("REDUCE_MAX", partial(_extreme, tosa.REDUCE_MAX))
_reduction("REDUCE_MIN", partial(_extreme, tosa.REDUCE_MIN))
_reduction("REDUCE_PROD", partial(ops.reduce, tosa.REDUCE_PRODUCT))
_reduction("REDUCE_ALL", partial(ops.reduce, tosa.REDUCE_ALL))
_reduction("REDUCE_ANY", partial(ops.reduce, tosa.REDUCE_ANY))


@converts("ARG_MAX")
def arg_max(x: Value, axis: Value, *, output_type: str) -> Value:
    return reduction.arg_max(x, axis, index_dtype(output_type))


@converts("ARG_MIN")
def arg_min(x: Value, axis: Value, *, output_type: str) -> Value:
    return reduction.arg_min(x, axis, index_dtype(output_type))
