"""Picking elements by index."""

import math
from collections.abc import Sequence

import numpy as np

from tosmith.errors import ConversionError, require
from tosmith.ir import Array, DType, Operand, Value, constant, reserve, tosa
from tosmith.ops.elementwise import cast, equal, greater_equal, less, where
from tosmith.ops.reduction import reduce, reduce_sum
from tosmith.ops.shaping import (
    broadcast_to,
    full,
    move_axis,
    normalize_axis,
    reshape,
    strided_slice,
    unsqueeze,
)

__all__ = ["gather", "gather_elements", "gather_nd", "one_hot", "positions", "reverse_sequence"]


def gather(x: Value, indices: Value, axis: int, batch_dims: int = 0) -> Value:
    """`np.take` along `axis`, for each index of the `batch_dims` leading axes that both operands share.

    A negative index counts from the end. One that is out of range is refused if it is a constant, and is
    otherwise left to the engine.
    """
    check_indices(indices)
    axis = normalize_axis(axis, x.rank)
    require(
        0 <= batch_dims <= axis and x.shape[:batch_dims] == indices.shape[:batch_dims],
        f"{x.type} and its indices {indices.type} do not share {batch_dims} axes before axis {axis}",
    )
    count = x.shape[axis]
    shape = (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
    if not math.prod(shape):
        return full(shape, 0, x.dtype)
    require(count, f"axis {axis} of {x.type} is empty")
    places = from_start(indices, count)
    if places.data is not None and not batch_dims and (part := _as_slice(places.data.ravel())):
        return reshape(strided_slice(x, [slice(None)] * axis + [part]), shape)

    # GATHER takes [N, K, C] and [N, W]. Repeating the indices over N costs less than transposing `x`.
    batch, outer = math.prod(x.shape[:batch_dims]), math.prod(x.shape[batch_dims:axis])
    width = indices.size // batch
    places = reshape(broadcast_to(reshape(places, (batch, 1, width)), (batch, outer, width)), (-1, width))
    rows = reshape(cast(x, DType.INT8) if x.dtype is DType.BOOL else x, (batch * outer, count, -1))
    return cast(reshape(tosa.GATHER(rows, places), shape), x.dtype)


def gather_nd(x: Value, indices: Value, batch_dims: int = 0) -> Value:
    """The last axis of `indices` holds coordinates on the axes of `x` that follow the shared ones."""
    check_indices(indices)
    require(
        0 <= batch_dims < indices.rank and batch_dims + indices.shape[-1] <= x.rank,
        f"the indices {indices.type} are no coordinates in {x.type} after {batch_dims} batch axes",
    )
    end = batch_dims + indices.shape[-1]
    dims = x.shape[batch_dims:end]
    rows = reshape(x, (*x.shape[:batch_dims], math.prod(dims), *x.shape[end:]))
    return gather(rows, flat_places(indices, dims), batch_dims, batch_dims)


def gather_elements(x: Value, indices: Value, axis: int) -> Value:
    """`np.take_along_axis`, where the other axes of `indices` may be shorter than those of `x`."""
    axis = normalize_axis(axis, x.rank)
    x = beside_indices(x, indices, axis)
    if not indices.size:
        return full(indices.shape, 0, x.dtype)
    outer, count, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    require(count, f"axis {axis} of {x.type} is empty")
    places = reshape(from_start(indices, count), (outer, -1, inner))
    places = places * inner + positions(inner) if inner > 1 else places
    return reshape(tosa.GATHER(reshape(x, (outer, -1, 1)), reshape(places, (outer, -1))), indices.shape)


def one_hot(indices: Value, depth: int, on: Operand, off: Operand, axis: int) -> Value:
    """`axis` counts in the result. An index outside 0 to `depth` − 1, negative ones too, gives all `off`."""
    check_indices(indices)
    require(depth >= 0, f"the depth must not be negative, and is {depth}")
    axis = normalize_axis(axis, indices.rank + 1)
    indices = cast(indices, DType.INT32) if indices.dtype.bits < 32 else indices
    classes = reshape(cast(positions(depth), indices.dtype), (depth, *[1] * (indices.rank - axis)))
    return where(equal(unsqueeze(indices, [axis]), classes), on, off)


def reverse_sequence(x: Value, lengths: Value, seq_axis: int, batch_axis: int) -> Value:
    """Reverses the first `lengths[k]` steps of each sequence k."""
    seq_axis, batch_axis = normalize_axis(seq_axis, x.rank), normalize_axis(batch_axis, x.rank)
    require(seq_axis != batch_axis, f"the sequence and batch axes must differ, and are both {seq_axis}")
    batch, count = x.shape[batch_axis], x.shape[seq_axis]
    require(
        lengths.dtype.is_integer and lengths.shape == (batch,),
        f"the lengths must be {batch} integers, and are {lengths.type}",
    )
    if lengths.data is not None:
        unfit = lengths.data[(lengths.data < 0) | (lengths.data > count)]
        require(not unfit.size, f"the lengths must be from 0 to {count}, and include {unfit[:1].tolist()}")
    steps = positions(count)
    mirrored = reshape(cast(lengths, DType.INT32), (batch, 1)) - (steps + 1)
    places = where(less(mirrored, 0), steps, mirrored)
    picked = gather(move_axis(x, batch_axis, 0), places, seq_axis + (seq_axis < batch_axis), batch_dims=1)
    return move_axis(picked, 0, batch_axis)


def positions(count: int) -> Value:
    """0, 1, … `count` − 1 as int32."""
    reserve(f"the indices along an axis of {count} elements", 4 * count)
    return constant(np.arange(count, dtype=np.int32))


def check_indices(indices: Value) -> None:
    require(indices.dtype.is_integer, f"the indices must be integers, and are {indices.type}")


def beside_indices(x: Value, indices: Value, axis: int) -> Value:
    """The part of `x` that is as long as `indices` on every axis but one."""
    check_indices(indices)
    require(
        indices.rank == x.rank and all(indices.shape[k] <= x.shape[k] for k in range(x.rank) if k != axis),
        f"the indices {indices.type} must fit in {x.type} on every axis but {axis}",
    )
    return strided_slice(x, [slice(None if k == axis else dim) for k, dim in enumerate(indices.shape)])


def from_start(indices: Value, counts: int | Sequence[int]) -> Value:
    """The same places as int32, none counted from the end. Several `counts` go along the last axis."""
    if indices.data is not None and indices.size:
        for column, count in zip(indices.data.reshape(-1, np.size(counts)).T, np.ravel(counts), strict=True):
            for extreme in (int(column.min()), int(column.max())):
                if not -count <= extreme < count:
                    raise ConversionError(f"index {extreme} is outside an axis of size {count}")
    places = cast(indices, DType.INT32)
    return places if indices.dtype.is_unsigned else where(less(places, 0), places + counts, places)


def flat_places(coordinates: Value, dims: Sequence[int]) -> Value:
    """Row-major places for the coordinates on the last axis.

    A coordinate out of range gives the place after the last, so it cannot pass for another element.
    """
    places = from_start(coordinates, dims)
    inside = reduce(tosa.REDUCE_ALL, tosa.LOGICAL_AND(greater_equal(places, 0), less(places, dims)), [-1])
    strides = [math.prod(dims[k + 1 :]) for k in range(len(dims))]
    return where(inside, reduce_sum(places * strides, [-1]), math.prod(dims))


def _as_slice(places: Array) -> slice | None:
    step = int(places[1] - places[0]) if len(places) > 1 else 1
    if not step or np.any(np.diff(places) != step):
        return None
    stop = int(places[-1]) + step
    return slice(int(places[0]), stop if stop >= 0 else None, step)
