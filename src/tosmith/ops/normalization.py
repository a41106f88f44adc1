"""Softmax and the normalizations. Each works in float32 at least."""

from collections.abc import Iterable

import numpy as np

from tosmith.ir import Array, Shape, Value, composite, tosa
from tosmith.ir.operators.rules import widen
from tosmith.ops.elementwise import cast, wide_float
from tosmith.ops.reduction import reduce_max, reduce_mean, reduce_sum
from tosmith.ops.shaping import normalize_axes, normalize_axis

__all__ = ["log_softmax", "normalize", "normalized", "softmax", "softmax_along"]


def _softmax(x: Array, *, axis: int, log: bool) -> Array:
    shifted = widen(x) - widen(x).max(axis, keepdims=True)
    total = np.exp(shifted).sum(axis, keepdims=True)
    return np.asarray(shifted - np.log(total) if log else np.exp(shifted) / total)


@composite(_softmax)
def softmax_along(x: Value, *, axis: int, log: bool = False) -> Value:
    shifted = x - reduce_max(x, [axis], keepdims=True)  # keeps EXP from overflowing
    powers = tosa.EXP(shifted)
    total = reduce_sum(powers, [axis], keepdims=True)
    return shifted - tosa.LOG(total) if log else powers * tosa.RECIPROCAL(total)


def softmax(x: Value, axis: int = -1) -> Value:
    return cast(softmax_along(wide_float(x), axis=normalize_axis(axis, x.rank)), x.dtype)


def log_softmax(x: Value, axis: int = -1) -> Value:
    return cast(softmax_along(wide_float(x), axis=normalize_axis(axis, x.rank), log=True), x.dtype)


def _normalized(x: Array, *, axes: Shape, epsilon: float, center: bool) -> Array:
    x = widen(x) - (widen(x).mean(axes, keepdims=True) if center else 0)
    return np.asarray(x / np.sqrt(np.square(x).mean(axes, keepdims=True) + epsilon))


@composite(_normalized)
def normalized(x: Value, *, axes: Shape, epsilon: float, center: bool) -> Value:
    # Two passes: E[x²] − E[x]² cancels badly when the mean is large.
    x = x - reduce_mean(x, axes, keepdims=True) if center else x
    return x * tosa.RSQRT(reduce_mean(x * x, axes, keepdims=True) + epsilon)


def normalize(x: Value, axes: Iterable[int], epsilon: float, center: bool = True) -> Value:
    """Unit variance over `axes`: the core of layer, instance and group norm, and uncentred of RMS norm."""
    chosen = tuple(sorted(normalize_axes(axes, x.rank)))
    return cast(normalized(wide_float(x), axes=chosen, epsilon=float(epsilon), center=center), x.dtype)
