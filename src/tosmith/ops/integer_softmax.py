"""Softmax in integers, from operators that even the smallest Ethos-U has.

The arithmetic is that of LiteRT's reference kernels, so their results come out bit for bit.
"""

import functools
import math

import numpy as np

from tosmith.errors import require
from tosmith.ir import Array, DType, Value, tosa
from tosmith.ops.elementwise import binary, cast, maximum, minimum
from tosmith.ops.fixed_point import (
    Affine,
    fixed_multiplier,
    high_product,
    interpolated,
    interpolation_table,
    rescale,
    rounding_shift,
)
from tosmith.ops.shaping import move_axis, normalize_axis

__all__ = ["fixed_reciprocal", "integer_softmax"]

_I8, _I16, _I32 = DType.INT8, DType.INT16, DType.INT32
_ONE = (1 << 31) - 1  # the nearest that 31 fractional bits come
_LOGIT_BITS = 26  # fractional bits of a logit's distance from the largest
_SUM_BITS = 12  # integer bits of the sum of exponentials


def integer_softmax(
    x: Value,
    input_q: Affine,
    output_q: Affine,
    dtype: DType,
    *,
    beta: float = 1.0,
    axis: int = -1,
    reach: float = 12.0,
    double_round: bool = False,
) -> Value:
    """softmax(beta × x), from int8 or int16 to either.

    The last two options concern int16 inputs: logits more than `reach` below the largest count as that far
    below it (LiteRT's reach is 10), and `double_round` is that of their `rescale`.
    """
    require({x.dtype, dtype} <= {_I8, _I16}, f"an integer softmax cannot lead from {x.dtype} to {dtype}")
    require(0 <= beta < math.inf, f"beta must be finite and not negative, and is {beta}")
    require(2**-28 <= output_q[0] <= 1, f"the output's scale must be from 2⁻²⁸ to 1, and is {output_q[0]}")
    axis = normalize_axis(axis, x.rank)
    x = move_axis(x, axis, -1)
    longest = 1 << (24 if x.dtype is _I8 else 16)
    require(
        x.shape[-1] <= longest, f"a softmax of {x.dtype} ends at {longest} classes, and has {x.shape[-1]}"
    )
    below = cast(x, _I32) - cast(tosa.REDUCE_MAX(x, axis=x.rank - 1), _I32)
    if x.dtype is _I8:
        shares, scale = _shares_of_int8(below, beta * input_q[0], output_q[0]), 1.0
    else:
        step = float(np.float32(beta) * np.float32(input_q[0]))
        shares, scale = _shares_of_int16(below, step, reach, double_round), 2**-15 / output_q[0]
    return move_axis(rescale(shares, scale, dtype, output_zp=output_q[1]), -1, axis)


def _shares_of_int8(below: Value, step: float, output_scale: float) -> Value:
    """Each class's share, in steps of the output."""
    classes = below.shape[-1]
    exponentials = _wide_table(rescale(below, 1, _I8, output_zp=127), _exponentials(step))
    sum_bits = max(_SUM_BITS, classes.bit_length())
    total = tosa.REDUCE_SUM(rounding_shift(exponentials, sum_bits), axis=below.rank - 1)
    zeros = tosa.CLZ(total)
    inverse = fixed_reciprocal(binary(tosa.LOGICAL_LEFT_SHIFT, total, zeros - 1))
    output_bits = math.ceil(-math.log2(output_scale))
    if (rest := 2.0**-output_bits / output_scale) < 1:
        inverse = high_product(inverse, min(round(rest * 2**31), _ONE))
    shift = sum_bits + 31 - output_bits - zeros
    if classes.bit_length() > output_bits + 1:  # then the shift can exceed what TOSA defines
        inverse, shift = rounding_shift(inverse, maximum(shift - 31, 0)), minimum(shift, 31)
    return rounding_shift(high_product(exponentials, inverse), shift)


def fixed_reciprocal(half: Value) -> Value:
    """1 / (2 × half) for `half` in [½, 1), both with 31 fractional bits, by three steps of Newton's."""
    estimate = high_product(half, round(-32 / 17 * 2**29)) + round(48 / 17 * 2**29)
    for _ in range(3):
        estimate = estimate + high_product(estimate, (1 << 29) - high_product(half, estimate)) * 4
    return minimum(estimate, 1 << 30) + minimum(estimate, (1 << 30) - 1)  # twice it, saturated


def _wide_table(index: Value, entries: Array) -> Value:
    """A table of 256 int32 that are not negative, as one int8 table for each of their bytes."""
    parts = [
        rescale(tosa.TABLE(index, table=(entries >> bits & 255) - 128), 1, _I32, input_zp=-128)
        for bits in (24, 16, 8, 0)
    ]
    return functools.reduce(lambda high, low: binary(tosa.LOGICAL_LEFT_SHIFT, high, 8) + low, parts)


def _exponentials(step: float) -> Array:
    """exp(k × step) for k from −255 to 0, with 31 fractional bits, and with gemmlowp's rounding errors."""

    def times(a: Array | int, b: Array | float) -> Array:
        return np.asarray(a * (round(b * 2**31) if isinstance(b, float) else b) + (1 << 30) >> 31)

    def halved(value: Array, count: int) -> Array:
        return np.asarray(value + (1 << count - 1) - (value < 0) >> count)

    fraction, exponent = math.frexp(min(step * 2**_LOGIT_BITS, _ONE))
    multiplier, shift = fixed_multiplier(fraction)
    left, steps = exponent + 31 - int(shift) if step else 0, np.arange(-255, 1)
    counts = -steps * 2.0**left <= 31 << _LOGIT_BITS
    logits = times(np.where(counts, steps * 2.0**left, 0).astype(np.int64), multiplier)
    # A Taylor series around −⅛ gives the last quarter, and each higher bit a factor.
    quarter = 1 << _LOGIT_BITS - 2
    remainder = (logits & quarter - 1) - quarter
    t = (remainder << 31 - _LOGIT_BITS) + (1 << 28)
    square = times(t, t)
    higher = halved(times(halved(times(square, square), 2) + times(square, t), 1 / 3) + square, 1)
    result = round(math.exp(-1 / 8) * 2**31) + times(t + higher, math.exp(-1 / 8))
    for bit in range(-2, 5):
        has_bit = remainder - logits >> _LOGIT_BITS + bit & 1
        result = np.where(has_bit, times(result, math.exp(-(2.0**bit))), result)
    return np.where(counts, np.where(logits == 0, _ONE, result), 0)


def _shares_of_int16(below: Value, step: float, reach: float, double_round: bool) -> Value:
    """Each class's share, with 15 fractional bits."""
    spread = rescale(below, step / (reach / 65535), _I32, double_round=double_round)
    exponentials = interpolated(
        rescale(spread + 32767, 1, _I16),
        interpolation_table(lambda k: np.exp(reach * ((k + 32768) / 65536 - 1)) * 32768),
    )
    total = tosa.REDUCE_SUM(exponentials, axis=below.rank - 1)
    zeros = tosa.CLZ(total)
    normalized = rounding_shift(binary(tosa.LOGICAL_LEFT_SHIFT, total, zeros - 1), 14)
    inverse = interpolated(
        rescale(normalized - (3 << 15), 1, _I16), interpolation_table(lambda k: 32768 / (1.5 + k / 65536))
    )
    return rounding_shift(exponentials * inverse, 31 - zeros)
