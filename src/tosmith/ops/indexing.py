"""Picking elements by index."""

import math
from collections.abc import Sequence

import numpy as np

from tosmith.errors import ConversionError, ExecutionError, require
from tosmith.ir import Array, DType, Operand, Value, composite, constant, reserve, tosa
from tosmith.ops.elementwise import cast, equal, greater_equal, less, where
from tosmith.ops.shaping import (
    broadcast_to,
    full,
    move_axis,
    normalize_axis,
    reshape,
    strided_slice,
    unsqueeze,
    unstack,
)

__all__ = [
    "checked_index", "checked_lengths", "from_start", "gather", "gather_elements", "gather_nd",
    "index_fault", "one_hot", "positions", "reverse_sequence",
]  # fmt: skip


def index_fault(count: int) -> str:
    """The message for an index that is out of range, with {} in its place."""
    return f"index {{}} is outside an axis of size {count}"


def _checked_places(indices: Array, *, count: int, negative: bool, fault: str) -> Array:
    outside = (indices < -count * negative) | (indices >= count)
    if outside.any():
        raise ExecutionError(fault.format(indices[outside].flat[0]))
    return np.asarray(indices % max(count, 1))


@composite(_checked_places, elementwise=True)
def checked_index(indices: Value, *, count: int, negative: bool, fault: str) -> Value:
    """Places from 0 to `count` − 1, as int32. An engine fails with `fault` where an index is out of range.

    In a file such an index stays out of range.
    """
    places = cast(indices, DType.INT32)
    return where(less(places, 0), places + count, places) if negative else places


def gather(x: Value, indices: Value, axis: int, batch_dims: int = 0, *, negative: bool = True) -> Value:
    """`np.take` along `axis`, for each index of the `batch_dims` leading axes that both operands share.

    An index below 0 counts from the end if the source allows `negative` ones. One that is out of range is
    refused if it is a constant, and is otherwise an error of the run.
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
    places = from_start(indices, count, negative)
    if places.data is not None and not batch_dims and (part := _as_slice(places.data.ravel())):
        return reshape(strided_slice(x, [slice(None)] * axis + [part]), shape)

    # GATHER takes [N, K, C] and [N, W]. Repeating the indices over N costs less than transposing `x`.
    batch, outer = math.prod(x.shape[:batch_dims]), math.prod(x.shape[batch_dims:axis])
    width = indices.size // batch
    places = reshape(broadcast_to(reshape(places, (batch, 1, width)), (batch, outer, width)), (-1, width))
    rows = reshape(cast(x, DType.INT8) if x.dtype is DType.BOOL else x, (batch * outer, count, -1))
    return cast(reshape(tosa.GATHER(rows, places), shape), x.dtype)


def gather_nd(x: Value, indices: Value, batch_dims: int = 0, *, negative: bool = True) -> Value:
    """The last axis of `indices` holds coordinates on the axes of `x` that follow the shared ones."""
    check_indices(indices)
    require(
        0 <= batch_dims < indices.rank and batch_dims + indices.shape[-1] <= x.rank,
        f"the indices {indices.type} are no coordinates in {x.type} after {batch_dims} batch axes",
    )
    end = batch_dims + indices.shape[-1]
    dims = x.shape[batch_dims:end]
    rows = reshape(x, (*x.shape[:batch_dims], math.prod(dims), *x.shape[end:]))
    return gather(rows, flat_places(indices, dims, negative), batch_dims, batch_dims, negative=False)


def gather_elements(x: Value, indices: Value, axis: int, *, negative: bool = True) -> Value:
    """`np.take_along_axis`, where the other axes of `indices` may be shorter than those of `x`."""
    axis = normalize_axis(axis, x.rank)
    x = beside_indices(x, indices, axis)
    if not indices.size:
        return full(indices.shape, 0, x.dtype)
    outer, count, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    require(count, f"axis {axis} of {x.type} is empty")
    places = reshape(from_start(indices, count, negative), (outer, -1, inner))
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
    lengths = checked_lengths(lengths, count)
    steps = positions(count)
    mirrored = reshape(lengths, (batch, 1)) - (steps + 1)
    places = where(less(mirrored, 0), steps, mirrored)
    axis = seq_axis + (seq_axis < batch_axis)
    picked = gather(move_axis(x, batch_axis, 0), places, axis, batch_dims=1, negative=False)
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


def from_start(indices: Value, count: int, negative: bool = True, fault: str = "") -> Value:
    """The same places as int32, none counted from the end. `fault` is as `index_fault`'s."""
    negative, fault = negative and not indices.dtype.is_unsigned, fault or index_fault(count)
    if indices.data is not None and indices.size:
        for extreme in (int(indices.data.min()), int(indices.data.max())):
            if not -count * negative <= extreme < count:
                raise ConversionError(fault.format(extreme))
    signed = cast(indices, DType.INT64 if indices.dtype.highest > DType.INT32.highest else DType.INT32)
    return checked_index(signed, count=count, negative=negative, fault=fault)


def checked_lengths(lengths: Value, most: int) -> Value:
    """The same numbers as int32."""
    return from_start(lengths, most + 1, False, f"the lengths must be from 0 to {most}, and include {{}}")


def flat_places(coordinates: Value, dims: Sequence[int], negative: bool) -> Value:
    """Row-major places for the coordinates on the last axis.

    In a file, a coordinate out of range gives the place after the last, so it cannot pass for another.
    """
    columns = [from_start(x, dim, negative) for x, dim in zip(unstack(coordinates, -1), dims, strict=True)]
    if len(columns) < 2:
        return columns[0] if columns else full(coordinates.shape[:-1], 0, DType.INT32)
    flat, inside = columns[0], _is_inside(columns[0], dims[0])
    for places, dim in zip(columns[1:], dims[1:], strict=True):
        flat, inside = flat * dim + places, tosa.LOGICAL_AND(inside, _is_inside(places, dim))
    return where(inside, flat, math.prod(dims))


def _is_inside(places: Value, count: int) -> Value:
    return tosa.LOGICAL_AND(greater_equal(places, 0), less(places, count))


def _as_slice(places: Array) -> slice | None:
    step = int(places[1] - places[0]) if len(places) > 1 else 1
    if not step or np.any(np.diff(places) != step):
        return None
    stop = int(places[-1]) + step
    return slice(int(places[0]), stop if stop >= 0 else None, step)
