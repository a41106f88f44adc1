"""A framework's sliding windows, and how to make them fit TOSA's stricter rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tosmith.errors import require
from tosmith.ir import Array, Level, Value, reserve
from tosmith.ir.operators.rules import check_counts
from tosmith.ops.shaping import pad, reshape

Pads: TypeAlias = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Window:
    """Along one axis of `size` elements, `count` windows, the first of which starts at `−before`."""

    size: int
    count: int
    kernel: int
    stride: int
    dilation: int
    before: int

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """How far the last window ends past the input. It is negative where elements are left unread."""
        return (self.count - 1) * self.stride + self.reach - self.before - self.size

    @property
    def spans_input(self) -> bool:
        """False where the windows all end before the input or all start after it."""
        return self.size + min(self.before, 0) + min(self.after, 0) > 0

    @cached_property
    def positions(self) -> Array:
        """The input position under each tap of each window, as [count, kernel]."""
        reserve(f"the places of {self.count} windows of {self.kernel} taps", 8 * self.count * self.kernel)
        starts = np.arange(self.count) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation

    @cached_property
    def inside(self) -> Array:
        """Which of `positions` are not padding."""
        return (self.positions >= 0) & (self.positions < self.size)

    def part(self, first: int, taps: int) -> "Window":
        """The same windows, reduced to at most `taps` of their taps from `first` on."""
        taps = min(taps, self.kernel - first)
        before = self.before - first * self.dilation
        return replace(self, kernel=taps, dilation=self.dilation if taps > 1 else 1, before=before)


UNIT = Window(size=1, count=1, kernel=1, stride=1, dilation=1, before=0)


def checked_dilations(
    axes: int, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int] | None
) -> Sequence[int]:
    """Refuse a geometry that does not describe `axes` spatial axes. No dilations are dilations of 1."""
    require(1 <= axes <= 3, f"the input must have 1, 2 or 3 spatial axes, and has {max(axes, 0)}")
    dilations = [1] * axes if dilations is None else dilations
    check_counts(1, axes, kernel=kernel, strides=strides, dilations=dilations)
    return dilations


def whole_windows(size: int, taps: int, stride: int, dilation: int) -> int:
    """How many fit along an axis of this size, pads included."""
    return (size - (taps - 1) * dilation - 1) // stride + 1


def slide(
    x: Value,
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int] | None,
    ceil_mode: bool = False,
) -> list[Window]:
    """The windows along each spatial axis. `ceil_mode` keeps a last one that overhangs the padding."""
    dilations = checked_dilations(x.rank - 2, kernel, strides, dilations)
    require(len(pads) == x.rank - 2, f"{len(pads)} pairs of pads do not fit {x.rank - 2} spatial axes")
    windows = []
    for size, taps, stride, dilation, (before, after) in zip(
        x.shape[1:-1], kernel, strides, dilations, pads, strict=True
    ):
        reach, padded = (taps - 1) * dilation + 1, before + size + after
        count = whole_windows(padded + (stride - 1 if ceil_mode else 0), taps, stride, dilation)
        if ceil_mode and (count - 1) * stride >= before + size:
            count -= 1
        require(count > 0, f"the kernel spans {reach}, more than the padded input's {padded}")
        # A stride or dilation that is never stepped over could still break a limit.
        windows.append(
            Window(size, count, taps, stride if count > 1 else 1, dilation if taps > 1 else 1, before)
        )
    return windows


def fitted(x: Value, windows: Sequence[Window], fill: float, most: Sequence[int]) -> tuple[Value, list[int]]:
    """The input and `pad` attribute with which the last window ends exactly at the edge, as TOSA wants.

    Unread elements are cut off. Padding above `most` on an axis is put into the input, as `fill`.
    """
    widths, left = [], []
    for window, limit in zip(windows, most, strict=True):
        edges = (window.before, window.after)
        implicit = window.spans_input and max(edges) <= min(limit, Level.KERNEL)
        before, after = (max(edge, 0) if implicit else 0 for edge in edges)
        widths.append((window.before - before, window.after - after))
        left += [before, after]
    return pad(x, [(0, 0), *widths, (0, 0)], fill), left


def as_column(x: Value, axis: int) -> Value:
    """A picture one element wide whose height is `axis`."""
    return reshape(x, (math.prod(x.shape[:axis]), x.shape[axis], 1, math.prod(x.shape[axis + 1 :])))


def from_column(column: Value, like: Value, axis: int) -> Value:
    """Undo `as_column(like, axis)`. The axis takes all that the height and width now hold."""
    return reshape(column, (*like.shape[:axis], column.shape[1] * column.shape[2], *like.shape[axis + 1 :]))
