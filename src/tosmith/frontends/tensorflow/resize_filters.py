"""The indices and weights, as [outputs, taps], with which TensorFlow's resizes read one axis.

Samples are placed in float32, as its kernels place them: the rounding decides which elements they reach.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tosmith.errors import require
from tosmith.ir import Array, reserve
from tosmith.ops.sampling import Sampling

Taps: TypeAlias = tuple[Array, Array]

_CUBIC_STEPS = 1024  # the cubic weights come from a table with so many entries between two elements
_BYTES_PER_TAP = 48  # its index, its weight, and their working


def _keys(d: Array, a: float) -> Array:
    near, far = ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2
    return np.asarray(np.select([d <= 1, d < 2], [near, far]))


def _mitchell(d: Array) -> Array:
    near, far = (7 / 6 * d - 2) * d * d + 8 / 9, ((2 - 7 / 18 * d) * d - 10 / 3) * d + 16 / 9
    return np.select([d < 1, d < 2], [near, far])


def _lanczos(radius: int) -> tuple[float, Callable[[Array], Array]]:
    return radius, lambda d: np.where(d <= radius, np.sinc(d) * np.sinc(d / radius), 0)


# Each one's radius, and its weight at a distance.
_KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "lanczos1": _lanczos(1),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
    "gaussian": (1.5, lambda d: np.where(d < 1.5, np.exp(-2 * d * d), 0)),
    "box": (1, lambda d: np.select([d < 0.5, d == 0.5], [1, 0.5])),
    "triangle": (1, lambda d: np.maximum(1 - d, 0)),
    "keyscubic": (2, lambda d: _keys(d, -0.5)),
    "mitchellcubic": (2, _mitchell),
}


def _reserve(count: int, taps: int) -> None:
    reserve(f"a filter of {taps} taps for {count} outputs", _BYTES_PER_TAP * taps * count)


def _within(indices: Array, weights: Array, size: int) -> Taps:
    """Without the taps beyond the axis, and adding up to 1."""
    clamped = np.clip(indices, 0, size - 1)
    weights = np.where(clamped == indices, weights, 0)
    totals = weights.sum(1, keepdims=True)
    return clamped, weights / np.where(totals == 0, 1, totals)


def cubic_taps(size: int, count: int, coordinates: str) -> Taps:
    _reserve(count, 4)
    at = Sampling(size, count, count / size, coordinates, by_step=True).positions(np.float32)[:, None]
    offsets = np.arange(-1, 3)
    indices = np.floor(at) + offsets
    distances = np.abs(offsets - np.rint((at - np.floor(at)) * _CUBIC_STEPS) / _CUBIC_STEPS)
    if coordinates == "half_pixel":
        return _within(indices, _keys(distances, -0.5), size)
    return np.clip(indices, 0, size - 1), _keys(distances, -0.75)


def area_taps(size: int, count: int, align_corners: bool) -> Taps:
    step = np.float32((size - 1) / (count - 1) if align_corners and count > 1 else size / count)
    require(step, "with align_corners, a side of 1 cannot grow: its areas are empty")
    _reserve(count, math.ceil(step) + 1)
    edges = np.arange(count + 1, dtype=np.float32)[:, None] * step
    indices = np.floor(edges[:-1]) + np.arange(math.ceil(step) + 1)
    covered = np.minimum(edges[1:], indices + 1) - np.maximum(edges[:-1], indices)
    return np.clip(indices, 0, size - 1), np.maximum(covered, 0) / step


def kernel_taps(
    size: int, count: int, scale: float, translation: float, kernel: str, antialias: bool
) -> Taps:
    """An output whose centre is beyond the input is 0."""
    require(kernel in _KERNELS, f"the kernel must be one of {', '.join(_KERNELS)}, and is {kernel!r}")
    require(
        scale > 0 and math.isfinite(scale + translation), f"it scales by {scale} and moves by {translation}"
    )
    radius, weight_at = _KERNELS[kernel]
    step = np.float32(1 / scale)
    width = max(step, np.float32(1)) if antialias else np.float32(1)
    taps = int(min(2 * radius * float(width) + 1, size))
    _reserve(count, taps)
    centers = (np.arange(count, dtype=np.float32)[:, None] + 0.5) * step - step * np.float32(translation)
    first = np.clip(np.ceil(centers - radius * width - 0.5), 0, size - 1)
    indices = first + np.arange(taps, dtype=np.float32)
    weights = weight_at(np.abs((indices + 0.5 - centers) * (1 / width)))
    return _within(indices, np.where((centers < 0) | (centers > size), 0, weights), size)
