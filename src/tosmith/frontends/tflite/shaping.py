"""Operators that read, change or fill a shape."""

import math
from collections.abc import Sequence

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static, static_ints
from tosmith.frontends.tflite.operands import index_dtype, static_int, static_pairs
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import DType, Value, constant

_LONGEST_RANGE = 1 << 24


@converts("RESHAPE")
def reshape(x: Value, shape: Value | None = None, *, new_shape: Sequence[int] = ()) -> Value:
    """The operand counts only if it is a vector of int32. In the option, [0] is an old way to say scalar."""
    if shape is not None and shape.rank == 1 and shape.dtype is DType.INT32:
        dims = static_ints(shape, "the shape")
    else:
        dims = [] if tuple(new_shape) == (0,) else list(new_shape)
    if not x.size and 0 in dims and dims.count(-1) == 1:  # LiteRT then divides the other dimensions
        dims[dims.index(-1)] = math.prod(filter(None, x.shape)) // -math.prod(filter(None, dims))
    return ops.reshape(x, dims)


@converts("DENSIFY")
def densify(x: Value) -> Value:
    """The reader has already put the values of a sparse constant in their places."""
    return x


@converts("SQUEEZE")
def squeeze(x: Value, *, squeeze_dims: Sequence[int] = ()) -> Value:
    named = {ops.normalize_axis(axis, x.rank) for axis in squeeze_dims}
    return ops.squeeze(x, sorted(named) or [axis for axis, dim in enumerate(x.shape) if dim == 1])


@converts("EXPAND_DIMS")
def expand_dims(x: Value, axis: Value) -> Value:
    return ops.unsqueeze(x, [static_int(axis, "the axis")])


@converts("SHAPE")
def shape_of(x: Value, *, out_type: str) -> Value:
    return constant(x.shape, index_dtype(out_type))


@converts("RANK")
def rank_of(x: Value) -> Value:
    return constant(x.rank, DType.INT32)


@converts("FILL")
def fill(shape: Value, value: Value) -> Value:
    require(value.size == 1, f"the value must be one number, and is {value.type}")
    return ops.broadcast_to(ops.reshape(value, ()), static_ints(shape, "the shape"))


@converts("ZEROS_LIKE")
def zeros_like(x: Value) -> Value:
    return ops.full(x.shape, 0, x.dtype)


@converts("RANGE")
def range_of(start: Value, limit: Value, delta: Value) -> Value:
    named = {"the start": start, "the limit": limit, "the step": delta}
    require(start.size == limit.size == delta.size == 1, "its start, limit and step must be one number each")
    first, last, step = (static(value, what).flat[0] for what, value in named.items())
    leads_there = first <= last if step > 0 else step < 0 and first >= last
    require(leads_there, f"steps of {step} do not lead from {first} to {last}")
    count = (
        np.ceil((last - first) / step) if start.dtype.is_float else -((int(first) - int(last)) // int(step))
    )
    require(count <= _LONGEST_RANGE, f"a range may have {_LONGEST_RANGE} elements, and this has {count}")
    # LiteRT adds the step again and again, so its rounding errors add up.
    steps = np.full(int(count), step, start.dtype.numpy)
    steps[:1] = first
    return constant(np.cumsum(steps, dtype=steps.dtype))


@converts("TRANSPOSE")
def transpose(x: Value, perms: Value) -> Value:
    return ops.transpose(x, static_ints(perms, "the permutation"))


@converts("TILE")
def tile(x: Value, multiples: Value) -> Value:
    return ops.tile(x, static_ints(multiples, "the list of multiples"))


@converts("BROADCAST_TO")
def broadcast_to(x: Value, shape: Value) -> Value:
    return ops.broadcast_to(x, static_ints(shape, "the shape"))


@converts("BROADCAST_ARGS")
def broadcast_args(a: Value, b: Value) -> Value:
    return constant(ops.broadcast_shapes(static_ints(a, "a shape"), static_ints(b, "a shape")), a.dtype)


@converts("DEPTH_TO_SPACE")
def depth_to_space(x: Value, *, block_size: int) -> Value:
    return ops.depth_to_space(x, block_size)


@converts("SPACE_TO_DEPTH")
def space_to_depth(x: Value, *, block_size: int) -> Value:
    return ops.space_to_depth(x, block_size)


@converts("SPACE_TO_BATCH_ND")
def space_to_batch(x: Value, block: Value, pads: Value) -> Value:
    return ops.space_to_batch(x, static_ints(block, "the block shape"), static_pairs(pads, "the padding"))


@converts("BATCH_TO_SPACE_ND")
def batch_to_space(x: Value, block: Value, crops: Value) -> Value:
    return ops.batch_to_space(x, static_ints(block, "the block shape"), static_pairs(crops, "the cropping"))
