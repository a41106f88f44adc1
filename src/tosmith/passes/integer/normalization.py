"""x / √(mean(x²) + ε) in integers. Each row is shifted up to fill int32, so quiet rows lose no precision."""

import math

import numpy as np

from tosmith import ops
from tosmith.ir import DType, Node, Shape, Value, tosa
from tosmith.ir.arithmetic import aligned
from tosmith.passes.integer.linear import Linear, centered, reach

_I32 = DType.INT32
_BITS = 29  # that the largest element of a shifted row fills
_LONGEST_ROW = 1 << 18


def normalized(node: Node, x: Linear) -> Linear | None:
    """For a plain value. Without ε, a row that gives 0 / 0 gives 0."""
    axes, epsilon = node.attrs["axes"], node.attrs["epsilon"]
    count, peak = math.prod(x.shape[axis] for axis in axes), reach(x.peak)
    if count > _LONGEST_ROW or count * peak > _I32.highest or not 0 <= epsilon < math.inf:
        return None
    floor = math.sqrt(epsilon) / x.scale.item()
    fine = 2.0 ** (_BITS - 1 - math.ceil(math.log2(2 * peak + floor)))
    if fine < 256:
        return None

    def widened(stored: Value) -> Value:
        return ops.rescale(stored, fine, _I32, input_zp=x.zero_point)

    # The extremes are taken before widening, because the smallest NPUs reduce only narrow integers so.
    high, low = (widened(extreme(x.stored, axes, True)) for extreme in (ops.reduce_max, ops.reduce_min))
    deviations = widened(x.stored)
    if node.attrs["center"]:
        mean = ops.rescale(ops.reduce_sum(centered(x), axes, True), fine / count, _I32)
        deviations, high, low = deviations - mean, high - mean, low - mean
    least = max(round(floor * fine), 1)
    room = tosa.CLZ(ops.maximum(ops.maximum(high, -low), least)) - (32 - _BITS)
    deviations, root = (ops.binary(tosa.LOGICAL_LEFT_SHIFT, term, room) for term in (deviations, least))

    halvings = (count - 1).bit_length()
    share = count / 2**halvings
    spread = _shifted_sum(_times(deviations, deviations, _BITS), axes, halvings)
    spread = spread + _times(_times(root, root, _BITS), round(share * 2**30), 30)
    doublings = ops.rounding_shift(tosa.CLZ(spread) - 3, 1)
    inverse = _inverse_root(ops.binary(tosa.LOGICAL_LEFT_SHIFT, spread, doublings + doublings))
    most_doublings = halvings // 2 + 2
    stored = ops.rounding_shift(_times(deviations, inverse, _BITS), most_doublings - doublings)
    scale = 2.0 ** (most_doublings - 28.5) * math.sqrt(share)
    return Linear(
        stored, x.shape, np.array(scale), np.array(1.01 * math.sqrt(count) / scale), error=4 * scale
    )


def _times(a: Value, b: Value | int, shift: int) -> Value:
    return tosa.MUL(*aligned(a, b), shift=shift)


def _shifted_sum(x: Value, axes: Shape, shift: int) -> Value:
    """Σx / 2^shift. What the shift rounds off each element is summed too, or small ones would vanish."""
    coarse = ops.rounding_shift(x, shift)
    dropped = max(2 * shift - 31, 0)
    rest = ops.rounding_shift(x - ops.binary(tosa.LOGICAL_LEFT_SHIFT, coarse, shift), dropped)
    sums = [ops.reduce_sum(part, axes, keepdims=True) for part in (coarse, rest)]
    return sums[0] + ops.rounding_shift(sums[1], shift - dropped)


def _inverse_root(u: Value) -> Value:
    """1 / √u with 28 fractional bits, for u in [¼, 1) with 30, by three steps of Newton's from a line."""
    estimate = round(2.13 * 2**28) - _times(u, round(1.215 * 2**28), 30)
    for _ in range(3):
        estimate = _times(estimate, (3 << 28) - _times(u, _times(estimate, estimate, 28), 30), 29)
    return estimate
