"""Operators whose results follow from shapes and constants alone."""

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common import indexing, shaping
from tosmith.frontends.common.operands import static_int
from tosmith.frontends.context import static_ints
from tosmith.frontends.tensorflow.elementwise import carried
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import DType, Value, constant, reserve

_SORTING_BYTES = 40  # for each element, with the indices that lead there and back

converts("BroadcastArgs")(shaping.broadcast_args)
converts("OnesLike")(lambda x: ops.full(x.shape, 1, x.dtype))
converts("Rank")(shaping.rank_of)
converts("Where")(indexing.where)
converts("ZerosLike")(shaping.zeros_like)


@converts("Shape")
def shape_of(x: Value, *, out_type: DType = DType.INT32) -> Value:
    return constant(x.shape, out_type)


@converts("ShapeN")
def shapes_of(*tensors: Value, out_type: DType = DType.INT32) -> list[Value]:
    return [constant(x.shape, out_type) for x in tensors]


@converts("Size")
def size_of(x: Value, *, out_type: DType = DType.INT32) -> Value:
    return constant(x.size, out_type)


@converts("Fill")
def fill(shape: Value, value: Value, *, index_type: DType = DType.INT32) -> Value:
    """`index_type` restates the type of `shape`."""
    return shaping.fill(shape, value)


@converts("Empty")
def empty(shape: Value, *, dtype: DType | str, init: bool = False) -> Value:
    """Without `init`, any content will do."""
    return ops.full(static_ints(shape, "the shape"), 0, carried(dtype))


@converts("Range")
def range_of(start: Value, limit: Value, delta: Value) -> Value:
    first, step, count = shaping.range_steps(start, limit, delta)
    return constant(first + np.arange(count).astype(start.dtype.numpy) * step, start.dtype)


@converts("LinSpace")
def linear_space(start: Value, stop: Value, num: Value) -> Value:
    count = static_int(num, "the number of points")
    require(count > 0, f"the number of points must be positive, and is {count}")
    start, stop = ops.reshape(start, [1]), ops.reshape(stop, [1])
    if count == 1:
        return start
    steps = ops.cast(ops.positions(count - 1), start.dtype)
    return ops.concat([start + ops.divide(stop - start, count - 1) * steps, stop], 0)


@converts("InvertPermutation")
def invert_permutation(x: Value) -> Value:
    require(x.rank == 1, f"the permutation must be a vector, and is {x.type}")
    if x.data is not None:
        reserve(f"inverting {x.type}", _SORTING_BYTES * x.size)
        require(np.array_equal(np.sort(x.data), np.arange(x.size)), f"{x.data} is no permutation")
    places = ops.cast(ops.positions(x.size), x.dtype)
    inverse = ops.scatter_nd(x, ops.unsqueeze(x, [1]), places, negative=False)
    is_overwritten = ops.not_equal(ops.gather(inverse, x, 0, negative=False), places)
    return ops.failing_where(is_overwritten, "a number repeats, so the input is no permutation", inverse)


@converts("ListDiff")
def list_difference(x: Value, y: Value, *, out_idx: DType = DType.INT32) -> list[Value]:
    """The elements of `x` that `y` lacks, and their places."""
    require(x.rank == y.rank == 1, f"the inputs must be vectors, and are {x.type} and {y.type}")
    elements = indexing.known(x)
    places = np.flatnonzero(~np.isin(elements, indexing.known(y)))
    return [constant(elements[places]), constant(places, out_idx)]


@converts("Unique", "UniqueWithCounts")
def unique(x: Value, *, out_idx: DType = DType.INT32) -> list[Value]:
    reserve(f"sorting {x.type}", _SORTING_BYTES * x.size)
    values, places = indexing.unique(x, out_idx)
    return [values, places, constant(np.bincount(indexing.known(places)), out_idx)]


@converts("DynamicPartition")
def dynamic_partition(x: Value, partitions: Value, *, num_partitions: int) -> list[Value]:
    require(x.shape[: partitions.rank] == partitions.shape, f"{partitions.type} does not fit {x.type}")
    ops.check_parts(num_partitions, "partitions")
    chosen = indexing.known(partitions).ravel()
    require(
        np.all((chosen >= 0) & (chosen < num_partitions)),
        f"the partitions must be from 0 to {num_partitions - 1}, and are {chosen}",
    )
    rows = ops.reshape(x, (chosen.size, *x.shape[partitions.rank :]))
    return [ops.gather(rows, constant(np.flatnonzero(chosen == k)), 0) for k in range(num_partitions)]


@converts("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(*operands: Value) -> Value:
    """The indices come first, then as many tensors. A later row wins, and a row not named is 0."""
    indices, parts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    places = np.concatenate([indexing.known(index).ravel() for index in indices])
    require(places.min(initial=0) >= 0, f"the indices must not be negative, and are {places}")
    rest = parts[0].shape[indices[0].rank :]
    rows = [ops.reshape(part, (index.size, *rest)) for index, part in zip(indices, parts, strict=True)]
    blank = ops.full((int(places.max(initial=-1)) + 1, *rest), 0, parts[0].dtype)
    return ops.scatter_nd(blank, constant(places[:, None]), ops.concat(rows, 0))


@converts("ConcatOffset")
def concat_offset(axis: Value, *shapes: Value) -> list[Value]:
    """Where each part begins in the joined tensor."""
    dims = np.array([static_ints(shape, "a shape") for shape in shapes])
    along = ops.normalize_axis(static_int(axis, "the axis"), dims.shape[1])
    starts = np.zeros_like(dims)
    starts[1:, along] = np.cumsum(dims[:-1, along])
    return [constant(start, shapes[0].dtype) for start in starts]
