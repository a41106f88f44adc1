"""Reductions over any set of axes. `axes=None` means all of them, and no axes means none."""

import math
from collections.abc import Iterable

from tosmith.errors import require
from tosmith.ir import DType, Op, Value, tosa
from tosmith.ops.division import divide
from tosmith.ops.elementwise import cast, greater, less, widened
from tosmith.ops.magnitudes import magnitude
from tosmith.ops.shaping import full, normalize_axes, normalize_axis, reshape, reverse, squeeze, unsqueeze

__all__ = ["arg_max", "arg_min", "reduce", "reduce_max", "reduce_mean", "reduce_min", "reduce_sum"]


def _axes(x: Value, axes: Iterable[int] | None) -> list[int]:
    return sorted(normalize_axes(range(x.rank) if axes is None else axes, x.rank))


def reduce(op: Op, x: Value, axes: Iterable[int] | None, keepdims: bool = False) -> Value:
    """`op` is one of TOSA's REDUCE operators. An empty axis gives its neutral element."""
    chosen = _axes(x, axes)
    if x.size:
        for axis in chosen:
            x = op(x, axis=axis) if x.shape[axis] > 1 else x
    else:
        neutral = {tosa.REDUCE_MAX: x.dtype.lowest, tosa.REDUCE_MIN: x.dtype.highest}
        fill = neutral.get(op, int(op in (tosa.REDUCE_PRODUCT, tosa.REDUCE_ALL)))
        x = full([1 if axis in chosen else dim for axis, dim in enumerate(x.shape)], fill, x.dtype)
    return x if keepdims else squeeze(x, chosen)


def reduce_sum(x: Value, axes: Iterable[int] | None, keepdims: bool = False) -> Value:
    return cast(reduce(tosa.REDUCE_SUM, widened(x), axes, keepdims), x.dtype)


def reduce_max(x: Value, axes: Iterable[int] | None, keepdims: bool = False) -> Value:
    return reduce(tosa.REDUCE_MAX, x, axes, keepdims)


def reduce_min(x: Value, axes: Iterable[int] | None, keepdims: bool = False) -> Value:
    return reduce(tosa.REDUCE_MIN, x, axes, keepdims)


def reduce_mean(x: Value, axes: Iterable[int] | None, keepdims: bool = False) -> Value:
    chosen = _axes(x, axes)
    count, wide = math.prod(x.shape[axis] for axis in chosen), widened(x)
    if x.dtype.is_integer and x.dtype.bits < 64:  # the sum must not wrap
        wide = cast(x, DType.INT32 if count << x.dtype.bits <= DType.INT32.highest else DType.INT64)
    if x.dtype.is_integer and x.dtype.bits == 64 and count * magnitude(x) >= 2.0**63:
        mean = _mean_of_longs(x, chosen, count)
    else:
        mean = divide(reduce_sum(wide, chosen, keepdims=True), count)
    return cast(mean if keepdims else squeeze(mean, chosen), x.dtype)


def _mean_of_longs(x: Value, axes: list[int], count: int) -> Value:
    """No wider type could hold the sum, so each element's quotient and remainder are added up apart."""
    shares = divide(x, count)
    rest = reduce_sum(x - shares * count, axes, keepdims=True)
    carry = divide(rest, count)
    mean, rest = reduce_sum(shares, axes, keepdims=True) + carry, rest - carry * count
    if x.dtype.is_unsigned:
        return mean
    # What is left, if its sign is the other one, takes the mean a step towards 0.
    down, up = (
        tosa.LOGICAL_AND(greater(mean, 0), less(rest, 0)),
        tosa.LOGICAL_AND(less(mean, 0), greater(rest, 0)),
    )
    return mean + cast(up, x.dtype) - cast(down, x.dtype)


def arg_max(x: Value, axis: int, keepdims: bool = False, last: bool = False) -> Value:
    """The int32 index of the first maximum, or of the `last`."""
    x = x if x.rank else reshape(x, [1])
    axis = normalize_axis(axis, x.rank)
    require(x.shape[axis], f"axis {axis} of {x.type} is empty")
    index = tosa.ARGMAX(reverse(x, axis) if last else x, axis=axis)
    index = x.shape[axis] - 1 - index if last else index
    return unsqueeze(index, [axis]) if keepdims else index


def arg_min(x: Value, axis: int, keepdims: bool = False, last: bool = False) -> Value:
    # Inverting the bits reverses the order of integers, and cannot overflow as negating can.
    return arg_max(-x if x.dtype.is_float else tosa.BITWISE_NOT(x), axis, keepdims, last)
