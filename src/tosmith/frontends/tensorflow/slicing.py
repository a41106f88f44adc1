"""Reading and writing slices."""

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common import slicing
from tosmith.frontends.context import static_ints
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import Value, constant, tosa

converts("Slice")(slicing.slice_)


def _entries(vector: Value) -> list[Value]:
    """The scalars of a vector. Those that were constants before they were packed are constants again."""
    if node := vector.made_by(tosa.CONCAT):
        return [entry for part in node.inputs for entry in _entries(part)]
    if node := vector.made_by(tosa.CAST):
        return [tosa.CAST(entry, dtype=vector.dtype) for entry in _entries(node.input)]
    return ops.unstack(vector, 0)


def _bounds(entries: list[Value], unused: int, what: str) -> list[int]:
    """`unused` has a bit for each entry that need not be known."""
    return [
        0 if entry.data is None and unused >> k & 1 else static_ints(entry, what)[0]
        for k, entry in enumerate(entries)
    ]


@converts("StridedSlice")
def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    """A single index may depend on the data, as in `x[:, i]`. A range's bounds set a size, and may not."""
    require(begin.rank == end.rank == 1, f"the bounds must be vectors, and are {begin.type} and {end.type}")
    starts = _entries(begin)
    indexed = [k for k in range(len(starts)) if not (ellipsis_mask | new_axis_mask) >> k & 1]
    require(len(indexed) <= x.rank, f"{len(indexed)} slices do not fit {x.type}")
    for place, k in enumerate(indexed):
        if shrink_axis_mask >> k & 1 and starts[k].data is None:
            follows_ellipsis = ellipsis_mask & ((1 << k) - 1)
            axis = place - len(indexed) if follows_ellipsis else place
            x = ops.gather(x, ops.reshape(starts[k], [1]), axis)
    no_range = ellipsis_mask | new_axis_mask | shrink_axis_mask
    return ops.masked_slice(
        x,
        _bounds(starts, begin_mask | no_range, "the begin"),
        _bounds(_entries(end), end_mask | no_range, "the end"),
        static_ints(strides, "the stride"),
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )


@converts("TensorStridedSliceUpdate")
def strided_slice_update(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    update: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    """The same slice of the elements' numbers says where the update goes."""
    places = strided_slice(
        ops.reshape(ops.positions(x.size), x.shape),
        begin,
        end,
        strides,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )
    update = ops.broadcast_to(update, places.shape)
    if places.data is not None and places.size and x.rank:  # whole coordinates let a box become a CONCAT
        coordinates = np.stack(np.unravel_index(places.data, x.shape), -1)
        return ops.scatter_nd(x, constant(coordinates), update)
    flat = ops.scatter_nd(ops.reshape(x, [x.size]), ops.unsqueeze(places, [-1]), update)
    return ops.reshape(flat, x.shape)
