"""The Reduce operators, ArgMax and ArgMin."""

import math
from collections.abc import Callable, Sequence

from tosmith import ops
from tosmith.frontends.context import static_ints
from tosmith.frontends.onnx.registry import converts
from tosmith.ir import DType, Value, tosa

_LONGEST_ROOT = 3e9  # whose square fits int64

Axes = Sequence[int]
# Reduces the axes to size 1.
Reduction = Callable[[Value, Axes], Value]


def _reduces(op: str, *, axes_input_since: int = 18) -> Callable[[Reduction], Reduction]:
    """Registers both forms of an operator: with `axes` as an attribute, and as an input."""

    def register(function: Reduction) -> Reduction:
        @converts(op)
        def by_attribute(x: Value, *, axes: Axes = (), keepdims: int = 1) -> Value:
            chosen = ops.normalize_axes(axes or range(x.rank), x.rank)
            reduced = ops.cast(function(x, chosen), x.dtype)
            return reduced if keepdims else ops.squeeze(reduced, chosen)

        @converts(op, since=axes_input_since)
        def by_input(
            x: Value, axes: Value | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
        ) -> Value:
            chosen = static_ints(axes, "axes") if axes else []
            if noop_with_empty_axes and not chosen:  # the squares, logarithms and the like still apply
                return ops.cast(function(x, ()), x.dtype)
            return by_attribute(x, axes=chosen, keepdims=keepdims)

        return function

    return register


@_reduces("ReduceSum", axes_input_since=13)
def total(x: Value, axes: Axes) -> Value:
    return ops.reduce_sum(x, axes, keepdims=True)


@_reduces("ReduceMean")
def mean(x: Value, axes: Axes) -> Value:
    return ops.reduce_mean(x, axes, keepdims=True) if axes else x


@_reduces("ReduceProd")
def product(x: Value, axes: Axes) -> Value:
    return ops.reduce(tosa.REDUCE_PRODUCT, ops.widened(x), axes, keepdims=True)


@_reduces("ReduceMax")
def largest(x: Value, axes: Axes) -> Value:
    return ops.reduce(tosa.REDUCE_ANY if x.dtype is DType.BOOL else tosa.REDUCE_MAX, x, axes, keepdims=True)


@_reduces("ReduceMin")
def smallest(x: Value, axes: Axes) -> Value:
    return ops.reduce(tosa.REDUCE_ALL if x.dtype is DType.BOOL else tosa.REDUCE_MIN, x, axes, keepdims=True)


@_reduces("ReduceSumSquare")
def sum_of_squares(x: Value, axes: Axes) -> Value:
    x = ops.widened(x)
    return total(x * x, axes)


@_reduces("ReduceL1")
def l1_norm(x: Value, axes: Axes) -> Value:
    return total(ops.absolute(x), axes)


@_reduces("ReduceL2")
def l2_norm(x: Value, axes: Axes) -> Value:
    squares = sum_of_squares(ops.as_exact_real(x), axes)
    root = ops.square_root(squares, exact=x.dtype.is_integer)  # integers truncate it
    if x.dtype.is_float or x.dtype.bits < 32:
        return root
    # A file has only a float32 for this root. One of Newton's steps in integers restores its last bits.
    is_short, estimate = ops.less(root, _LONGEST_ROOT), ops.cast(root, DType.INT64)
    square, guess = sum_of_squares(ops.cast(x, DType.INT64), axes), ops.maximum(estimate, 1)
    whole = ops.divide(guess + ops.divide(square, guess), 2)
    whole = whole - ops.cast(ops.greater(whole * whole, square), DType.INT64)
    return ops.where(is_short, ops.cast(whole, x.dtype), ops.cast(root, x.dtype))


@_reduces("ReduceLogSum")
def log_sum(x: Value, axes: Axes) -> Value:
    return tosa.LOG(total(ops.as_real(x), axes))


@_reduces("ReduceLogSumExp")
def log_sum_exp(x: Value, axes: Axes) -> Value:
    x = ops.as_real(x)
    peak = largest(x, axes)
    shift = ops.where(ops.less(ops.absolute(peak), math.inf), peak, 0)  # ∞ − ∞ would be NaN
    return log_sum(tosa.EXP(x - shift), axes) + shift


@converts("ArgMax")
def arg_max(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
    return ops.cast(ops.arg_max(x, axis, bool(keepdims), bool(select_last_index)), DType.INT64)


@converts("ArgMin")
def arg_min(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
    return ops.cast(ops.arg_min(x, axis, bool(keepdims), bool(select_last_index)), DType.INT64)
