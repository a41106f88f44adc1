"""Elementary functions in fixed point, rounded at each step as gemmlowp and LiteRT round them.

Those on arrays fill tables. Those on values run in the graph, on int32.
"""

import math

import numpy as np

from tosmith.ir import Array, Operand, Value, tosa
from tosmith.ops.elementwise import binary, greater, maximum, minimum, where
from tosmith.ops.fixed_point import high_product, rounding_shift

__all__ = ["fixed_inverse_root", "fixed_reciprocal", "shift_away", "shifted_left", "times_multiplier"]

ONE = (1 << 31) - 1  # the nearest that 31 fractional bits come
_NEWTON_SLOPE, _NEWTON_START = -32 / 17 / 4, 48 / 17 / 4  # of the first guess at 1 / x, with 2 integer bits


def _fixed(fraction: float, bits: int = 32) -> int:
    return round(math.ldexp(fraction, bits - 1))


def array_product(a: Array | int, b: Array | int, bits: int = 32) -> Array:
    return np.asarray(np.multiply(a, b) + (1 << bits - 2) >> bits - 1)


def array_shift_away(x: Array, count: int) -> Array:
    return np.asarray(x + (1 << count - 1) - (x < 0) >> count) if count else x


def array_exp(x: Array, integer_bits: int, bits: int = 32) -> Array:
    """exp(x) for x ≤ 0, as a fraction. A Taylor series gives the last quarter, and each bit a factor."""
    point, one = bits - 1 - integer_bits, (1 << bits - 1) - 1
    quarter, center = 1 << point - 2, _fixed(math.exp(-1 / 8), bits)
    remainder = (x & quarter - 1) - quarter
    t = (remainder << integer_bits) + _fixed(1 / 8, bits)
    square = array_product(t, t, bits)
    higher = array_shift_away(array_product(square, square, bits), 2) + array_product(square, t, bits)
    higher = array_shift_away(array_product(higher, _fixed(1 / 3, bits), bits) + square, 1)
    result = np.minimum(center + array_product(t + higher, center, bits), one)
    for bit in range(-2, min(integer_bits, 5)):
        factor = _fixed(math.exp(-(2.0**bit)), bits)
        result = np.where(remainder - x >> point + bit & 1, array_product(result, factor, bits), result)
    return np.where(x == 0, one, np.where(x < -32 << point, 0, result))


def _two_over_one_plus(x: Array) -> Array:
    """Of 15 fractional bits, with 13."""
    half = x + (1 << 15) >> 1
    estimate = array_product(half, _fixed(_NEWTON_SLOPE, 16), 16) + _fixed(_NEWTON_START, 16)
    for _ in range(3):
        estimate = estimate + array_product(estimate, (1 << 13) - array_product(half, estimate, 16), 16) * 4
    return np.asarray(estimate)


def array_logistic16(x: Array, integer_bits: int) -> Array:
    upper = np.minimum(_two_over_one_plus(array_exp(-np.abs(x), integer_bits, 16)) * 2, 32767)
    return np.where(x == 0, 1 << 14, np.where(x > 0, upper, 32767 - upper))


def array_tanh16(x: Array, integer_bits: int) -> Array:
    doubled = _two_over_one_plus(array_exp(-np.abs(x), integer_bits + 1, 16))
    return np.asarray(np.sign(x) * np.minimum((doubled - (1 << 13)) * 4, 32767))


def shifted_left(x: Operand, count: Operand) -> Value:
    return binary(tosa.LOGICAL_LEFT_SHIFT, x, count)


def shift_away(x: Value, count: Value) -> Value:
    """round(x / 2^count) with ties away from 0, for any count from 0 to 62."""
    x = binary(tosa.ARITHMETIC_RIGHT_SHIFT, x, maximum(count - 31, 0))
    return rounding_shift(x + minimum(maximum(x, -1), 0) * minimum(count, 1), minimum(count, 31))


def times_multiplier(x: Value, multiplier: Value, exponent: Value) -> Value:
    """x × multiplier × 2^(exponent − 31), rounded twice, where the factors depend on the data."""
    return shift_away(high_product(shifted_left(x, maximum(exponent, 0)), multiplier), maximum(-exponent, 0))


def _doubled(x: Value) -> Value:
    """Saturating, for an x that is not negative."""
    return minimum(x, 1 << 30) + minimum(x, (1 << 30) - 1)


def fixed_reciprocal(half: Value) -> Value:
    """1 / (2 × half) for `half` in [½, 1), both with 31 fractional bits, by three steps of Newton's."""
    estimate = high_product(half, _fixed(_NEWTON_SLOPE)) + _fixed(_NEWTON_START)
    for _ in range(3):
        estimate = estimate + high_product(estimate, (1 << 29) - high_product(half, estimate)) * 4
    return _doubled(estimate)


def fixed_inverse_root(x: Value) -> tuple[Value, Value]:
    """1 / √x of a whole number, as the multiplier and exponent of `times_multiplier`. 0 counts as 1."""
    whole = maximum(x, 2)
    pairs = binary(tosa.ARITHMETIC_RIGHT_SHIFT, tosa.CLZ(whole) - 1, 1)
    half = rounding_shift(binary(tosa.ARITHMETIC_RIGHT_SHIFT, shifted_left(whole, pairs * 2), 3), 1)
    estimate = (
        (3 << 24) - rounding_shift(half, 3)
    ) * 8  # Newton's first step from 1, with 28 fractional bits
    for _ in range(4):
        cube = high_product(high_product(estimate, estimate), estimate) * 64
        estimate = (high_product(estimate, 3 << 27) - high_product(half, cube)) * 8
    root, exponent = high_product(estimate, _fixed(math.sqrt(0.5))), pairs - 12
    above_one = greater(x, 1)
    multiplier = where(above_one, shifted_left(root, maximum(exponent, 0)), ONE)
    return multiplier, where(above_one, minimum(exponent, 0), 0)


def fixed_log(x: Value, integer_bits: int) -> Value:
    """log(x) for x ≥ 1, with 26 fractional bits: a power of √2, and a Padé approximant of the rest."""
    root_half, fourth_root = _fixed(math.sqrt(0.5)), 2**0.25
    zeros, other_zeros = tosa.CLZ(x), tosa.CLZ(high_product(x, root_half))
    # Of the two ways to bring x near 1, the one that does not saturate counts.
    doubled = where(greater(other_zeros, zeros), ONE, shifted_left(x, zeros - 1))
    rest = minimum(_doubled(high_product(shifted_left(x, zeros - 1), root_half)), doubled)
    quarters = maximum((integer_bits - zeros) * 4 + 1, (integer_bits + 1 - other_zeros) * 4 - 1)
    distance = rest - _fixed(1 / fourth_root)
    middle, q = rounding_shift(distance, 1) + _fixed(1 / fourth_root), distance * 2
    square = high_product(q, q)
    above = high_product(q, rest) + high_product(high_product(q, square), _fixed(11 / 240 * fourth_root))
    below = q + _fixed(2 / fourth_root - fourth_root) + high_product(square, _fixed(fourth_root / 20))
    below = high_product(middle, below) + high_product(q, _fixed(fourth_root / 4))
    inverse = fixed_reciprocal(binary(tosa.ARITHMETIC_RIGHT_SHIFT, below, 1) + (1 << 30))
    fraction = high_product(rounding_shift(above + minimum(maximum(above, -1), 0), 6), inverse)
    return (high_product(quarters * (1 << 23), _fixed(math.log(2))) + fraction) * 2
