"""RESIZE."""

from dataclasses import dataclass

import numpy as np

from tosmith.errors import require
from tosmith.ir.graph import Node
from tosmith.ir.limits import Level
from tosmith.ir.operator import Kind, Op, Param
from tosmith.ir.operators.rules import (
    FLOATS,
    I8,
    I16,
    I32,
    I48,
    check_counts,
    check_limit,
    check_ranks,
    is_float,
    uniform,
    widen,
)  # fmt: skip
from tosmith.ir.types import Array, Shape, TensorType

_LARGEST_SIZE = 16383
_LARGEST_NUMERATOR = 2048


@dataclass(frozen=True)
class Samples:
    """Along one axis, output k lies `fraction[k] / unit` of the way from input `low[k]` to `high[k]`."""

    low: Array
    high: Array
    fraction: Array
    unit: int

    @property
    def nearest(self) -> Array:
        return np.where(2 * self.fraction >= self.unit, self.high, self.low)


def _output_size(size: int, numerator: int, denominator: int, offset: int, border: int) -> int:
    require(numerator <= _LARGEST_NUMERATOR, f"a scale's numerator must be at most 2048, and is {numerator}")
    require(denominator < 16 * numerator, f"it must shrink by less than 16, not {denominator}/{numerator}")
    require(-numerator <= offset < 16 * numerator, f"offset {offset} is outside the range for its scale")
    require(-16 * numerator <= border < numerator, f"border {border} is outside the range for its scale")
    travel = (size - 1) * numerator - offset + border
    require(travel >= 0 and travel % denominator == 0, f"{denominator} must divide the travel of {travel}")
    count = travel // denominator + 1
    require(max(size, count) <= _LARGEST_SIZE, f"heights and widths end at {_LARGEST_SIZE}")
    return count


def samples(size: int, axis: int, scale: Shape, offset: Shape, border: Shape) -> Samples:
    """`axis` is 0 for rows and 1 for columns."""
    numerator, denominator = scale[2 * axis : 2 * axis + 2]
    count = _output_size(size, numerator, denominator, offset[axis], border[axis])
    low, fraction = np.divmod(np.arange(count) * denominator + offset[axis], numerator)
    return Samples(np.clip(low, 0, size - 1), np.clip(low + 1, 0, size - 1), fraction, numerator)


def _resized(x: TensorType, *, scale: Shape, offset: Shape, border: Shape, mode: str) -> TensorType:
    check_ranks([x], [4])
    check_counts(1, 4, scale=scale)
    require(len(offset) == len(border) == 2, "offset and border must be 2 numbers each")
    sizes = [
        _output_size(x.shape[k + 1], scale[2 * k], scale[2 * k + 1], offset[k], border[k]) for k in (0, 1)
    ]
    dtype = {I8: I32, I16: I48}.get(x.dtype, x.dtype) if mode == "BILINEAR" else x.dtype
    return TensorType(dtype, (x.shape[0], *sizes, x.shape[3]))


def _resize(x: Array, *, scale: Shape, offset: Shape, border: Shape, mode: str) -> Array:
    for axis in (1, 2):
        at = samples(x.shape[axis], axis - 1, scale, offset, border)
        if mode == "NEAREST_NEIGHBOR":
            x = x.take(at.nearest, axis)
        else:
            far = at.fraction.reshape(-1, *[1] * (3 - axis))
            mixed = widen(x).take(at.low, axis) * (at.unit - far) + widen(x).take(at.high, axis) * far
            x = mixed / at.unit if is_float(x) else mixed
    return x


def _limits(node: Node) -> None:
    scale = node.attrs["scale"]
    check_limit("a scale", [scale[0] // scale[1], scale[2] // scale[3]], Level.SCALE)


RESIZE = Op(
    "RESIZE", 64, ("input",),
    (
        Param("scale", Kind.SHAPE), Param("offset", Kind.SHAPE), Param("border", Kind.SHAPE),
        Param("mode", Kind.ENUM, choices=("NEAREST_NEIGHBOR", "BILINEAR")),
    ),
    _resized, _resize,
    {(I8, I32): "int", (I16, I48): "int16", **uniform(2, {I8: "int", I16: "int16", **FLOATS})},
    _limits,
)  # fmt: skip
