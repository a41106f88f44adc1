"""Moving elements about. Axes may be negative."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from tosmith.errors import ConversionError, require
from tosmith.ir import DType, Shape, Value, constant, format_shape, tosa
from tosmith.ir.arithmetic import aligned, with_rank
from tosmith.ops.checks import check_parts

__all__ = [
    "aligned", "broadcast_shapes", "broadcast_to", "concat", "full", "move_axis", "narrow", "normalize_axes",
    "normalize_axis", "pad", "reshape", "reverse", "split", "squeeze", "stack", "strided_slice", "tile",
    "transpose", "unsqueeze", "unstack", "with_rank",
]  # fmt: skip


def normalize_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is outside rank {rank}")
    return int(axis) % rank


def normalize_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    normalized = tuple(normalize_axis(axis, rank) for axis in axes)
    require(len(set(normalized)) == len(normalized), f"the axes {list(normalized)} repeat")
    return normalized


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        shown = " and ".join(format_shape(tuple(shape)) for shape in shapes)
        raise ConversionError(f"the shapes {shown} do not broadcast") from None


def full(shape: Sequence[int], fill: float, dtype: DType) -> Value:
    return broadcast_to(constant(fill, dtype), shape)


def reshape(x: Value, shape: Iterable[int]) -> Value:
    """One dimension may be −1."""
    dims = [int(dim) for dim in shape]
    if dims.count(-1) == 1 and (known := -math.prod(dims)) > 0 and x.size % known == 0:
        dims[dims.index(-1)] = x.size // known
    return x if tuple(dims) == x.shape else tosa.RESHAPE(x, shape=dims)


def squeeze(x: Value, axes: Iterable[int]) -> Value:
    dropped = normalize_axes(axes, x.rank)
    require(all(x.shape[axis] == 1 for axis in dropped), f"axes {list(dropped)} of {x.type} are not all 1")
    return reshape(x, [dim for axis, dim in enumerate(x.shape) if axis not in dropped])


def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    """`axes` count in the result."""
    rank = x.rank + len(axes)
    added, dims = normalize_axes(axes, rank), iter(x.shape)
    return reshape(x, [1 if axis in added else next(dims) for axis in range(rank)])


def transpose(x: Value, perms: Iterable[int]) -> Value:
    order = normalize_axes(perms, x.rank)
    return x if order == tuple(range(x.rank)) else tosa.TRANSPOSE(x, perms=order)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.rank))
    order.insert(normalize_axis(destination, x.rank), order.pop(normalize_axis(source, x.rank)))
    return transpose(x, order)


def reverse(x: Value, axis: int) -> Value:
    axis = normalize_axis(axis, x.rank)
    return x if x.shape[axis] == 1 else tosa.REVERSE(x, axis=axis)


def tile(x: Value, multiples: Sequence[int]) -> Value:
    return x if list(multiples) == [1] * x.rank else tosa.TILE(x, multiples=multiples)


def broadcast_to(x: Value, shape: Sequence[int]) -> Value:
    shape = tuple(map(int, shape))
    require(min(shape, default=0) >= 0, f"the shape {format_shape(shape)} has a negative dimension")
    require(
        broadcast_shapes(x.shape, shape) == shape, f"{x.type} does not broadcast to {format_shape(shape)}"
    )
    x = with_rank(x, len(shape))
    return tile(x, [want if has == 1 else 1 for has, want in zip(x.shape, shape, strict=True)])


def concat(parts: Sequence[Value], axis: int) -> Value:
    require(parts, "there is nothing to join")
    axis = normalize_axis(axis, parts[0].rank)
    kept = [part for part in parts if part.size] or parts
    return kept[0] if len(kept) == 1 else tosa.CONCAT(*kept, axis=axis)


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat([unsqueeze(part, [axis]) for part in parts], axis)


def narrow(x: Value, axis: int, start: int, count: int) -> Value:
    """`count` elements from `start` along one axis."""
    axis = normalize_axis(axis, x.rank)
    if (start, count) == (0, x.shape[axis]):
        return x
    starts, sizes = [0] * x.rank, list(x.shape)
    starts[axis], sizes[axis] = start, count
    return tosa.SLICE(x, start=starts, size=sizes)


def split(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    total = x.shape[normalize_axis(axis, x.rank)]
    check_parts(len(sizes), "parts")
    require(sum(sizes) == total, f"the sizes {list(sizes)} do not add up to {total}")
    return [narrow(x, axis, end - size, size) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def unstack(x: Value, axis: int) -> list[Value]:
    count = x.shape[normalize_axis(axis, x.rank)]
    check_parts(count, "slices")
    return [squeeze(narrow(x, axis, k, 1), [axis]) for k in range(count)]


def strided_slice(x: Value, slices: Sequence[slice]) -> Value:
    """`x[slices]`, as Python means it, on the leading axes."""
    require(len(slices) <= x.rank, f"{len(slices)} slices do not fit {x.type}")
    require(all(part.step != 0 for part in slices), "a slice's step must not be 0")
    for axis, part in enumerate(slices):
        picked = range(x.shape[axis])[part]
        x = _every_nth(x, axis, picked[::-1] if picked.step < 0 else picked)
        x = reverse(x, axis) if picked.step < 0 else x
    return x


def _every_nth(x: Value, axis: int, picked: range) -> Value:
    """TOSA's SLICE has no step, so the axis is cut into groups of `step` and one of each is kept."""
    count, step = len(picked), picked.step
    if count <= 1 or step == 1:
        return narrow(x, axis, picked.start if count else 0, count)
    missing = max(0, count * step - x.shape[axis])
    x = pad(x, [(0, missing if k == axis else 0) for k in range(x.rank)])
    start = min(picked.start, x.shape[axis] - count * step)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    groups = reshape(narrow(x, axis, start, count * step), (*before, count, step, *after))
    return reshape(narrow(groups, axis + 1, picked.start - start, 1), (*before, count, *after))


def pad(x: Value, widths: Sequence[tuple[int, int]], fill: float = 0) -> Value:
    """(before, after) for every axis. A negative width crops."""
    require(len(widths) == x.rank, f"{len(widths)} pairs of pads do not fit {x.type}")
    shape = [dim + before + after for dim, (before, after) in zip(x.shape, widths, strict=True)]
    require(min(shape, default=0) >= 0, f"the pads {list(widths)} crop more than all of {x.type}")
    kept = [
        dim + min(before, 0) + min(after, 0) for dim, (before, after) in zip(x.shape, widths, strict=True)
    ]
    if min(kept, default=1) <= 0:
        return full(shape, fill, x.dtype)
    for axis, (before, _) in enumerate(widths):
        x = narrow(x, axis, max(-before, 0), kept[axis])
    padding = [max(width, 0) for pair in widths for width in pair]
    return tosa.PAD(x, padding=padding, pad_const=constant(fill, x.dtype).data) if any(padding) else x
