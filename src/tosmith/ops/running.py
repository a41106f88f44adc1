"""Running sums, products and the like."""

from collections.abc import Callable

from tosmith.ir import Value, tosa
from tosmith.ops import shaping
from tosmith.ops.elementwise import add, cast, multiply, widened
from tosmith.ops.shaping import concat, narrow, normalize_axis, pad

__all__ = ["cumulative"]

Combine = Callable[[Value, Value], Value]

_NEUTRAL: dict[Combine, int] = {add: 0, tosa.ADD: 0, multiply: 1, tosa.MUL: 1}


def cumulative(op: Combine, x: Value, axis: int, exclusive: bool = False, reverse: bool = False) -> Value:
    """Each element combined with all before it, in log₂ steps of an associative `op`.

    `exclusive` leaves out the element itself, and is for sums and products only.
    """
    axis = normalize_axis(axis, x.rank)
    count = x.shape[axis]
    if not x.size:
        return x
    total = widened(x)
    total = shaping.reverse(total, axis) if reverse else total
    if exclusive:
        total = pad(total, [(1, -1) if k == axis else (0, 0) for k in range(x.rank)], _NEUTRAL[op])
    for bit in range((count - 1).bit_length()):
        done = 1 << bit
        rest = op(narrow(total, axis, 0, count - done), narrow(total, axis, done, count - done))
        total = concat([narrow(total, axis, 0, done), rest], axis)
    return cast(shaping.reverse(total, axis) if reverse else total, x.dtype)
