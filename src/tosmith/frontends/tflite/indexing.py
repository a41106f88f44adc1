"""Operators that look up, place, order or total elements by index."""

from collections.abc import Sequence

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context, static, static_ints
from tosmith.frontends.tflite.operands import floats, index_dtype, static_int
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import Array, DType, Value, constant, tosa

_DATA_DEPENDENT = "its output size depends on the data, and TOSA shapes are static"


@converts("GATHER_ND")
def gather_nd(x: Value, indices: Value) -> Value:
    return ops.gather_nd(x, indices)


@converts("EMBEDDING_LOOKUP")
def embedding_lookup(ids: Value, table: Value) -> Value:
    return ops.gather(table, ids, 0)


@converts("HASHTABLE_LOOKUP")
def hashtable_lookup(wanted: Value, keys: Value, table: Value) -> list[Value]:
    """The row of each key, or zeros, and whether it was found."""
    require(
        wanted.rank == 1 and keys.shape == table.shape[:1], f"the keys {keys.type} do not fit {table.type}"
    )
    matches = ops.equal(ops.unsqueeze(wanted, [1]), keys)
    found = ops.reduce(tosa.REDUCE_ANY, matches, [1])
    rows = ops.gather(table, ops.arg_max(ops.cast(matches, DType.INT8), 1), 0)
    return [ops.where(ops.unsqueeze(found, range(1, rows.rank)), rows, 0), ops.cast(found, DType.UINT8)]


@converts("ONE_HOT")
def one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Value:
    return ops.one_hot(
        indices, static_int(depth, "the depth"), ops.reshape(on, ()), ops.reshape(off, ()), axis
    )


@converts("TOPK_V2")
def top_k(x: Value, k: Value, *, context: Context) -> list[Value]:
    values, indices = ops.top_k(x, static_int(k, "k"), -1)
    return [values, ops.cast(indices, context.output_tensor(1).dtype or DType.INT32)]


@converts("CUMSUM")
def cumulative_sum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return ops.cumulative(tosa.ADD, x, static_int(axis, "the axis"), exclusive, reverse)


@converts("REVERSE_SEQUENCE")
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int) -> Value:
    return ops.reverse_sequence(x, lengths, seq_dim, batch_dim)


@converts("BUCKETIZE")
def bucketize(x: Value, *, boundaries: Sequence[float]) -> Value:
    """How many boundaries are not above each element, so NaN lands in the last bucket."""
    require(
        list(boundaries) == sorted(boundaries), f"the boundaries must be sorted, and are {list(boundaries)}"
    )
    x = x if x.dtype.is_float else ops.cast(x, DType.FP32)
    above = ops.less(ops.unsqueeze(x, [-1]), constant(boundaries, x.dtype))
    return len(boundaries) - ops.reduce_sum(ops.cast(above, DType.INT32), [-1])


@converts("MATRIX_DIAG")
def matrix_diag(diagonal: Value) -> Value:
    require(diagonal.rank, f"the diagonal must be a vector, and is {diagonal.type}")
    return matrix_set_diag(ops.full((*diagonal.shape, diagonal.shape[-1]), 0, diagonal.dtype), diagonal)


@converts("MATRIX_SET_DIAG")
def matrix_set_diag(x: Value, diagonal: Value) -> Value:
    fits = x.rank >= 2 and diagonal.shape == (*x.shape[:-2], min(x.shape[-2:]))
    require(fits, f"the diagonal {diagonal.type} does not fit {x.type}")
    rows, columns = x.shape[-2:]
    along_rows = ops.pad(diagonal, [*[(0, 0)] * (x.rank - 2), (0, columns - diagonal.shape[-1])])
    return ops.where(constant(np.eye(rows, columns, dtype=bool)), ops.unsqueeze(along_rows, [-2]), x)


def _known(x: Value) -> Array:
    require(x.data is not None, _DATA_DEPENDENT)
    return static(x, "the input")


@converts("WHERE")
def where(condition: Value) -> Value:
    return constant(np.argwhere(_known(condition)), DType.INT64)


@converts("UNIQUE")
def unique(x: Value, *, idx_out_type: str) -> list[Value]:
    """In the order of their first appearance."""
    require(x.rank == 1, f"the input must be a vector, and is {x.type}")
    values, firsts, places = np.unique(_known(x), return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return [constant(values[order]), constant(np.argsort(order)[places], index_dtype(idx_out_type))]


@converts("SCATTER_ND")
def scatter_nd(indices: Value, updates: Value, shape: Value) -> Value:
    """Updates of one place add up."""
    return ops.scatter_nd(
        ops.full(static_ints(shape, "the shape"), 0, updates.dtype), indices, updates, "add"
    )


@converts("SPARSE_TO_DENSE")
def sparse_to_dense(
    indices: Value, shape: Value, values: Value, default: Value, *, validate_indices: bool = False
) -> Value:
    """LiteRT ignores `validate_indices`."""
    dense = ops.broadcast_to(ops.reshape(default, ()), static_ints(shape, "the shape"))
    coordinates = indices if indices.rank == 2 else ops.reshape(indices, (indices.size, 1))
    return ops.scatter_nd(dense, coordinates, ops.broadcast_to(values, coordinates.shape[:1]))


def _segments(x: Value, ids: Value, count: int, reduction: str) -> Value:
    """What has a negative id goes to a spare segment. An empty one holds a finite neutral element."""
    require(x.shape[: ids.rank] == ids.shape, f"the segment ids {ids.type} do not fit {x.type}")
    require(count >= 0, f"the number of segments must not be negative, and is {count}")
    limits = np.finfo(x.dtype.numpy) if x.dtype.is_float else np.iinfo(x.dtype.numpy)
    neutral = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    start = ops.full((count + 1, *x.shape[ids.rank :]), neutral, x.dtype)
    places = ops.unsqueeze(ops.maximum(ids, -1) + 1, [-1])
    return ops.narrow(ops.scatter_nd(start, places, x, reduction), 0, 1, count)


def _unsorted_segment(op: str, reduction: str) -> None:
    @converts(op)
    def convert(x: Value, ids: Value, count: Value) -> Value:
        return _segments(x, ids, static_int(count, "the number of segments"), reduction)


_unsorted_segment("UNSORTED_SEGMENT_SUM", "add")
_unsorted_segment("UNSORTED_SEGMENT_PROD", "mul")
_unsorted_segment("UNSORTED_SEGMENT_MAX", "max")
_unsorted_segment("UNSORTED_SEGMENT_MIN", "min")


@converts("SEGMENT_SUM")
def segment_sum(x: Value, ids: Value) -> Value:
    count = max(static_ints(ids, "the list of segment ids, which sets the output's size,"), default=-1) + 1
    return _segments(x, ids, count, "add")


@converts("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(
    ids: Value, indices: Value, shape: Value, weights: Value, table: Value, *, combiner: str
) -> Value:
    """`ids` and `weights` are the values of a sparse tensor, whose last axis is summed over."""
    require(
        combiner in ("SUM", "MEAN", "SQRTN"), f"the combiner must be SUM, MEAN or SQRTN, and is {combiner}"
    )
    *dims, _ = static_ints(shape, "the dense shape")
    require(
        indices.shape == (ids.size, len(dims) + 1), f"the indices {indices.type} do not fit {ids.size} ids"
    )
    coordinates = ops.narrow(indices, 1, 0, len(dims))

    def total(x: Value) -> Value:
        return ops.scatter_nd(ops.full((*dims, *x.shape[1:]), 0, x.dtype), coordinates, x, "add")

    weights = ops.unsqueeze(floats(weights, "the list of weights", rank=1), range(1, table.rank))
    sums = total(ops.gather(floats(table, "the table"), ids, 0) * weights)
    if combiner == "SUM":
        return sums
    divisor = total(weights) if combiner == "MEAN" else ops.sqrt(total(weights * weights))
    is_used = ops.greater(total(ops.full(weights.shape, 1, weights.dtype)), 0)
    return ops.divide(sums, ops.where(is_used, divisor, 1))
