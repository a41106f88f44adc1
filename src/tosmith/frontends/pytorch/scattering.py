"""Writing elements at places that another tensor gives."""

import numpy as np

from tosmith import ops
from tosmith.errors import ConversionError, require
from tosmith.frontends.pytorch.axes import along, at_least_1d
from tosmith.frontends.pytorch.indexing import Indices, Picked, only_mask
from tosmith.frontends.pytorch.masks import DEPENDS_ON_MASK, Masked
from tosmith.frontends.pytorch.promotion import Operand, as_value, converted, orderable, widened
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import DType, Value

_REDUCTIONS = {
    "sum": "add", "add": "add", "mean": "add", "prod": "mul", "multiply": "mul", "amax": "max", "amin": "min",
}  # fmt: skip
_NEUTRAL: dict[str, Operand] = {"add": 0, "mul": 1}


@aten("index_put")
def index_put(x: Value, indices: Indices, values: Value | Masked, accumulate: bool) -> Value:
    require(not any(isinstance(operand, Masked) for operand in (x, *indices)), DEPENDS_ON_MASK)
    if found := only_mask(indices):
        return _put_where(x, *found, values, accumulate)
    if isinstance(values, Masked):
        raise ConversionError(DEPENDS_ON_MASK)
    values, picked = converted(values, x.dtype), Picked.of(indices)
    order = picked.axes_first(x.rank)
    moved = ops.transpose(x, order)
    shape = (*picked.shape, *moved.shape[len(picked.axes) :])
    to_result = picked.result_order(len(shape))
    updates = ops.transpose(_spread(values, [shape[k] for k in to_result]), np.argsort(to_result))
    written = ops.scatter_nd(moved, picked.points, updates, "add" if accumulate else "none")
    return ops.transpose(written, np.argsort(order))


def _spread(values: Value, shape: list[int]) -> Value:
    """They may have more axes than their target, if those are of size 1."""
    return ops.broadcast_to(ops.reshape(values, values.shape[max(values.rank - len(shape), 0) :]), shape)


def _put_where(x: Value, axis: int, mask: Value, values: Value | Masked, accumulate: bool) -> Value:
    """x[:, mask] = values has the shape of x, however many elements the mask picks."""
    before, after = x.shape[:axis], x.shape[axis + mask.rank :]
    rows = ops.reshape(x, (*before, mask.size, *after))
    flags = ops.reshape(converted(mask, DType.BOOL), [mask.size])
    if isinstance(values, Masked):
        require(values.is_picked_by(mask, axis - rows.rank), DEPENDS_ON_MASK)
        values = converted(values.whole, x.dtype)
    else:
        count = values.shape[axis - rows.rank] if values.rank > len(after) else 1
        if not count:
            return x
        values = _spread(converted(values, x.dtype), [*before, count, *after])
        values = ops.gather(values, _ranks_among_true(flags), axis) if count > 1 else values
    if accumulate:
        values = converted(widened(rows, x.dtype) + widened(values, x.dtype), x.dtype)
    return ops.reshape(ops.where(along(flags, axis, rows.rank), values, rows), x.shape)


def _ranks_among_true(mask: Value) -> Value:
    """For each true element, how many come before it. The others get 0."""
    return ops.where(mask, ops.cumulative(ops.add, ops.cast(mask, DType.INT32), 0, exclusive=True), 0)


@aten("masked_scatter")
def masked_scatter(x: Value, mask: Value, source: Value) -> Value:
    shape = ops.broadcast_shapes(x.shape, mask.shape)
    mask = ops.broadcast_to(converted(mask, DType.BOOL), shape)
    if not source.size:
        return ops.broadcast_to(x, shape)
    taken = ops.gather(
        ops.reshape(source, [source.size]), _ranks_among_true(ops.reshape(mask, [mask.size])), 0
    )
    return ops.where(mask, ops.reshape(taken, shape), x)


@aten("put")
def put(x: Value, places: Value, source: Value, accumulate: bool) -> Value:
    flat, places, source = (ops.reshape(operand, [operand.size]) for operand in (x, places, source))
    return ops.reshape(
        ops.scatter_elements(flat, places, source, 0, "add" if accumulate else "none"), x.shape
    )


def _scattered(x: Value, dim: int, places: Value, source: Operand, reduction: str) -> Value:
    """The source may be larger than the indices, or one number."""
    if not places.size:
        return x
    places, source = at_least_1d(places), as_value(source, x.dtype)
    fitting = ops.strided_slice(source, [slice(size) for size in places.shape[: source.rank]])
    y = ops.scatter_elements(
        at_least_1d(x), places, ops.broadcast_to(fitting, places.shape), dim, reduction, negative=False
    )
    return ops.reshape(y, x.shape)


@aten("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
def scatter(x: Value, dim: int, places: Value, source: Operand, *, reduce: str | None = None) -> Value:
    return _scattered(x, dim, places, source, _REDUCTIONS[reduce] if reduce else "none")


@aten("scatter_add")
def scatter_add(x: Value, dim: int, places: Value, source: Value) -> Value:
    return _scattered(x, dim, places, source, "add")


@aten("scatter_reduce.two")
def scatter_reduce(
    x: Value, dim: int, places: Value, source: Value, reduce: str, *, include_self: bool
) -> Value:
    ops.check_choice("the reduction", reduce, _REDUCTIONS)
    x, reduction = orderable(x), _REDUCTIONS[reduce]
    if not include_self:  # any of its terms can start a maximum or a minimum
        x = _scattered(x, dim, places, _NEUTRAL.get(reduction, source), "none")
    totals = _scattered(x, dim, places, source, reduction)
    if reduce != "mean":
        return totals
    counts = _scattered(ops.full(x.shape, int(include_self), DType.INT32), dim, places, 1, "add")
    totals = widened(totals, x.dtype)
    return (ops.divide if x.dtype.is_float else ops.floor_divide)(
        totals, ops.cast(ops.maximum(counts, 1), totals.dtype)
    )


@aten("index_reduce")
def index_reduce(
    x: Value, dim: int, places: Value, source: Value, reduce: str, *, include_self: bool
) -> Value:
    source = at_least_1d(source)
    places = ops.broadcast_to(along(places, dim, source.rank), source.shape)
    return scatter_reduce(x, dim, places, source, reduce, include_self=include_self)
