"""Pools over [N, *spatial, C] with one to three spatial axes.

What one TOSA pool cannot do (dilation, a third axis, a very long kernel) is done an axis at a time.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tosmith.errors import require
from tosmith.ir import DType, Level, Op, Value, constant, reserve, tosa
from tosmith.ops.checks import check_parts
from tosmith.ops.division import sqrt
from tosmith.ops.elementwise import add, cast, maximum, wide_float
from tosmith.ops.functions import power
from tosmith.ops.indexing import gather
from tosmith.ops.reduction import arg_max
from tosmith.ops.shaping import narrow, pad, reshape, squeeze, unsqueeze
from tosmith.ops.windows import UNIT, Pads, Window, as_column, fitted, from_column, slide

__all__ = ["arg_max_pool", "avg_pool", "local_response_norm", "max_pool", "sum_pool"]


def max_pool(
    x: Value,
    *,
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Value:
    windows = slide(x, kernel, strides, pads, dilations, ceil_mode)
    if x.dtype.is_integer and x.dtype.bits >= 32:  # TOSA has no pool for these
        check_parts(sum(kernel), "taps")
    if _is_one_pool(windows):
        return _max(x, windows)
    return _axis_by_axis(x, windows, _max, maximum)


def avg_pool(
    x: Value,
    *,
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int] | None = None,
    ceil_mode: bool = False,
    count_pads: bool = False,
    zero_point: int = 0,
) -> Value:
    """`count_pads` counts the pads as zeros, but never what `ceil_mode` adds beyond them.

    An int8 average rounds its ties away from `zero_point`.
    """
    windows = slide(x, kernel, strides, pads, dilations, ceil_mode)
    if count_pads:
        x, windows = _with_zeros(x, windows, [after for _, after in pads])
    if _is_one_pool(windows) and all(max(w.before, w.after) < w.kernel for w in windows):
        return _mean(x, windows, zero_point)
    require(
        x.dtype.is_float,
        f"an average of {x.dtype} must be an undilated 2-D pool, padded less than its kernel",
    )
    reserve("the divisors of its averages", 8 * math.prod(window.count for window in windows))
    counts = functools.reduce(np.multiply.outer, [window.inside.sum(1) for window in windows])
    return cast(_sum(wide_float(x), windows) * (1 / np.maximum(counts, 1))[..., None], x.dtype)


def sum_pool(
    x: Value,
    *,
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Value:
    return cast(_sum(wide_float(x), slide(x, kernel, strides, pads, dilations, ceil_mode)), x.dtype)


def arg_max_pool(
    x: Value,
    *,
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int] | None = None,
    ceil_mode: bool = False,
    column_major: bool = False,
) -> Value:
    """Where each window's first maximum is, as an int32 index into the flattened spatial axes."""
    windows = slide(x, kernel, strides, pads, dilations, ceil_mode)
    counts, taps = [window.count for window in windows], math.prod(kernel)
    outputs, axes = math.prod(counts), len(windows)
    reserve(f"the indices of {outputs} windows of {taps} taps", 8 * outputs * taps)
    coordinates = []
    for axis, window in enumerate(windows):
        require(window.inside.any(1).all(), "a window holds only padding, so its maximum has no index")
        # A tap on padding reads the nearest tap that is not, which leaves the first maximum where it was.
        first = window.inside.argmax(1, keepdims=True)
        nearest = np.clip(np.arange(window.kernel), first, first + window.inside.sum(1, keepdims=True) - 1)
        others = [k for k in range(2 * axes) if k % axes != axis]
        coordinates.append(np.expand_dims(np.take_along_axis(window.positions, nearest, 1), others))
    sizes, channels = x.shape[1:-1], x.shape[-1]
    reads = np.ravel_multi_index(coordinates, sizes).reshape(outputs, taps)
    names = np.ravel_multi_index(coordinates, sizes, order="F" if column_major else "C").ravel()
    under = gather(reshape(x, (x.shape[0], math.prod(sizes), channels)), constant(reads, DType.INT32), 1)
    winners = arg_max(under, 2) + np.arange(outputs)[:, None] * taps
    return reshape(gather(constant(names, DType.INT32), winners, 0), (x.shape[0], *counts, channels))


def local_response_norm(
    x: Value, *, before: int, after: int, bias: float, alpha: float, beta: float
) -> Value:
    """x / (bias + alpha × Σ x²)^beta, summed from `before` back to `after` ahead on the last axis."""
    require(min(before, after) >= 0, f"the window must hold its own channel, and reaches {[before, after]}")
    wide, channels = wide_float(x), x.shape[-1]
    if beta == 0 or not x.size:
        return x
    before, after = min(before, channels - 1), min(after, channels - 1)
    check_parts(before + after + 1, "neighbouring channels")
    squares = pad(wide * wide, [*[(0, 0)] * (x.rank - 1), (before, after)])
    shifted = (narrow(squares, -1, start, channels) for start in range(before + after + 1))
    base = functools.reduce(add, shifted) * alpha + bias
    if beta in (0.5, 0.75):  # nearly every model's, and much cheaper than a power
        root = tosa.RSQRT(base)
        factor = root if beta == 0.5 else root * sqrt(root)
    elif min(bias, alpha) < 0:  # a negative base still has whole powers
        factor = power(base, -beta)
    else:
        factor = tosa.EXP(tosa.LOG(base) * -beta)  # POW is undefined for an infinite or NaN base
    return cast(wide * factor, x.dtype)


def _is_one_pool(windows: Sequence[Window]) -> bool:
    return len(windows) <= 2 and all(w.dilation == 1 and w.kernel <= Level.KERNEL for w in windows)


def _with_zeros(x: Value, windows: Sequence[Window], afters: Sequence[int]) -> tuple[Value, list[Window]]:
    """Make the padding part of the input, up to `afters` at the far ends."""
    widths = [
        (window.before, min(window.after, after)) for window, after in zip(windows, afters, strict=True)
    ]
    x = pad(x, [(0, 0), *widths, (0, 0)])
    return x, [
        replace(window, size=size, before=0) for window, size in zip(windows, x.shape[1:-1], strict=True)
    ]


def _pool(op: Op, x: Value, windows: Sequence[Window], fill: float, **attrs: DType | int) -> Value:
    if len(windows) == 1:
        return squeeze(_pool(op, unsqueeze(x, [1]), [UNIT, *windows], fill, **attrs), [1])
    kernel, stride = [window.kernel for window in windows], [window.stride for window in windows]
    x, padding = fitted(x, windows, fill, [taps - 1 for taps in kernel])
    return x if kernel == stride == [1, 1] else op(x, kernel=kernel, stride=stride, pad=padding, **attrs)


def _max(x: Value, windows: Sequence[Window]) -> Value:
    return _pool(tosa.MAX_POOL2D, x, windows, x.dtype.lowest)


def _mean(x: Value, windows: Sequence[Window], zero_point: int = 0) -> Value:
    accumulator = DType.INT32 if x.dtype.is_integer else DType.FP16 if x.dtype.bits == 8 else DType.FP32
    return _pool(
        tosa.AVG_POOL2D, x, windows, 0, acc_type=accumulator, input_zp=zero_point, output_zp=zero_point
    )


def _sum(x: Value, windows: Sequence[Window]) -> Value:
    if not _is_one_pool(windows):
        return _axis_by_axis(x, windows, _sum, add)
    mean = _mean(*_with_zeros(x, windows, [window.after for window in windows]))
    taps = math.prod(window.kernel for window in windows)
    return mean * taps if taps > 1 else mean


def _axis_by_axis(
    x: Value,
    windows: Sequence[Window],
    pool: Callable[[Value, Sequence[Window]], Value],
    combine: Callable[[Value, Value], Value],
) -> Value:
    """Along each axis, `pool` takes runs of adjacent taps and `combine` joins the runs."""
    for axis, window in enumerate(windows, 1):
        column, run = as_column(x, axis), Level.KERNEL if window.dilation == 1 else 1
        check_parts(-(-window.kernel // run), "runs of taps")
        runs = [window.part(first, run) for first in range(0, window.kernel, run)]
        parts = [pool(column, [each, UNIT]) for each in runs if each.spans_input]
        x = from_column(
            functools.reduce(combine, parts or [pool(column, [window.part(0, 1), UNIT])]), x, axis
        )
    return x
