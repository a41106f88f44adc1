"""Elementwise functions of one quantized value, known by their result at each of its levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tosmith import ops
from tosmith.errors import ExecutionError
from tosmith.ir import Array, DType, Node, Value, constant, tosa
from tosmith.passes.integer.grid import Grid, array_of
from tosmith.passes.simplification import scalar

# In int16 steps, a quarter of an int8's. Interpolation misses by more at a jump or a pole.
_LARGEST_MISS = 64


@dataclass(frozen=True)
class Curve:
    """`samples` has an element for each value that `stored` can have, from the lowest up."""

    stored: Value
    samples: Array


def applied(node: Node, curves: Sequence[Curve | None]) -> Curve | None:
    """An elementwise node's result, if its operands are curves of one value and scalar constants."""
    sources = {curve.stored for curve in curves if curve}
    if not node.op.elementwise or len(sources) != 1 or (stored := sources.pop()).shape != node.output.shape:
        return None
    operands = []
    for x, curve in zip(node.inputs, curves, strict=True):
        if not curve and scalar(x) is None:
            return None
        operands.append(curve.samples if curve else array_of(x).flat[:1])
    try:
        return Curve(stored, node.op.run(node, operands)[0])
    except ExecutionError:  # at a level that the model may never reach
        return None


def tabulate(curve: Curve, grid: Grid) -> Value | None:
    x, wanted = curve.stored, grid.nearest(curve.samples)
    codes = Grid(1.0, 0, x.dtype).codes
    if x.dtype is grid.dtype:
        low, high = wanted.min(), wanted.max()
        if np.array_equal(wanted, np.clip(codes, low, high)):
            return ops.clamp(x, low, high)
        if x.dtype is DType.INT8:
            return tosa.TABLE(x, table=wanted)
    # Unrounded steps interpolate best, and a NaN must give what it quantizes to.
    real = curve.samples.astype(np.float64) / grid.scale + grid.zero_point
    steps = np.clip(np.nan_to_num(real, nan=grid.dtype.lowest), grid.dtype.lowest, grid.dtype.highest)
    steps = wanted if x.dtype is DType.INT8 else steps

    def table(stored: Value) -> Value:
        return ops.tabulated(lambda at: np.interp(at, codes, steps), stored, (1.0, 0), (1.0, 0), grid.dtype)

    miss = np.abs(array_of(table(constant(codes))).astype(np.int32) - wanted).max()
    return table(x) if miss <= (_LARGEST_MISS if grid.dtype is DType.INT16 else 1) else None


def requantize(stored: Value, old: Grid, new: Grid) -> Value:
    """RESCALE rounds ties up, so a table takes its place where that shows."""

    def rescaled(x: Value) -> Value:
        ratio = old.scale / new.scale
        return ops.rescale(x, ratio, new.dtype, input_zp=old.zero_point, output_zp=new.zero_point)

    if old.dtype is new.dtype is DType.INT8:
        wanted = new.nearest(old.levels)
        if not np.array_equal(array_of(rescaled(constant(old.codes))), wanted):
            return tosa.TABLE(stored, table=wanted)
    return rescaled(stored)
