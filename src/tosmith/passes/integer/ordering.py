"""Operators that pick among their operands' elements, or compare them. Quantizing keeps their order."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tosmith import ops
from tosmith.ir import Array, DType, Node, Value, constant, tosa
from tosmith.passes.integer.grid import Grid, array_of
from tosmith.passes.integer.linear import Linear, Term, in_steps, reach, step_for

_PICKING = (
    tosa.CLAMP, tosa.MAXIMUM, tosa.MAX_POOL2D, tosa.MINIMUM, tosa.REDUCE_MAX, tosa.REDUCE_MIN, tosa.SELECT,
)  # fmt: skip


def picks(node: Node) -> bool:
    """Whether each element of the result is one of the operands' elements, or one of `numbers`."""
    nearest = node.op is tosa.RESIZE and node.attrs["mode"] == "NEAREST_NEIGHBOR"
    return node.op.moves_data or node.op in _PICKING or nearest


def numbers(node: Node) -> dict[str, float]:
    return {name: node.attrs[name] for name in ("pad_const", "min_val", "max_val") if name in node.attrs}


def picked(node: Node, operands: Sequence[Value], stored: Callable[[float], int]) -> Value:
    """The node on integers of one scale. `stored` gives the integer for a real number."""
    attrs = {name: stored(number) for name, number in numbers(node).items()}
    dtype = operands[-1].dtype
    if node.op is tosa.CLAMP and dtype is DType.INT32:
        x = ops.maximum(operands[0], attrs["min_val"]) if node.attrs["min_val"] > -math.inf else operands[0]
        return ops.minimum(x, attrs["max_val"]) if node.attrs["max_val"] < math.inf else x
    if node.op is tosa.CLAMP:
        return ops.clamp(operands[0], attrs["min_val"], attrs["max_val"])
    if node.op in (tosa.MAXIMUM, tosa.MINIMUM):  # they take only int32
        return ops.rescale(node.op(*(ops.rescale(x, 1, DType.INT32) for x in operands)), 1, dtype)
    return node.op(*operands, **{**node.attrs, **attrs})


def picked_onto(node: Node, operands: Sequence[Value], grid: Grid) -> Value:
    return picked(node, operands, lambda number: int(grid.nearest(number)))


def holds_numbers(node: Node, grid: Grid) -> bool:
    """Whether the node's result stays on the grid of its varying operands."""
    low, high = grid.levels[[0, -1]]
    idle = {"min_val": lambda bound: bound <= low, "max_val": lambda bound: bound >= high}
    return all(
        grid.holds(number) or (name in idle and idle[name](number)) for name, number in numbers(node).items()
    ) and all(grid.holds(x.data) for x in node.inputs if x.data is not None and x.dtype.is_float)


def compared(node: Node, terms: Sequence[Term]) -> Value | None:
    """Exactly as the floats compare, or None."""
    varying = [term for term in terms if isinstance(term, Linear)]
    grids = [term.grid for term in varying if term.grid]
    if len(grids) < len(varying):
        return None
    if len(grids) == 1:
        doubled = ops.rescale(varying[0].stored, 2, DType.INT32)
        return node.op(*(doubled if isinstance(x, Linear) else _places(x, grids[0]) for x in terms))
    step = step_for(varying, max(map(reach, varying)))
    codes = [array_of(in_steps(Linear.on(grid, constant(grid.codes)), step).stored) for grid in grids]
    if not np.array_equal(_ranks(codes), _ranks([grid.levels for grid in grids])):
        return None
    return node.op(*(in_steps(term, step).stored for term in varying))


def _places(real: Array, grid: Grid) -> Value:
    """Twice the stored value of a level, and the odd number between two for a number between them."""
    below, above = np.searchsorted(grid.levels, real, "left"), np.searchsorted(grid.levels, real, "right")
    return constant(below + above - 1 + 2 * grid.dtype.lowest, DType.INT32)


def _ranks(arrays: Sequence[Array]) -> Array:
    return np.unique(np.concatenate(arrays), return_inverse=True)[1]
