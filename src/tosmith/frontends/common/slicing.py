"""Operators that cut, pad or pick from tensors."""

from collections.abc import Sequence

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import padded, static_int, static_pairs
from tosmith.frontends.context import static_ints
from tosmith.ir import Value

_MIRRORS = {"REFLECT": "reflect", "SYMMETRIC": "symmetric"}


def split(x: Value, axis: Value, num_splits: int) -> list[Value]:
    along = ops.normalize_axis(static_int(axis, "the axis"), x.rank)
    size, rest = divmod(x.shape[along], num_splits)
    require(not rest, f"axis {along} of {x.type} does not divide into {num_splits} equal parts")
    ops.check_parts(num_splits, "parts")  # before even their sizes are listed
    return ops.split(x, along, [size] * num_splits)


def split_sizes(x: Value, sizes: Value, axis: Value, num_splits: int) -> list[Value]:
    along = ops.normalize_axis(static_int(axis, "the axis"), x.rank)
    counts = static_ints(sizes, "the list of sizes")
    if counts.count(-1) == 1:
        counts[counts.index(-1)] = x.shape[along] - sum(counts) - 1
    require(
        len(counts) == num_splits and min(counts) >= 0,
        f"the sizes {counts} do not make {num_splits} parts of {x.type}",
    )
    return ops.split(x, along, counts)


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


def block_starts(begin: Value, x: Value, sizes: Sequence[int]) -> list[Value]:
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
    for axis, (start, size) in enumerate(zip(block_starts(begin, x, sizes), sizes, strict=True)):
        if size < x.shape[axis]:
            x = ops.gather(x, start + ops.cast(ops.positions(size), start.dtype), axis, negative=False)
        else:
            fault = f"the slice takes all of axis {axis}, and does not begin at 0"
            x = ops.failing_where(ops.not_equal(start, 0), fault, x)
    return x


def reverse(x: Value, axes: Value) -> Value:
    for axis in ops.normalize_axes(static_ints(axes, "the axis"), x.rank):
        x = ops.reverse(x, axis)
    return x


def pad(x: Value, pads: Value, fill: Value | None = None) -> Value:
    widths = static_pairs(pads, "the padding")
    return ops.pad(x, widths) if fill is None else padded(x, widths, fill)


def mirror_pad(x: Value, pads: Value, *, mode: str) -> Value:
    require(mode in _MIRRORS, f"the mode must be REFLECT or SYMMETRIC, and is {mode}")
    widths = static_pairs(pads, "the padding")
    require(
        len(widths) == x.rank
        and all(max(pair) <= dim - (mode == "REFLECT") for pair, dim in zip(widths, x.shape, strict=True)),
        f"the padding {widths} does not fit one mirror image of {x.type}",
    )
    return ops.pad_with(x, widths, _MIRRORS[mode])


def gather(x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    return ops.gather(
        x, indices, axis, batch_dims + indices.rank if batch_dims < 0 else batch_dims, negative=False
    )


def unpack(x: Value, axis: int, num: int) -> list[Value]:
    require(x.shape[ops.normalize_axis(axis, x.rank)] == num, f"axis {axis} of {x.type} is not {num} long")
    return ops.unstack(x, axis)
