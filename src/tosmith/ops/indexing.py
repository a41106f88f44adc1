"""Picking elements by index."""

import math

import numpy as np

from tosmith.errors import ConversionError, require
from tosmith.ir import Array, DType, Value, constant, tosa
from tosmith.ops.elementwise import cast, less, where
from tosmith.ops.shaping import broadcast_to, normalize_axis, reshape, strided_slice

__all__ = ["gather"]


def gather(x: Value, indices: Value, axis: int, batch_dims: int = 0) -> Value:
    """`np.take` along `axis`, for each index of the `batch_dims` leading axes that both operands share.

    A negative index counts from the end. One that is out of range is refused if it is a constant, and is
    otherwise left to the engine.
    """
    require(indices.dtype.is_integer, f"the indices must be integers, and are {indices.type}")
    axis = normalize_axis(axis, x.rank)
    require(
        0 <= batch_dims <= axis and x.shape[:batch_dims] == indices.shape[:batch_dims],
        f"{x.type} and its indices {indices.type} do not share {batch_dims} axes before axis {axis}",
    )
    count = x.shape[axis]
    shape = (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
    if not math.prod(shape):
        return constant(np.zeros(shape), x.dtype)
    require(count, f"axis {axis} of {x.type} is empty")
    places = _from_start(indices, count)
    if places.data is not None and not batch_dims and (part := _as_slice(places.data.ravel())):
        return reshape(strided_slice(x, [slice(None)] * axis + [part]), shape)

    # GATHER takes [N, K, C] and [N, W]. Repeating the indices over N costs less than transposing `x`.
    batch, outer = math.prod(x.shape[:batch_dims]), math.prod(x.shape[batch_dims:axis])
    width = indices.size // batch
    places = reshape(broadcast_to(reshape(places, (batch, 1, width)), (batch, outer, width)), (-1, width))
    rows = reshape(cast(x, DType.INT8) if x.dtype is DType.BOOL else x, (batch * outer, count, -1))
    return cast(reshape(tosa.GATHER(rows, places), shape), x.dtype)


def _from_start(indices: Value, count: int) -> Value:
    """The same places as int32, none counted from the end."""
    if indices.data is not None:
        for extreme in (int(indices.data.min()), int(indices.data.max())):
            if not -count <= extreme < count:
                raise ConversionError(f"index {extreme} is outside an axis of size {count}")
    places = cast(indices, DType.INT32)
    return places if indices.dtype.is_unsigned else where(less(places, 0), places + count, places)


def _as_slice(places: Array) -> slice | None:
    step = int(places[1] - places[0]) if len(places) > 1 else 1
    if not step or np.any(np.diff(places) != step):
        return None
    stop = int(places[-1]) + step
    return slice(int(places[0]), stop if stop >= 0 else None, step)
