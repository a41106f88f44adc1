"""AVG_POOL2D and MAX_POOL2D."""

import functools
import math
from typing import Any

import numpy as np

from tosmith.errors import require
from tosmith.ir.graph import Node
from tosmith.ir.operator import NAN_MODE, Kind, Op, Param
from tosmith.ir.operators.elementwise import larger
from tosmith.ir.operators.layout import pairs
from tosmith.ir.operators.rules import (
    BF16,
    F16,
    F32,
    FLOATS,
    FP8,
    I8,
    I16,
    I32,
    check_ranks,
    check_zero_point,
    fitting,
    is_float,
    reciprocal_scale,
    scale_32,
    uniform,
    widen,
)  # fmt: skip
from tosmith.ir.operators.window import check_window_limits, taps, window_counts, window_effort
from tosmith.ir.types import Array, DType, Shape, TensorType

_GEOMETRY = (Param("kernel", Kind.INTS), Param("stride", Kind.INTS), Param("pad", Kind.INTS))


def _pooled(x: TensorType, *, kernel: Shape, stride: Shape, pad: Shape, **attrs: Any) -> TensorType:
    check_ranks([x], [4])
    for name in ("input_zp", "output_zp"):
        check_zero_point(x.dtype, name, attrs.get(name, 0))
    counts = window_counts(x.shape[1:3], kernel, pad, stride, (1, 1))
    inside = all(max(edges) < size for edges, size in zip(pairs(pad), kernel, strict=True))
    require(inside, f"padding {list(pad)} must be smaller than the kernel {list(kernel)}")
    return TensorType(x.dtype, (x.shape[0], *counts, x.shape[3]))


def _limits(node: Node) -> None:
    check_window_limits(node.attrs["kernel"], node.attrs["pad"], node.attrs["stride"])


def _effort(node: Node) -> int:
    kernel = node.attrs["kernel"]
    return window_effort(node.input.shape, kernel, node.attrs["pad"], node.output.size * math.prod(kernel))


def _max_pool(x: Array, *, kernel: Shape, stride: Shape, pad: Shape, nan_mode: str) -> Array:
    neutral = np.nan if is_float(x) and nan_mode == "IGNORE" else DType.of(x.dtype).lowest
    windows = (under for _, under in taps(widen(x), kernel, pad, stride, (1, 1), neutral))
    return functools.reduce(functools.partial(larger, nan_mode=nan_mode), windows)


MAX_POOL2D = Op(
    "MAX_POOL2D", 8, ("input",), (*_GEOMETRY, NAN_MODE), _pooled, _max_pool,
    uniform(2, {I8: "int", I16: "int16", **FP8, **FLOATS}), _limits, _effort,
)  # fmt: skip


def window_sizes(sizes: Shape, kernel: Shape, stride: Shape, pad: Shape) -> Array:
    """How many elements of each window lie inside the input, as [1, OH, OW, 1]."""
    counts = window_counts(sizes, kernel, pad, stride, (1, 1))
    starts = [
        np.arange(count) * step - edge for count, step, edge in zip(counts, stride, pad[::2], strict=True)
    ]
    rows, columns = (
        np.minimum(start + reach, size) - np.maximum(start, 0)
        for start, reach, size in zip(starts, kernel, sizes, strict=True)
    )
    return np.outer(rows, columns)[None, :, :, None]


def _average_pool(
    x: Array, *, input_zp: int, output_zp: int, kernel: Shape, stride: Shape, pad: Shape, acc_type: DType
) -> Array:
    sums = np.asarray(sum(under for _, under in taps(widen(x) - input_zp, kernel, pad, stride, (1, 1))))
    counts = window_sizes(x.shape[1:3], kernel, stride, pad)
    if is_float(x):
        return np.asarray(sums / counts)
    dtype = DType.of(x.dtype)
    means = scale_32(fitting(sums, I32), *reciprocal_scale(counts))
    return np.asarray(np.clip(means + output_zp, dtype.lowest, dtype.highest))


AVG_POOL2D = Op(
    "AVG_POOL2D", 2, ("input",),
    (
        Param("input_zp", Kind.SCALAR, 0), Param("output_zp", Kind.SCALAR, 0), *_GEOMETRY,
        Param("acc_type", Kind.DTYPE),
    ),
    _pooled, _average_pool,
    {
        (I8, I8, I32): "int",
        (I16, I16, I32): "int16",
        **{(dtype, dtype, F16): need for dtype, need in FP8.items()},
        (F16, F16, F16): "fp",
        (F16, F16, F32): "fp",
        (BF16, BF16, F32): "bf16",
        (F32, F32, F32): "fp",
    },
    _limits, _effort,
)  # fmt: skip
