"""Reading elements at places that another tensor gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context
from tosmith.frontends.pytorch.axes import at_least_1d
from tosmith.frontends.pytorch.calls import call_of
from tosmith.frontends.pytorch.masks import DEPENDS_ON_MASK, Masked, is_written_back
from tosmith.frontends.pytorch.promotion import converted
from tosmith.frontends.pytorch.reduction import norm
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import DType, Value, constant

Indices = Sequence[Value | None]

_MEAN, _MAX = 1, 2


def is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (DType.BOOL, DType.UINT8)


def only_mask(indices: Indices) -> tuple[int, Value] | None:
    """With its first axis, if a mask is all that indexes."""
    given = [(axis, index) for axis, index in enumerate(indices) if index]
    return given[0] if len(given) == 1 and is_mask(given[0][1]) else None


@dataclass(frozen=True)
class Picked:
    """x[indices] reads `coordinates` on `axes`. Their own axes stand at `position` in the result."""

    axes: list[int]
    coordinates: list[Value]
    position: int

    @staticmethod
    def of(indices: Indices) -> "Picked":
        expanded = [
            each
            for index in indices
            for each in (_where_true(index) if index and is_mask(index) else [index])
        ]
        axes = [axis for axis, index in enumerate(expanded) if index]
        are_adjacent = axes == list(range(axes[0], axes[-1] + 1))
        return Picked(axes, list(filter(None, expanded)), axes[0] if are_adjacent else 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return ops.broadcast_shapes(*(index.shape for index in self.coordinates))

    @property
    def points(self) -> Value:
        """With the coordinates along a last axis."""
        dtype = max((index.dtype for index in self.coordinates), key=lambda dtype: dtype.bits)
        return ops.stack(
            [ops.broadcast_to(ops.cast(index, dtype), self.shape) for index in self.coordinates], -1
        )

    def axes_first(self, rank: int) -> list[int]:
        return [*self.axes, *(axis for axis in range(rank) if axis not in self.axes)]

    def result_order(self, rank: int) -> list[int]:
        """The transpose to the result, of this rank, from one that has the coordinates' axes in front."""
        own = len(self.shape)
        return [*range(own, own + self.position), *range(own), *range(own + self.position, rank)]


def _where_true(mask: Value) -> list[Value]:
    known = ops.evaluated(mask).data
    require(known is not None, DEPENDS_ON_MASK)
    return [constant(places) for places in np.nonzero(np.asarray(known))]


@aten("index.Tensor")
def index(x: Value, indices: Indices, *, context: Context) -> Value | Masked:
    if (found := only_mask(indices)) and is_written_back(call_of(context).traced):
        axis, mask = found
        if ops.evaluated(mask).data is None:
            whole = ops.reshape(x, (*x.shape[:axis], mask.size, *x.shape[axis + mask.rank :]))
            return Masked(whole, mask, axis - whole.rank)
    picked = Picked.of(indices)
    if len(picked.axes) == 1:
        return ops.gather(x, picked.coordinates[0], picked.axes[0])
    if _is_grid(picked):
        return _axis_by_axis(x, picked)
    y = ops.gather_nd(ops.transpose(x, picked.axes_first(x.rank)), picked.points)
    return ops.transpose(y, picked.result_order(y.rank))


def _is_grid(picked: Picked) -> bool:
    """Whether neighbouring axes are each indexed along an axis of their own, in order, as by `np.ix_`."""
    rank = len(picked.shape)
    spans = [
        [k for k, dim in enumerate(ops.with_rank(x, rank).shape) if dim != 1] for x in picked.coordinates
    ]
    in_turn = [axis for span in spans for axis in span]
    return picked.axes[-1] - picked.axes[0] == len(spans) - 1 and in_turn == sorted(set(in_turn))


def _axis_by_axis(x: Value, picked: Picked) -> Value:
    shape = (*x.shape[: picked.axes[0]], *picked.shape, *x.shape[picked.axes[-1] + 1 :])
    for axis, places in zip(picked.axes, picked.coordinates, strict=True):
        x = ops.gather(x, ops.reshape(places, [places.size]), axis)
    return ops.reshape(x, shape)


@aten("index_select")
def index_select(x: Value, dim: int, places: Value) -> Value:
    y = ops.gather(at_least_1d(x), at_least_1d(places), dim, negative=False)
    return y if x.rank else ops.reshape(y, ())


@aten("take")
def take(x: Value, places: Value) -> Value:
    return ops.gather(ops.reshape(x, [x.size]), places, 0)


@aten("gather")
def gather(x: Value, dim: int, places: Value, *, sparse_grad: bool) -> Value:
    if not places.size:
        return ops.full(places.shape, 0, x.dtype)
    return ops.reshape(
        ops.gather_elements(at_least_1d(x), at_least_1d(places), dim, negative=False), places.shape
    )


@aten("embedding")
def embedding(table: Value, places: Value, *_for_gradients: object) -> Value:
    return ops.gather(table, places, 0, negative=False)


@aten("embedding_renorm")
def limit_rows(table: Value, places: Value, most: float, order: float) -> Value:
    """An embedding with `max_norm` shrinks the rows that it reads, and they stay so."""
    sizes = norm(table, order, 1, True, dtype=table.dtype)
    marks = ops.full((places.size, 1), 1, sizes.dtype)
    read = ops.scatter_nd(ops.full(sizes.shape, 0, sizes.dtype), ops.reshape(places, marks.shape), marks)
    return ops.widened(table) * ops.where(ops.greater(sizes * read, most), ops.divide(most, sizes + 1e-7), 1)


@aten("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Value,
    places: Value,
    offsets: Value,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    include_last_offset: bool,
    padding_idx: int,
) -> list[Value]:
    """The other results are for gradients. A bag that has nothing but padding gives zeros."""
    bags, width = offsets.size - include_last_offset, table.shape[1]
    if not (bags and places.size):
        return [ops.full((bags, width), 0, table.dtype)]
    rows = ops.widened(ops.gather(table, places, 0, negative=False))
    rows = rows if weights is None else rows * ops.unsqueeze(converted(weights, rows.dtype), [1])
    counts = ops.cast(ops.not_equal(places, padding_idx), rows.dtype)
    if padding_idx >= 0:
        rows = ops.where(
            ops.unsqueeze(ops.equal(places, padding_idx), [1]), -math.inf if mode == _MAX else 0, rows
        )
    totals = _by_bag(rows, offsets, bags, "max" if mode == _MAX else "add")
    if mode not in (_MEAN, _MAX):
        return [totals]
    sizes = _by_bag(ops.unsqueeze(counts, [1]), offsets, bags, "add")
    return [
        ops.divide(totals, ops.maximum(sizes, 1))
        if mode == _MEAN
        else ops.where(ops.equal(sizes, 0), 0, totals)
    ]


def _by_bag(rows: Value, offsets: Value, bags: int, reduction: str) -> Value:
    count, width = rows.shape
    if offsets.data is not None and np.array_equal(offsets.data, np.arange(offsets.size) * (count / bags)):
        reduce = ops.reduce_max if reduction == "max" else ops.reduce_sum
        return reduce(ops.reshape(rows, (bags, -1, width)), [1])
    has_begun = ops.less_equal(ops.cast(offsets, DType.INT32), ops.reshape(ops.positions(count), (count, 1)))
    # The first and last rows collect what lies before the first bag and after the last.
    owners = ops.reduce_sum(ops.cast(has_begun, DType.INT32), [1], keepdims=True)
    empty = ops.full((bags + 2, width), -math.inf if reduction == "max" else 0, rows.dtype)
    return ops.narrow(ops.scatter_nd(empty, owners, rows, reduction), 0, 1, bags)
