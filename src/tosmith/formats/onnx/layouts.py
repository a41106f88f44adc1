"""Orders of axes. A value is held in `order` when its ONNX tensor is `value.transpose(order)`."""

from collections.abc import Sequence
from typing import TypeVar

from tosmith.ir import Shape

_T = TypeVar("_T")


def plain(rank: int) -> Shape:
    return tuple(range(rank))


def channels_first(rank: int) -> Shape:
    return (0, rank - 1, *range(1, rank - 1))


def permuted(items: Sequence[_T], order: Shape) -> tuple[_T, ...]:
    return tuple(items[axis] for axis in order)


def wide_axes(shape: Shape, order: Shape) -> list[int]:
    """Two orders with the same wide axes lay the elements out alike."""
    return [axis for axis in order if shape[axis] != 1]


def order_after_reshape(shape: Shape, order: Shape, new_shape: Shape, stored: Shape) -> Shape | None:
    """An order of `new_shape` in which no element moves, if any. One that keeps `stored` is best."""
    held = wide_axes(shape, order)
    runs = {}
    for old, new in _groups(shape, new_shape):
        first = held.index(old[0])
        if held[first : first + len(old)] != old:
            return None
        runs[first] = new
    wide = [axis for first in sorted(runs) for axis in runs[first]]
    rank = len(new_shape)
    units = [axis for axis in range(rank) if axis not in wide]
    usual = [plain(rank), channels_first(rank)] if rank > 2 else [plain(rank)]
    fitting = [choice for choice in usual if wide_axes(new_shape, choice) == wide]
    unchanged = [choice for choice in fitting if permuted(new_shape, choice) == stored]
    return (*unchanged, *fitting, (*units, *wide))[0]


def _groups(shape: Shape, new_shape: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of wide axes, before and after a reshape, that hold the same elements."""
    olds, news = (wide_axes(dims, plain(len(dims))) for dims in (shape, new_shape))
    groups = []
    while olds:
        old, new = [olds.pop(0)], [news.pop(0)]
        old_size, new_size = shape[old[0]], new_shape[new[0]]
        while old_size != new_size:
            if old_size < new_size:
                old.append(olds.pop(0))
                old_size *= shape[old[-1]]
            else:
                new.append(news.pop(0))
                new_size *= new_shape[new[-1]]
        groups.append((old, new))
    return groups
