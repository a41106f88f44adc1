"""Operators that look up, place, order or count elements by index."""

import math
from functools import partial

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common import indexing, slicing
from tosmith.frontends.common.operands import static_int
from tosmith.frontends.context import static_ints
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import DType, Value, constant, tosa
from tosmith.ops.indexing import flat_places

converts("Bucketize")(indexing.bucketize)
converts("OneHot")(indexing.one_hot)
converts("ReverseSequence")(indexing.reverse_sequence)


@converts("SparseToDense")
def sparse_to_dense(
    indices: Value, shape: Value, values: Value, default: Value, *, validate_indices: bool = True
) -> Value:
    dense = indexing.sparse_to_dense(indices, shape, values, default)
    if not validate_indices or not indices.rank or indices.shape[0] < 2:
        return dense
    places = flat_places(ops.reshape(indices, (indices.shape[0], -1)), dense.shape, negative=False)
    earlier, later = (ops.narrow(places, 0, start, places.size - 1) for start in (0, 1))
    is_unsorted = ops.reduce(tosa.REDUCE_ANY, ops.greater_equal(earlier, later), None)
    return ops.failing_where(is_unsorted, "the indices must be in order, and must not repeat", dense)


@converts("Gather")
def gather_rows(x: Value, indices: Value) -> Value:
    return ops.gather(x, indices, 0, negative=False)


@converts("GatherV2")
def gather(x: Value, indices: Value, axis: Value, *, batch_dims: int = 0) -> Value:
    return slicing.gather(x, indices, axis=static_int(axis, "the axis"), batch_dims=batch_dims)


def _skips_bad_indices(policy: str) -> bool:
    known = ("", "DEFAULT", "ERROR", "IGNORE")
    require(policy in known, f"bad_indices_policy must be DEFAULT, ERROR or IGNORE, and is {policy!r}")
    return policy == "IGNORE"


def _with_spare_row(x: Value, indices: Value) -> tuple[Value, Value]:
    """The indexed axes as one with a row of zeros at its end, and indices that send bad coordinates there."""
    require(indices.rank and indices.shape[-1] <= x.rank, f"the indices {indices.type} do not fit {x.type}")
    dims, rest = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    indices = ops.cast(indices, DType.INT32) if indices.dtype.bits < 32 else indices
    inside = tosa.LOGICAL_AND(ops.greater_equal(indices, 0), ops.less(indices, dims))
    strides = [math.prod(dims[k + 1 :]) for k in range(len(dims))]
    places = ops.reduce_sum(ops.where(inside, indices, 0) * strides, [-1], keepdims=True)
    rows = ops.pad(ops.reshape(x, (math.prod(dims), *rest)), [(0, 1), *[(0, 0)] * len(rest)])
    return rows, ops.where(ops.reduce(tosa.REDUCE_ALL, inside, [-1], keepdims=True), places, math.prod(dims))


@converts("GatherNd")
def gather_nd(x: Value, indices: Value, *, bad_indices_policy: str = "") -> Value:
    if _skips_bad_indices(bad_indices_policy):
        x, indices = _with_spare_row(x, indices)
    return ops.gather_nd(x, indices, negative=False)


def _scatter(
    reduction: str, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str = ""
) -> Value:
    if indices.rank == 1:  # TensorFlow takes a vector as that many indices on the first axis
        indices = ops.unsqueeze(indices, [1])
    if not _skips_bad_indices(bad_indices_policy):
        return ops.scatter_nd(x, indices, updates, reduction, negative=False)
    rows = ops.scatter_nd(*_with_spare_row(x, indices), updates, reduction)
    return ops.reshape(ops.narrow(rows, 0, 0, rows.shape[0] - 1), x.shape)


converts("TensorScatterAdd", "ScatterNdNonAliasingAdd")(partial(_scatter, "add"))
converts("TensorScatterMax")(partial(_scatter, "max"))
converts("TensorScatterMin")(partial(_scatter, "min"))
converts("TensorScatterUpdate")(partial(_scatter, "none"))
converts("InplaceAdd")(lambda x, rows, updates: _scatter("add", x, rows, updates))
converts("InplaceSub")(lambda x, rows, updates: _scatter("add", x, rows, -updates))
converts("InplaceUpdate")(lambda x, rows, updates: _scatter("none", x, rows, updates))


@converts("TensorScatterSub")
def scatter_subtract(x: Value, indices: Value, updates: Value, *, bad_indices_policy: str = "") -> Value:
    return _scatter("add", x, indices, -updates, bad_indices_policy=bad_indices_policy)


@converts("ScatterNd")
def scatter_nd(indices: Value, updates: Value, shape: Value, *, bad_indices_policy: str = "") -> Value:
    zeros = ops.full(static_ints(shape, "the shape"), 0, updates.dtype)
    return _scatter("add", zeros, indices, updates, bad_indices_policy=bad_indices_policy)


@converts("UnravelIndex")
def unravel_index(indices: Value, shape: Value) -> Value:
    dims = static_ints(shape, "the shape")
    require(min(dims, default=0) > 0, f"the dimensions must be positive, and are {dims}")
    fault = f"index {{}} is outside a shape of {math.prod(dims)} elements"
    if math.prod(dims) <= DType.INT32.highest:
        indices = ops.cast(ops.from_start(indices, math.prod(dims), False, fault), indices.dtype)
    wholes = [ops.divide(indices, math.prod(dims[k + 1 :])) for k in range(len(dims))]
    return ops.stack([ops.remainder(x, dim, floored=False) for x, dim in zip(wholes, dims, strict=True)], 0)


@converts("TopK")
def top_k(x: Value, *, k: int, sorted: bool = True) -> list[Value]:
    """Without `sorted`, any order will do."""
    return list(ops.top_k(x, k, -1))


@converts("TopKV2")
def top_k_v2(x: Value, k: Value, *, sorted: bool = True, index_type: DType = DType.INT32) -> list[Value]:
    values, indices = top_k(x, k=static_int(k, "k"))
    return [values, ops.cast(indices, index_type)]


@converts("NthElement")
def nth_element(x: Value, n: Value, *, reverse: bool = False) -> Value:
    place = static_int(n, "n")
    require(place >= 0, f"n must not be negative, and is {place}")
    values, _ = ops.top_k(x, place + 1, -1, largest=reverse)
    return ops.squeeze(ops.narrow(values, -1, place, 1), [-1])


def _count(condition: Value) -> Value:
    return ops.reduce_sum(ops.cast(condition, DType.INT32), [-1])


@converts("InTopKV2")
def in_top_k_v2(scores: Value, targets: Value, k: Value) -> Value:
    """Ties count as inside. A row with a score that is not finite, or a target out of range, does not."""
    require(
        scores.rank == 2 and targets.shape == scores.shape[:1], f"{targets.type} does not fit {scores.type}"
    )
    inside = ops.clamp(targets, 0, scores.shape[1] - 1)
    better = _count(ops.greater(scores, ops.gather(scores, ops.unsqueeze(inside, [1]), 1, batch_dims=1)))
    is_finite = ops.reduce(tosa.REDUCE_ALL, ops.less(ops.absolute(scores), math.inf), [1])
    is_valid = tosa.LOGICAL_AND(is_finite, ops.equal(inside, targets))
    return tosa.LOGICAL_AND(is_valid, ops.less(ops.cast(better, k.dtype), k))


@converts("InTopK")
def in_top_k(scores: Value, targets: Value, *, k: int) -> Value:
    return in_top_k_v2(scores, targets, constant(k, DType.INT32))


def _pairs(ordered: Value, values: Value) -> tuple[Value, Value]:
    require(
        ordered.rank == values.rank == 2 and ordered.shape[0] == values.shape[0],
        f"the values {values.type} need a row for each row of {ordered.type}",
    )
    return ops.unsqueeze(ordered, [1]), ops.unsqueeze(values, [2])


@converts("LowerBound")
def lower_bound(ordered: Value, values: Value, *, out_type: DType = DType.INT32) -> Value:
    return ops.cast(_count(ops.less(*_pairs(ordered, values))), out_type)


@converts("UpperBound")
def upper_bound(ordered: Value, values: Value, *, out_type: DType = DType.INT32) -> Value:
    above = _count(ops.greater(*_pairs(ordered, values)))
    return ops.cast(ordered.shape[1] - above, out_type)
