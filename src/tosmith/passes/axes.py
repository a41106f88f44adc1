"""Arithmetic on shapes and permutations."""

import math
from collections.abc import Sequence

from tosmith.ir import Shape


def inverse(perms: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(perms)), key=perms.__getitem__))


def keeps_order(shape: Shape, perms: Sequence[int]) -> bool:
    """Whether transposing `shape` by `perms` moves only axes of size 1."""
    moved = [axis for axis in perms if shape[axis] != 1]
    return moved == sorted(moved)


def around(shape: Shape, axis: int) -> Shape:
    """Three axes: all before `axis`, itself, and all after."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def fewest_axes(shape: Shape, perms: Sequence[int]) -> tuple[Shape, Shape]:
    """The same transpose without axes of size 1, and with those that travel together merged."""
    wide = [axis for axis, dim in enumerate(shape) if dim != 1]
    runs: list[list[int]] = []
    for place in (wide.index(axis) for axis in perms if axis in wide):
        if runs and runs[-1][-1] + 1 == place:
            runs[-1].append(place)
        else:
            runs.append([place])
    ordered = sorted(runs)
    dims = tuple(math.prod(shape[wide[place]] for place in run) for run in ordered)
    return dims, tuple(map(ordered.index, runs))


def matching_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes that hold the same elements before and after a reshape.

    Axes of size 1 are in no run, and neither shape may be empty.
    """
    olds, news = ([axis for axis, dim in enumerate(shape) if dim != 1] for shape in (old, new))
    runs = []
    while olds:
        left, right = [olds.pop(0)], [news.pop(0)]
        while excess := math.prod(old[axis] for axis in left) - math.prod(new[axis] for axis in right):
            if excess < 0:
                left.append(olds.pop(0))
            else:
                right.append(news.pop(0))
        runs.append((left, right))
    return runs
