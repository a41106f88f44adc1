"""TensorFlow's ways to slice and regroup a tensor, channels last."""

import math
from collections.abc import Sequence

from tosmith.errors import require
from tosmith.ir import Value
from tosmith.ops.shaping import pad, reshape, strided_slice, transpose

__all__ = [
    "batch_to_space",
    "batching_order",
    "depth_to_space",
    "masked_slice",
    "space_to_batch",
    "space_to_depth",
]


def masked_slice(
    x: Value,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    end_is_offset: bool = False,
) -> Value:
    """Python's indexing, where bit k of a mask makes entry k an open bound, `...`, `None` or an integer.

    With `end_is_offset`, each end counts from its begin.
    """
    count = len(begin)
    require(
        count == len(end) == len(strides), f"it has {count} begins, {len(end)} ends, {len(strides)} strides"
    )
    ellipses = [k for k in range(count) if ellipsis_mask >> k & 1]
    require(len(ellipses) <= 1, f"it may have one ellipsis, and has {len(ellipses)}")
    indexed = sum(not (ellipsis_mask | new_axis_mask) >> k & 1 for k in range(count))
    require(indexed <= x.rank, f"{indexed} slices do not fit {x.type}")
    slices: list[slice] = []
    shape: list[int] = []
    for k, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        if k in ellipses:
            skipped = x.shape[len(slices) :][: x.rank - indexed]
            shape += skipped
            slices += [slice(None)] * len(skipped)
            continue
        if new_axis_mask >> k & 1:
            shape.append(1)
            continue
        size = x.shape[len(slices)]
        require(step != 0, "a stride must not be 0")
        if shrink_axis_mask >> k & 1:
            require(-size <= start < size, f"index {start} is outside axis {len(slices)} of {x.type}")
            require(step > 0, f"the stride of a single index must be positive, and is {step}")
            slices.append(slice(start % size, start % size + 1))
            continue
        part = slice(None if begin_mask >> k & 1 else start, None if end_mask >> k & 1 else stop, step)
        slices.append(_spanning(part, stop, size) if end_is_offset else part)
        shape.append(len(range(size)[slices[-1]]))
    return reshape(strided_slice(x, slices), [*shape, *x.shape[len(slices) :]])


def _spanning(part: slice, offset: int, size: int) -> slice:
    """`part`, ending `offset` after its start."""
    first = part.indices(size)[0]
    wanted = range(first, first + offset, part.step)
    if not wanted:
        return slice(0, 0)
    stop = None if part.stop is None or wanted.stop < 0 else wanted.stop
    spanning = slice(part.start, stop, part.step)
    require(
        range(size)[spanning] == wanted, f"the offset {offset} from {first} does not fit an axis of {size}"
    )
    return spanning


def depth_to_space(x: Value, block: int) -> Value:
    _check_image(x, block)
    batch, height, width, channels = x.shape
    depth, rest = divmod(channels, block * block)
    require(not rest, f"the channels of {x.type} do not divide into blocks of {block} × {block}")
    blocks = transpose(reshape(x, (batch, height, width, block, block * depth)), (0, 1, 3, 2, 4))
    return reshape(blocks, (batch, height * block, width * block, depth))


def space_to_depth(x: Value, block: int) -> Value:
    _check_image(x, block)
    batch, height, width, depth = x.shape
    require(
        height % block == width % block == 0, f"{x.type} does not divide into blocks of {block} × {block}"
    )
    rows, columns = height // block, width // block
    blocks = transpose(reshape(x, (batch, rows, block, columns, block * depth)), (0, 1, 3, 2, 4))
    return reshape(blocks, (batch, rows, columns, block * block * depth))


def _check_image(x: Value, block: int) -> None:
    require(x.rank == 4, f"the input must have rank 4, and is {x.type}")
    require(block > 0, f"the block size must be positive, and is {block}")


def batching_order(spatial: int) -> tuple[int, ...]:
    """The transpose from [N, rows, block, columns, block, …, rest] to [*block, N, rows, columns, …, rest]."""
    return (*range(2, 2 * spatial + 1, 2), 0, *range(1, 2 * spatial, 2), 2 * spatial + 1)


def space_to_batch(x: Value, block: Sequence[int], pads: Sequence[tuple[int, int]], fill: float = 0) -> Value:
    """Pad the axes after the first, and make each position within a block a batch of its own."""
    _check_blocks(x, block, pads)
    spatial, rest = len(block), x.shape[len(block) + 1 :]
    x = pad(x, [(0, 0), *pads, *[(0, 0)] * len(rest)], fill)
    pairs = list(zip(x.shape[1:], block, strict=False))
    require(
        all(dim % size == 0 for dim, size in pairs), f"{x.type} does not divide into blocks {list(block)}"
    )
    split = [part for dim, size in pairs for part in (dim // size, size)]
    blocks = transpose(reshape(x, [x.shape[0], *split, math.prod(rest)]), batching_order(spatial))
    return reshape(blocks, [x.shape[0] * math.prod(block), *split[::2], *rest])


def batch_to_space(x: Value, block: Sequence[int], crops: Sequence[tuple[int, int]]) -> Value:
    """The inverse of `space_to_batch`."""
    _check_blocks(x, block, crops)
    spatial = len(block)
    dims, rest = x.shape[1 : spatial + 1], x.shape[spatial + 1 :]
    batch, remainder = divmod(x.shape[0], math.prod(block))
    require(not remainder, f"the batch of {x.type} does not divide into blocks {list(block)}")
    order = [spatial, *(axis for k in range(spatial) for axis in (spatial + 1 + k, k)), 2 * spatial + 1]
    blocks = transpose(reshape(x, [*block, batch, *dims, math.prod(rest)]), order)
    whole = reshape(blocks, [batch, *(dim * size for dim, size in zip(dims, block, strict=True)), *rest])
    return pad(whole, [(0, 0), *((-before, -after) for before, after in crops), *[(0, 0)] * len(rest)])


def _check_blocks(x: Value, block: Sequence[int], margins: Sequence[tuple[int, int]]) -> None:
    require(
        len(margins) == len(block) < x.rank,
        f"blocks {list(block)} and margins {list(margins)} do not fit {x.type}",
    )
    require(all(size > 0 for size in block), f"the block sizes must be positive, and are {list(block)}")
    require(all(min(pair) >= 0 for pair in margins), f"the margins {list(margins)} must not be negative")
