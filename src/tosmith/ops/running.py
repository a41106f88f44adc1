"""Running sums, products and the like."""

from collections.abc import Callable

import numpy as np

from tosmith.ir import Value, constant, tosa
from tosmith.ops import shaping
from tosmith.ops.elementwise import add, cast, multiply, widened
from tosmith.ops.scanning import scan
from tosmith.ops.shaping import concat, full, move_axis, narrow, normalize_axis, pad

__all__ = ["cumulative"]

Combine = Callable[[Value, Value], Value]

_NEUTRAL: dict[Combine, int] = {add: 0, tosa.ADD: 0, multiply: 1, tosa.MUL: 1}


def cumulative(op: Combine, x: Value, axis: int, exclusive: bool = False, reverse: bool = False) -> Value:
    """Each element combined with all before it, by an associative `op`.

    `exclusive` leaves out the element itself, and is for sums and products only.
    """
    axis = normalize_axis(axis, x.rank)
    if not x.size:
        return x
    total = widened(x)
    total = shaping.reverse(total, axis) if reverse else total
    if exclusive:
        total = pad(total, [(1, -1) if k == axis else (0, 0) for k in range(x.rank)], _NEUTRAL[op])
    is_float_product = x.dtype.is_float and op in (multiply, tosa.MUL)
    total = _products_in_order(total, axis) if is_float_product else _in_a_tree(op, total, axis)
    return cast(shaping.reverse(total, axis) if reverse else total, x.dtype)


def _products_in_order(x: Value, axis: int) -> Value:
    """In a tree, the product of a few neighbours can overflow or vanish where no running product does."""
    if x.data is not None:
        with np.errstate(all="ignore"):
            return constant(np.cumprod(x.data, axis))

    def step(_: Value, state: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        product = state[0] * rows[0]
        return [product], [product]

    steps = move_axis(x, axis, 0)
    _, (products,) = scan(step, [full(steps.shape[1:], 1, x.dtype)], [steps], x.shape[axis])
    return move_axis(products, 0, axis)


def _in_a_tree(op: Combine, total: Value, axis: int) -> Value:
    """In log₂ steps."""
    count = total.shape[axis]
    for bit in range((count - 1).bit_length()):
        done = 1 << bit
        rest = op(narrow(total, axis, 0, count - done), narrow(total, axis, done, count - done))
        total = concat([narrow(total, axis, 0, done), rest], axis)
    return total
