"""Writing elements by index.

Indices may repeat: without a reduction the last update wins. TOSA's SCATTER leaves that undefined, so the
updates are sorted by place, each run of one place is combined into its last, and the rest go to spare rows.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tosmith.errors import require
from tosmith.ir import Array, DType, Value, format_shape, tosa
from tosmith.ops.checks import check_choice
from tosmith.ops.division import divide
from tosmith.ops.elementwise import add, cast, equal, less, maximum, minimum, multiply, where
from tosmith.ops.indexing import beside_indices, check_indices, flat_places, positions
from tosmith.ops.remainders import floor_divide
from tosmith.ops.shaping import concat, full, move_axis, narrow, normalize_axis, pad, reshape, unsqueeze
from tosmith.ops.sorting import top_k

__all__ = ["overwrite", "scatter_elements", "scatter_nd"]

_COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "none": lambda _, update: update,
    "add": add,
    "mul": multiply,
    "max": maximum,
    "min": minimum,
}
_NEUTRAL = {"add": 0, "mul": 1}
_ON_BOOLS = {"add": "max", "mul": "min"}


def scatter_nd(
    x: Value, indices: Value, updates: Value, reduction: str = "none", *, negative: bool = True
) -> Value:
    """The last axis of `indices` holds coordinates on the leading axes of `x`.

    The reduction is none, add, mul, max, min or mean, and counts the element of `x` too.
    """
    check_indices(indices)
    require(indices.rank and indices.shape[-1] <= x.rank, f"the indices {indices.type} do not fit {x.type}")
    dims, rest = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    _check_updates(x, updates, (*indices.shape[:-1], *rest), reduction)
    if not updates.size:
        return x
    places = reshape(flat_places(indices, dims, negative), (1, -1))
    if places.data is not None and dims and reduction == "none" and (box := _as_box(places.data[0], dims)):
        return overwrite(x, reshape(updates, (*box[1], *rest)), box[0])
    width = math.prod(rest)
    rows, updates = reshape(x, (1, -1, width)), reshape(updates, (1, -1, width))
    return reshape(_scatter(rows, places, updates, reduction), x.shape)


def scatter_elements(
    x: Value, indices: Value, updates: Value, axis: int, reduction: str = "none", *, negative: bool = True
) -> Value:
    """The inverse of `gather_elements`, with the reductions of `scatter_nd`."""
    axis = normalize_axis(axis, x.rank)
    lanes = move_axis(beside_indices(x, indices, axis), axis, -1)
    _check_updates(x, updates, indices.shape, reduction)
    if not updates.size:
        return x
    count, shape = x.shape[axis], (-1, indices.shape[axis], 1)
    require(count, f"axis {axis} of {x.type} is empty")
    indices, updates = (reshape(move_axis(operand, axis, -1), shape) for operand in (indices, updates))
    rows = _scatter(
        reshape(lanes, (-1, count, 1)), flat_places(indices, [count], negative), updates, reduction
    )
    return overwrite(x, move_axis(reshape(rows, lanes.shape), -1, axis), [0] * x.rank)


def overwrite(x: Value, block: Value, starts: Sequence[int]) -> Value:
    """`x` with `block` in place of the elements from `starts` on, which are for the leading axes."""
    crops = [x]
    for axis, start in enumerate(starts):
        crops.append(narrow(crops[-1], axis, start, block.shape[axis]))
    for axis, start in reversed(list(enumerate(starts))):
        around, end = crops[axis], start + block.shape[axis]
        block = concat(
            [narrow(around, axis, 0, start), block, narrow(around, axis, end, x.shape[axis] - end)], axis
        )
    return block


def _check_updates(x: Value, updates: Value, shape: tuple[int, ...], reduction: str) -> None:
    check_choice("the reduction", reduction, [*_COMBINE, "mean"])
    require(
        (updates.dtype, updates.shape) == (x.dtype, shape),
        f"the updates must be {x.dtype}{format_shape(shape)}, and are {updates.type}",
    )


def _as_box(places: Array, dims: Sequence[int]) -> tuple[list[int], list[int]] | None:
    """The corner and the sizes of the box that the places fill in row-major order."""
    points = np.stack(np.unravel_index(places, dims), -1)
    sizes = (points[-1] - points[0] + 1).tolist()
    if min(sizes) < 1 or math.prod(sizes) != len(points):
        return None
    fills = np.array_equal(points - points[0], np.indices(sizes).reshape(len(sizes), -1).T)
    return (points[0].tolist(), sizes) if fills else None


def _scatter(rows: Value, places: Value, updates: Value, reduction: str) -> Value:
    """The operands are shaped as SCATTER's."""
    if reduction == "none":
        return _combined(rows, places, updates, reduction)
    dtype = rows.dtype
    if dtype is DType.BOOL:
        require(reduction != "mean", "booleans have no mean")
        reduction = _ON_BOOLS.get(reduction, reduction)
    if dtype.bits < 32 or (reduction == "mean" and dtype is DType.INT32):
        wide = DType.FP32 if dtype.is_float else DType.INT32 if dtype.bits < 32 else DType.INT64
        rows, updates = cast(rows, wide), cast(updates, wide)
    if reduction != "mean":
        return cast(_combined(rows, places, updates, reduction), dtype)
    # A column of ones counts the terms of each sum.
    width = rows.shape[2]
    rows, updates = (pad(operand, [(0, 0), (0, 0), (0, 1)], 1) for operand in (rows, updates))
    sums = _combined(rows, places, updates, "add")
    quotient = divide if dtype.is_float else floor_divide
    return cast(quotient(narrow(sums, 2, 0, width), narrow(sums, 2, width, 1)), dtype)


def _combined(rows: Value, places: Value, updates: Value, reduction: str) -> Value:
    count, combine = places.shape[1], _COMBINE[reduction]
    if count == 1 or (places.data is not None and np.diff(np.sort(places.data)).all()):
        return tosa.SCATTER(rows, places, combine(tosa.GATHER(rows, places), updates))
    places, order = top_k(places, count, 1, largest=False)
    updates = tosa.GATHER(updates, order)
    if reduction != "none":
        updates = combine(tosa.GATHER(rows, places), _running_totals(places, updates, reduction))
    is_outdone = equal(places, pad(places, [(0, 0), (-1, 1)], -1))
    # The spare rows come first, so that a place past the end is still out of range.
    places = where(less(places, 0), rows.shape[1], places)
    spared = pad(rows, [(0, 0), (count, 0), (0, 0)])
    written = tosa.SCATTER(spared, where(is_outdone, positions(count), places + count), updates)
    return narrow(written, 1, count, rows.shape[1])


def _running_totals(places: Value, updates: Value, reduction: str) -> Value:
    """A log-step scan that starts anew wherever the sorted places change."""
    for bit in range((places.shape[1] - 1).bit_length()):
        shift = (1 << bit, -(1 << bit))
        in_run = unsqueeze(equal(places, pad(places, [(0, 0), shift], -1)), [2])
        if in_run.data is not None and not in_run.data.any():
            break
        idle = full((), _NEUTRAL[reduction], updates.dtype) if reduction in _NEUTRAL else updates
        updates = _COMBINE[reduction](where(in_run, pad(updates, [(0, 0), shift, (0, 0)]), idle), updates)
    return updates
