"""Operators that look up, place, order or total elements by index."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import static_int
from tosmith.frontends.context import static, static_ints
from tosmith.ir import Array, DType, Value, constant, reserve, tosa

_DATA_DEPENDENT = "its output size depends on the data, and TOSA shapes are static"


def one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int = -1) -> Value:
    return ops.one_hot(
        indices, static_int(depth, "the depth"), ops.reshape(on, ()), ops.reshape(off, ()), axis
    )


def cumulative_sum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return ops.cumulative(tosa.ADD, x, static_int(axis, "the axis"), exclusive, reverse)


def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int = 0) -> Value:
    return ops.reverse_sequence(x, lengths, seq_dim, batch_dim)


def bucketize(x: Value, *, boundaries: Sequence[float]) -> Value:
    """How many boundaries are not above each element, so NaN lands in the last bucket."""
    require(
        list(boundaries) == sorted(boundaries), f"the boundaries must be sorted, and are {list(boundaries)}"
    )
    x = x if x.dtype.is_float else ops.cast(x, DType.FP32)
    above = ops.less(ops.unsqueeze(x, [-1]), constant(boundaries, x.dtype))
    return len(boundaries) - ops.reduce_sum(ops.cast(above, DType.INT32), [-1])


def matrix_diag(diagonal: Value) -> Value:
    require(diagonal.rank, f"the diagonal must be a vector, and is {diagonal.type}")
    return matrix_set_diag(ops.full((*diagonal.shape, diagonal.shape[-1]), 0, diagonal.dtype), diagonal)


def matrix_set_diag(x: Value, diagonal: Value) -> Value:
    fits = x.rank >= 2 and diagonal.shape == (*x.shape[:-2], min(x.shape[-2:]))
    require(fits, f"the diagonal {diagonal.type} does not fit {x.type}")
    rows, columns = x.shape[-2:]
    along_rows = ops.pad(diagonal, [*[(0, 0)] * (x.rank - 2), (0, columns - diagonal.shape[-1])])
    on_diagonal = ops.equal(ops.unsqueeze(ops.positions(rows), [1]), ops.positions(columns))
    return ops.where(on_diagonal, ops.unsqueeze(along_rows, [-2]), x)


def known(x: Value) -> Array:
    require(x.data is not None, _DATA_DEPENDENT)
    return static(x, "the input")


def where(condition: Value) -> Value:
    flags = known(condition)
    reserve("its coordinates", 16 * condition.rank * int(np.count_nonzero(flags)))
    return constant(np.argwhere(flags), DType.INT64)


def sparse_to_dense(
    indices: Value, shape: Value, values: Value, default: Value, *, validate_indices: bool = False
) -> Value:
    """LiteRT ignores `validate_indices`."""
    dense = ops.broadcast_to(ops.reshape(default, ()), static_ints(shape, "the shape"))
    coordinates = indices if indices.rank == 2 else ops.reshape(indices, (indices.size, 1))
    return ops.scatter_nd(dense, coordinates, ops.broadcast_to(values, coordinates.shape[:1]), negative=False)


def segment_count(ids: Value) -> int:
    numbers = static(ids, "the list of segment ids, which sets the output's size,")
    require(ids.dtype.is_integer, f"the segment ids must be integers, and are {ids.type}")
    return int(numbers.max()) + 1 if numbers.size else 0


def segments(x: Value, ids: Value, count: int, reduction: str) -> Value:
    """What has a negative id goes to a spare segment. An empty one holds a finite neutral element."""
    require(x.shape[: ids.rank] == ids.shape, f"the segment ids {ids.type} do not fit {x.type}")
    require(count >= 0, f"the number of segments must not be negative, and is {count}")
    require(x.dtype is not DType.BOOL, f"the input must be numbers, and is {x.type}")
    info: Any = ml_dtypes.finfo if x.dtype.is_float else ml_dtypes.iinfo
    limits = info(x.dtype.numpy)
    neutral = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    start = ops.full((count + 1, *x.shape[ids.rank :]), neutral, x.dtype)
    fault = f"segment id {{}} is not below the number of segments, {count}"
    spare = ops.less(ids, 0)
    places = ops.where(spare, 0, ops.from_start(ops.where(spare, 0, ids), max(count, 1), False, fault) + 1)
    return ops.narrow(
        ops.scatter_nd(start, ops.unsqueeze(places, [-1]), x, reduction, negative=False), 0, 1, count
    )


def unique(x: Value, dtype: DType) -> list[Value]:
    """In the order of their first appearance."""
    require(x.rank == 1, f"the input must be a vector, and is {x.type}")
    values, firsts, places = np.unique(known(x), return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return [constant(values[order]), constant(np.argsort(order)[places], dtype)]
