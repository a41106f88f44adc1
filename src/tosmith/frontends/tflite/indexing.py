"""Operators that look up, place, order or total elements by index."""

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common import indexing
from tosmith.frontends.common.operands import floats, static_int
from tosmith.frontends.context import Context, static_ints
from tosmith.frontends.tflite.operands import index_dtype
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import DType, Value, tosa


@converts("GATHER_ND")
def gather_nd(x: Value, indices: Value) -> Value:
    return ops.gather_nd(x, indices, negative=False)


@converts("SCATTER_ND")
def scatter_nd(indices: Value, updates: Value, shape: Value) -> Value:
    """Updates of one place add up."""
    return ops.scatter_nd(
        ops.full(static_ints(shape, "the shape"), 0, updates.dtype), indices, updates, "add", negative=False
    )


@converts("EMBEDDING_LOOKUP")
def embedding_lookup(ids: Value, table: Value) -> Value:
    return ops.gather(table, ids, 0, negative=False)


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


@converts("TOPK_V2")
def top_k(x: Value, k: Value, *, context: Context) -> list[Value]:
    values, indices = ops.top_k(x, static_int(k, "k"), -1)
    return [values, ops.cast(indices, context.output_tensor(1).dtype or DType.INT32)]


@converts("UNIQUE")
def unique(x: Value, *, idx_out_type: str) -> list[Value]:
    return indexing.unique(x, index_dtype(idx_out_type))


def _unsorted_segment(op: str, reduction: str) -> None:
    @converts(op)
    def convert(x: Value, ids: Value, count: Value) -> Value:
        return indexing.segments(x, ids, static_int(count, "the number of segments"), reduction)


_unsorted_segment("UNSORTED_SEGMENT_SUM", "add")
_unsorted_segment("UNSORTED_SEGMENT_PROD", "mul")
_unsorted_segment("UNSORTED_SEGMENT_MAX", "max")
_unsorted_segment("UNSORTED_SEGMENT_MIN", "min")


@converts("SEGMENT_SUM")
def segment_sum(x: Value, ids: Value) -> Value:
    return indexing.segments(x, ids, indexing.segment_count(ids), "add")


@converts("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(
    ids: Value, indices: Value, shape: Value, weights: Value, table: Value, *, combiner: str
) -> Value:
    """`ids` and `weights` are the values of a sparse tensor, whose last axis is summed over."""
    require(
        combiner in ("SUM", "MEAN", "SQRTN"), f"the combiner must be SUM, MEAN or SQRTN, and is {combiner}"
    )
    require(shape.size, "the dense shape must have an axis to sum over, and is empty")
    *dims, _ = static_ints(shape, "the dense shape")
    require(
        indices.shape == (ids.size, len(dims) + 1), f"the indices {indices.type} do not fit {ids.size} ids"
    )
    coordinates = ops.narrow(indices, 1, 0, len(dims))

    def total(x: Value) -> Value:
        return ops.scatter_nd(
            ops.full((*dims, *x.shape[1:]), 0, x.dtype), coordinates, x, "add", negative=False
        )

    weights = ops.unsqueeze(floats(weights, "the list of weights", rank=1), range(1, table.rank))
    sums = total(ops.gather(floats(table, "the table"), ids, 0, negative=False) * weights)
    if combiner == "SUM":
        return sums
    divisor = total(weights) if combiner == "MEAN" else ops.sqrt(total(weights * weights))
    is_used = ops.greater(total(ops.full(weights.shape, 1, weights.dtype)), 0)
    return ops.divide(sums, ops.where(is_used, divisor, 1))


converts("ONE_HOT")(indexing.one_hot)
converts("CUMSUM")(indexing.cumulative_sum)
converts("REVERSE_SEQUENCE")(indexing.reverse_sequence)
converts("BUCKETIZE")(indexing.bucketize)
converts("MATRIX_DIAG")(indexing.matrix_diag)
converts("MATRIX_SET_DIAG")(indexing.matrix_set_diag)
converts("WHERE")(indexing.where)
converts("SPARSE_TO_DENSE")(indexing.sparse_to_dense)
