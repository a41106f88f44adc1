"""Totals over the rows that share a segment id or a bin."""

from functools import partial

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.indexing import segment_count, segments
from tosmith.frontends.common.operands import static_int
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import DType, Value

_REDUCTIONS = {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}


def _count(ids: Value, count: Value | None) -> int:
    return segment_count(ids) if count is None else static_int(count, "the number of segments")


def _sizes(x: Value, ids: Value, count: int) -> Value:
    """How many rows each segment has, in a shape that broadcasts with the totals."""
    sizes = segments(ops.full(ids.shape, 1, DType.INT32), ids, count, "add")
    return ops.unsqueeze(sizes, range(1, x.rank))


def _total(reduction: str, x: Value, ids: Value, count: Value | None = None) -> Value:
    return segments(x, ids, _count(ids, count), reduction)


def _sorted(ids: Value) -> Value:
    require(ids.rank == 1, f"the segment ids must be a vector, and are {ids.type}")
    earlier = ops.pad(ids, [(1, -1)]) if ids.size else ids
    return ops.failing_where(ops.less(ids, earlier), "the segment ids must be sorted, and not negative", ids)


def _sorted_total(reduction: str, x: Value, ids: Value, count: Value | None = None) -> Value:
    return _total(reduction, x, _sorted(ids), count)


def _sorted_extreme(reduction: str, x: Value, ids: Value) -> Value:
    """An empty segment gives 0. The others start from a row of their own, so infinities are kept."""
    count = segment_count(_sorted(ids))
    places = ops.unsqueeze(ids, [1])
    some_row = ops.scatter_nd(ops.full((count, *x.shape[1:]), 0, x.dtype), places, x, negative=False)
    return ops.scatter_nd(some_row, places, x, reduction, negative=False)


def _average(kind: str, x: Value, ids: Value, count: Value | None = None) -> Value:
    total = _sorted_total("add", x, ids, count)
    if kind == "Sum":
        return total
    sizes = ops.cast(ops.maximum(_sizes(x, ids, total.shape[0]), 1), x.dtype)
    return ops.divide(total, sizes if kind == "Mean" else ops.sqrt(sizes))


def _of_picked_rows(kind: str, x: Value, rows: Value, ids: Value, count: Value | None = None) -> Value:
    return _average(kind, ops.gather(x, rows, 0, negative=False), ids, count)


for _name, _reduction in _REDUCTIONS.items():
    converts(f"UnsortedSegment{_name}")(partial(_total, _reduction))
converts("SegmentSum", "SegmentSumV2")(partial(_sorted_total, "add"))
converts("SegmentProd", "SegmentProdV2")(partial(_sorted_total, "mul"))
converts("SegmentMax")(partial(_sorted_extreme, "max"))
converts("SegmentMin")(partial(_sorted_extreme, "min"))
converts("SegmentMean")(partial(_average, "Mean"))
for _name in ("Sum", "Mean", "SqrtN"):
    converts(f"SparseSegment{_name}", f"SparseSegment{_name}WithNumSegments")(partial(_of_picked_rows, _name))


@converts("Bincount")
def bin_count(x: Value, size: Value, weights: Value) -> Value:
    flat_weights = ops.reshape(weights, [weights.size])
    return dense_bin_count(ops.reshape(x, [x.size]), size, flat_weights)


@converts("DenseBincount")
def dense_bin_count(x: Value, size: Value, weights: Value, *, binary_output: bool = False) -> Value:
    """Each row is counted alone. No weights are weights of 1. A value past the last bin is dropped."""
    require(x.rank in (1, 2), f"the input must be a vector or a matrix, and is {x.type}")
    bins, rows = static_int(size, "the number of bins"), x.shape[0] if x.rank == 2 else 1
    if binary_output or not weights.size:
        weights = ops.full(x.shape, 1, weights.dtype)
    x = ops.failing_where(ops.less(x, 0), "the input must not be negative", x)
    firsts = ops.reshape(ops.cast(ops.positions(rows), x.dtype), (*x.shape[:-1], 1)) * bins
    counts = segments(weights, ops.where(ops.less(x, bins), x + firsts, -1), rows * bins, "add")
    counts = ops.reshape(counts, (*x.shape[:-1], bins))
    return ops.minimum(counts, 1) if binary_output else counts
