"""Weighted means of neighbouring pixels: average pools and bilinear resizes of plain values."""

import math
from dataclasses import replace

import numpy as np

from tosmith import ops
from tosmith.ir import Array, DType, Node, Value
from tosmith.ir.operators.pooling import window_sizes
from tosmith.passes.integer.grid import Grid
from tosmith.passes.integer.linear import Linear, reach, times
from tosmith.passes.integer.products import filtered

# The filter for a larger factor has so many taps that it costs more than it gains.
_FILTERED_FACTORS = (2, 4)


def average_pool(node: Node, x: Linear) -> Linear | None:
    """Unrounded, from a depthwise convolution with ones."""
    kernel, stride, pad = (node.attrs[name] for name in ("kernel", "stride", "pad"))
    sums = filtered(x, np.ones(kernel), pad=pad, stride=stride)
    return sums and times(sums, 1 / window_sizes(x.shape[1:3], kernel, stride, pad))


def average_pool_onto(node: Node, x: Linear, grid: Grid) -> Value | None:
    """TOSA's own pool, which rounds to the input's steps."""
    same = x.grid and (x.grid.scale, x.grid.dtype) == (grid.scale, grid.dtype)
    if not same or (grid.dtype is DType.INT16 and (x.zero_point or grid.zero_point)):
        return None
    if reach(x.peak) * math.prod(node.attrs["kernel"]) > 2**29:
        return None
    return node.remake(x.stored, input_zp=x.zero_point, output_zp=grid.zero_point, acc_type=DType.INT32)[0]


def bilinear_resize(node: Node, x: Linear) -> Linear | None:
    """The common enlargements repeat pixels and smooth them, because Ethos-U55 takes no bilinear RESIZE."""
    rows, columns = _smoothing(node, 0), _smoothing(node, 1)
    if rows and columns:
        repeated = ops.resize(
            x.stored, (1, 2), node.output.shape[1:3], mode="nearest", coordinates="half_pixel"
        )
        padded = ops.pad_with(repeated, [(0, 0), rows[1], columns[1], (0, 0)], "edge")
        kernel = np.outer(rows[0], columns[0])
        sums = filtered(replace(x, stored=padded, shape=padded.shape), kernel)
        return sums and times(sums, np.array(1 / kernel.sum()))
    (stored,), unit = node.remake(x.stored), node.attrs["scale"][0] * node.attrs["scale"][2]
    peak, offset = np.array(-x.stored.dtype.lowest * float(unit)), np.asarray(-x.zero_point * x.scale)
    return Linear(stored, stored.shape, np.asarray(x.scale / unit), peak, offset=offset)


def _smoothing(node: Node, axis: int) -> tuple[Array, tuple[int, int]] | None:
    """The taps that turn repeated rows (axis 0) or columns into interpolated ones, and their padding."""
    numerator, denominator = node.attrs["scale"][2 * axis : 2 * axis + 2]
    factor, offset = numerator // denominator, node.attrs["offset"][axis]
    whole = (
        numerator % denominator == 0 and node.output.shape[axis + 1] == factor * node.input.shape[axis + 1]
    )
    if not whole or factor not in _FILTERED_FACTORS:
        return None
    if offset == 0:
        return np.ones(factor), (0, factor - 1)
    if 2 * offset == denominator - numerator:  # half-pixel centres
        return np.convolve(np.ones(factor), [1, 1]), (factor // 2, factor // 2)
    return None
