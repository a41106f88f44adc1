"""Operators that move elements about. Most took attributes at first, and take inputs in later opsets."""

import math
from collections.abc import Sequence

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context, static_ints
from tosmith.frontends.onnx.registry import converts
from tosmith.ir import Value


@converts("Reshape")
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    dims = static_ints(shape, "shape")
    if not allowzero:
        require(0 not in dims[x.rank :], f"the shape {dims} copies a dimension that {x.type} does not have")
        dims = [dim or x.shape[axis] for axis, dim in enumerate(dims)]
    return ops.reshape(x, dims)


@converts("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    require(-x.rank <= axis <= x.rank, f"axis {axis} is outside rank {x.rank}")
    return ops.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@converts("Squeeze")
def squeeze_by_attribute(x: Value, *, axes: Sequence[int] = ()) -> Value:
    return ops.squeeze(x, axes or [axis for axis, dim in enumerate(x.shape) if dim == 1])


@converts("Squeeze", since=13)
def squeeze(x: Value, axes: Value | None = None) -> Value:
    return squeeze_by_attribute(x, axes=static_ints(axes, "axes") if axes else ())


@converts("Unsqueeze")
def unsqueeze_by_attribute(x: Value, *, axes: Sequence[int]) -> Value:
    return ops.unsqueeze(x, axes)


@converts("Unsqueeze", since=13)
def unsqueeze(x: Value, axes: Value) -> Value:
    return ops.unsqueeze(x, static_ints(axes, "axes"))


@converts("Transpose")
def transpose(x: Value, *, perm: Sequence[int] | None = None) -> Value:
    return ops.transpose(x, reversed(range(x.rank)) if perm is None else perm)


@converts("Concat")
def concat(first: Value, *rest: Value, axis: int) -> Value:
    return ops.concat([first, *rest], axis)


@converts("Split")
def split_by_attribute(
    x: Value, *, axis: int = 0, split: Sequence[int] = (), context: Context
) -> list[Value]:
    count, total = len(context.node.outputs), x.shape[ops.normalize_axis(axis, x.rank)]
    require(split or total % count == 0, f"axis {axis} of {x.type} does not split into {count} equal parts")
    sizes = split or [total // count] * count
    require(
        len(sizes) == count and min(sizes) >= 0,
        f"split must be {count} sizes, one for each output, and is {list(sizes)}",
    )
    return ops.split(x, axis, sizes)


@converts("Split", since=13)
def split(
    x: Value, split: Value | None = None, *, axis: int = 0, num_outputs: int | None = None, context: Context
) -> list[Value]:
    sizes = static_ints(split, "split") if split else []
    if num_outputs is not None:
        require(not sizes, "it must not have both split and num_outputs")
        count, total = len(context.node.outputs), x.shape[ops.normalize_axis(axis, x.rank)]
        require(num_outputs == count, f"num_outputs is {num_outputs}, and it has {count} outputs")
        part = -(-total // count)
        last = total - part * (count - 1)
        require(last >= 0, f"axis {axis} of {x.type} is too short for {count - 1} parts of {part}")
        sizes = [part] * (count - 1) + [last]
    return split_by_attribute(x, axis=axis, split=sizes, context=context)


@converts("Expand")
def expand(x: Value, shape: Value) -> Value:
    return ops.broadcast_to(x, ops.broadcast_shapes(x.shape, static_ints(shape, "shape")))


@converts("Tile")
def tile(x: Value, repeats: Value) -> Value:
    return ops.tile(x, static_ints(repeats, "repeats"))


def _check_blocks(x: Value, blocksize: int, mode: str) -> None:
    require(x.rank == 4, f"the input must have rank 4, and is {x.type}")
    require(blocksize > 0, f"blocksize must be positive, and is {blocksize}")
    require(mode in ("DCR", "CRD"), f"mode must be 'DCR' or 'CRD', and is {mode!r}")


@converts("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    _check_blocks(x, blocksize, mode)
    batch, channels, height, width = x.shape
    depth, left_over = divmod(channels, blocksize**2)
    require(not left_over, f"the {channels} channels must be a multiple of blocksize² = {blocksize**2}")
    if mode == "DCR":
        groups, order = (blocksize, blocksize, depth), (0, 3, 4, 1, 5, 2)
    else:
        groups, order = (depth, blocksize, blocksize), (0, 1, 4, 2, 5, 3)
    blocks = ops.transpose(ops.reshape(x, (batch, *groups, height, width)), order)
    return ops.reshape(blocks, (batch, depth, height * blocksize, width * blocksize))


@converts("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    _check_blocks(x, blocksize, mode)
    batch, channels, height, width = x.shape
    require(
        height % blocksize == width % blocksize == 0,
        f"the height and width of {x.type} must be multiples of blocksize {blocksize}",
    )
    rows, columns = height // blocksize, width // blocksize
    blocks = ops.reshape(x, (batch, channels, rows, blocksize, columns, blocksize))
    blocks = ops.transpose(blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return ops.reshape(blocks, (batch, channels * blocksize**2, rows, columns))
