"""Sliding windows over channels-last tensors, as convolutions and pools share them."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tosmith.errors import require
from tosmith.ir.limits import Level
from tosmith.ir.operators.layout import pairs
from tosmith.ir.operators.rules import check_counts, check_limit
from tosmith.ir.types import Array, Shape


def window_counts(sizes: Shape, kernel: Shape, pad: Shape, stride: Shape, dilation: Shape) -> Shape:
    """How many windows fit along each spatial axis. TOSA wants the last to end exactly at the edge."""
    check_counts(1, len(sizes), kernel=kernel, stride=stride, dilation=dilation)
    check_counts(0, 2 * len(sizes), pad=pad)
    counts = []
    for size, taps, edges, step, gap in zip(sizes, kernel, pairs(pad), stride, dilation, strict=True):
        travel = size + sum(edges) - (taps - 1) * gap - 1
        require(travel >= 0, f"the kernel spans {(taps - 1) * gap + 1}, more than the padded input")
        require(travel % step == 0, f"stride {step} must divide the kernel's travel of {travel}")
        counts.append(travel // step + 1)
    return tuple(counts)


def check_window_limits(reach: Sequence[int], pad: Shape, stride: Shape) -> None:
    check_limit("a kernel", reach, Level.KERNEL)
    check_limit("padding", pad, Level.KERNEL)
    check_limit("a stride", stride, Level.STRIDE)


def window_effort(x: Shape, kernel: Shape, pad: Shape, steps: int) -> int:
    """Besides the arithmetic `steps`, each tap is a turn of a Python loop, and the input is padded."""
    sizes = (size + max(sum(edges), 0) for size, edges in zip(x[1:-1], pairs(pad), strict=True))
    return steps + 8192 * math.prod(kernel) + 32 * x[0] * math.prod(sizes) * x[-1]


def taps(
    x: Array, kernel: Shape, pad: Shape, stride: Shape, dilation: Shape, fill: float = 0
) -> Iterator[tuple[Shape, Array]]:
    """For each position in the kernel, the input element under it in every window."""
    counts = window_counts(x.shape[1:-1], kernel, pad, stride, dilation)
    padded = np.pad(x, [(0, 0), *pairs(pad), (0, 0)], constant_values=fill)
    for tap in itertools.product(*map(range, kernel)):
        spatial = [
            slice(k * gap, k * gap + (count - 1) * step + 1, step)
            for k, gap, count, step in zip(tap, dilation, counts, stride, strict=True)
        ]
        yield tap, padded[:, *spatial]
