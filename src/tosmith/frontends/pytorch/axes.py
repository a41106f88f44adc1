"""How PyTorch names axes, and lays out pictures."""

from collections.abc import Sequence
from typing import TypeAlias

from tosmith import ops
from tosmith.ir import Value

Ints: TypeAlias = Sequence[int]


def at_least_1d(x: Value) -> Value:
    """A tensor without axes may be addressed as if it had one."""
    return x if x.rank else ops.reshape(x, [1])


def chosen_axes(x: Value, dims: Ints | int | None) -> list[int]:
    """Naming none is naming all."""
    dims = [dims] if isinstance(dims, int) else dims
    return list(ops.normalize_axes(dims, x.rank) if dims and x.rank else range(x.rank))


def per_axis(numbers: Ints | int, axes: int) -> list[int]:
    """One number stands for the same on every axis."""
    numbers = [numbers] if isinstance(numbers, int) else list(numbers)
    return numbers * axes if len(numbers) == 1 else numbers


def along(x: Value, axis: int, rank: int) -> Value:
    """A vector, to broadcast along one axis."""
    return ops.reshape(x, (x.size, *[1] * (rank - 1 - ops.normalize_axis(axis, rank))))


def channels_last(x: Value, axes: int) -> Value:
    """[N, *spatial, C], also from a picture that has no batch."""
    return ops.move_axis(ops.with_rank(x, axes + 2), 1, -1)


def channels_first(y: Value, like: Value) -> Value:
    y = ops.move_axis(y, -1, 1)
    return ops.reshape(y, y.shape[y.rank - like.rank :])
