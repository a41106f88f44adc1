"""Operators that cut, join, pad or pick from tensors."""

from collections.abc import Sequence

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context, static_ints
from tosmith.frontends.tflite.operands import activated, padded, static_int, static_pairs
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import DType, Value, constant, tosa

_MIRRORS = {"REFLECT": "reflect", "SYMMETRIC": "symmetric"}


@converts("CONCATENATION")
def concatenation(*parts: Value, axis: int = 0, fused_activation_function: str = "NONE") -> Value:
    return activated(ops.concat(parts, axis), fused_activation_function)


@converts("PACK")
def pack(*parts: Value, values_count: int, axis: int) -> Value:
    require(len(parts) == values_count, f"it declares {values_count} inputs, and has {len(parts)}")
    return ops.stack(parts, axis)


def _check_outputs(count: int, context: Context) -> None:
    outputs = len(context.node.outputs)
    require(0 < count == outputs, f"it declares {count} outputs, and has {outputs}")


@converts("UNPACK")
def unpack(x: Value, *, num: int, axis: int, context: Context) -> list[Value]:
    _check_outputs(num, context)
    require(x.shape[ops.normalize_axis(axis, x.rank)] == num, f"axis {axis} of {x.type} is not {num} long")
    return ops.unstack(x, axis)


@converts("SPLIT")
def split(axis: Value, x: Value, *, num_splits: int, context: Context) -> list[Value]:
    _check_outputs(num_splits, context)
    along = ops.normalize_axis(static_int(axis, "the axis"), x.rank)
    size, rest = divmod(x.shape[along], num_splits)
    require(not rest, f"axis {along} of {x.type} does not divide into {num_splits} equal parts")
    return ops.split(x, along, [size] * num_splits)


@converts("SPLIT_V")
def split_v(x: Value, sizes: Value, axis: Value, *, num_splits: int, context: Context) -> list[Value]:
    _check_outputs(num_splits, context)
    along = ops.normalize_axis(static_int(axis, "the axis"), x.rank)
    counts = static_ints(sizes, "the list of sizes")
    if counts.count(-1) == 1:
        counts[counts.index(-1)] = x.shape[along] - sum(counts) - 1
    require(
        len(counts) == num_splits and min(counts) >= 0,
        f"the sizes {counts} do not make {num_splits} parts of {x.type}",
    )
    return ops.split(x, along, counts)


@converts("SLICE")
def slice_(x: Value, begin: Value, size: Value) -> Value:
    """A size of −1 reaches to the end."""
    counts = static_ints(size, "the size")
    if begin.data is None and -1 not in counts:
        return _moving_slice(x, begin, counts)
    starts = static_ints(begin, "the begin, where a size is -1," if begin.data is None else "the begin")
    fault = f"begin {starts} and size {counts} do not fit {x.type}"
    require(len(starts) == len(counts) == x.rank, fault)
    for axis, (start, count, dim) in enumerate(zip(starts, counts, x.shape, strict=True)):
        stop = dim if count == -1 else start + count
        require(0 <= start <= stop <= dim, fault)
        x = ops.narrow(x, axis, start, stop - start)
    return x


def _starts(begin: Value, x: Value, sizes: Sequence[int]) -> list[Value]:
    """One scalar for each axis of a block of `sizes` in `x`."""
    require(
        begin.dtype.is_integer and begin.shape == (x.rank,),
        f"the begin must be {x.rank} integers, and is {begin.type}",
    )
    require(
        len(sizes) == x.rank and all(0 <= size <= dim for size, dim in zip(sizes, x.shape, strict=True)),
        f"a block of {list(sizes)} does not fit {x.type}",
    )
    return ops.unstack(begin, 0)


def _moving_slice(x: Value, begin: Value, sizes: Sequence[int]) -> Value:
    for axis, (start, size) in enumerate(zip(_starts(begin, x, sizes), sizes, strict=True)):
        if size < x.shape[axis]:
            x = ops.gather(x, start + constant(np.arange(size), start.dtype), axis)
    return x


@converts("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(x: Value, block: Value, begin: Value) -> Value:
    """A block that would leave `x` is moved inside."""
    sizes = block.shape
    starts = [
        ops.cast(ops.clamp(start, 0, dim - size), DType.INT32)
        for start, dim, size in zip(_starts(begin, x, sizes), x.shape, sizes, strict=True)
    ]
    if not block.size:
        return x
    if begin.data is not None:
        return ops.overwrite(x, block, [static_int(start, "the begin") for start in starts])
    inside = constant(True)
    for axis, (start, dim, size) in enumerate(zip(starts, x.shape, sizes, strict=True)):
        if size < dim:
            offsets = constant(np.arange(dim), DType.INT32) - start
            nearest = ops.clamp(offsets, 0, size - 1)
            block = block if size == 1 else ops.gather(block, nearest, axis)
            covered = ops.unsqueeze(ops.equal(offsets, nearest), range(1, x.rank - axis))
            inside = ops.binary(tosa.LOGICAL_AND, inside, covered)
    return ops.where(inside, block, x)


@converts("STRIDED_SLICE")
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
    offset: bool = False,
) -> Value:
    # Unlike TensorFlow, LiteRT obeys the begin mask on a single index too.
    starts = [0 if begin_mask >> k & 1 else start for k, start in enumerate(static_ints(begin, "the begin"))]
    return ops.masked_slice(
        x,
        starts,
        static_ints(end, "the end"),
        static_ints(strides, "the stride"),
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
        end_is_offset=offset,
    )


@converts("REVERSE_V2")
def reverse(x: Value, axes: Value) -> Value:
    for axis in ops.normalize_axes(static_ints(axes, "the axis"), x.rank):
        x = ops.reverse(x, axis)
    return x


@converts("PAD", "PADV2")
def pad(x: Value, pads: Value, fill: Value | None = None) -> Value:
    widths = static_pairs(pads, "the padding")
    return ops.pad(x, widths) if fill is None else padded(x, widths, fill)


@converts("MIRROR_PAD")
def mirror_pad(x: Value, pads: Value, *, mode: str) -> Value:
    require(mode in _MIRRORS, f"the mode must be REFLECT or SYMMETRIC, and is {mode}")
    widths = static_pairs(pads, "the padding")
    require(
        len(widths) == x.rank
        and all(max(pair) <= dim - (mode == "REFLECT") for pair, dim in zip(widths, x.shape, strict=True)),
        f"the padding {widths} does not fit one mirror image of {x.type}",
    )
    return ops.pad_with(x, widths, _MIRRORS[mode])


@converts("GATHER")
def gather(x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    return ops.gather(x, indices, axis, batch_dims + indices.rank if batch_dims < 0 else batch_dims)
