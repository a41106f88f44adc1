"""Operators that write elements by index."""

import math

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.onnx.registry import converts
from tosmith.ir import Value, tosa


@converts("Scatter", "ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    return ops.scatter_elements(x, indices, updates, axis, reduction)


@converts("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return ops.scatter_nd(x, indices, updates, reduction)


@converts("TensorScatter")
def tensor_scatter(
    cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    require(mode in ("linear", "circular"), f"the mode must be linear or circular, and is {mode!r}")
    axis = ops.normalize_axis(axis, cache.rank)
    require(axis, "the axis must not be 0, which is the batch")
    before, room, after = cache.shape[:axis], cache.shape[axis], cache.shape[axis + 1 :]
    require(
        update.rank == cache.rank and update.shape == (*before, min(update.shape[axis], room), *after),
        f"the update {update.type} may differ from the cache {cache.type} only by a shorter axis {axis}",
    )
    if not update.size:
        return cache
    if starts is None:
        return ops.overwrite(cache, update, [0] * (axis + 1))
    batch, count, lanes = before[0], update.shape[axis], math.prod(before)
    require(starts.shape == (batch,), f"write_indices must be {batch} integers, and is {starts.type}")
    places = ops.reshape(starts, (batch, 1, 1)) + ops.cast(ops.positions(count), starts.dtype)
    if mode == "circular":
        is_negative = ops.less(ops.reshape(starts, (batch, 1, 1)), 0)
        places = ops.failing_where(is_negative, "write_indices must not be negative", places)
        places = ops.remainder(places, room, floored=True)
    if places.data is not None:
        low, high = places.data.min(), places.data.max()
        require(low >= 0 and high < room, f"it writes from {low} to {high} in a cache of {room} steps")
    places = ops.broadcast_to(ops.from_start(places, room, negative=False), (batch, lanes // batch, count))
    rows, updates = ops.reshape(cache, (lanes, room, -1)), ops.reshape(update, (lanes, count, -1))
    return ops.reshape(tosa.SCATTER(rows, ops.reshape(places, (lanes, count)), updates), cache.shape)
