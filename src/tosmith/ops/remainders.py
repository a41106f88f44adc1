"""Whole quotients and what they leave."""

import math

import numpy as np

from tosmith.errors import require
from tosmith.ir import DType, Operand, Value, composite, constant, tosa
from tosmith.ir.operators.rules import widen
from tosmith.ops.bits import binary_exponent, times_power_of_two
from tosmith.ops.division import divide, quotient, residual
from tosmith.ops.elementwise import (
    absolute,
    binary,
    cast,
    equal,
    greater,
    greater_equal,
    is_nan,
    less,
    not_equal,
    where,
    widened,
)
from tosmith.ops.functions import round_half_even
from tosmith.ops.shaping import aligned, broadcast_shapes

__all__ = ["float_remainder", "floor_divide", "remainder"]

_FRACTION_BITS = 23
# Exponents of float32 differ by less than 31 × 2⁴, so four squarings reach every gap from an int32.
_SQUARINGS = 4


def remainder(a: Operand, b: Operand, floored: bool) -> Value:
    """The exact remainder, with the sign of `b` if `floored` and else with that of `a`.

    A divisor of 0 is an error of the run for integers, and leaves NaN of a float.
    """
    a, b = _operands(a, b)
    dtype = a.dtype
    if not dtype.is_float:
        # Dividing the lowest integer by −1 would overflow.
        rest = _integer_remainder(a, b if dtype.is_unsigned else where(equal(b, -1), 1, b))
        return rest + where(_opposed(rest, b), b, 0) if floored and not dtype.is_unsigned else rest
    if a.data is not None and b.data is not None:
        with np.errstate(all="ignore"):
            return constant((np.mod if floored else np.fmod)(widen(a.data), widen(b.data)), dtype)
    a, b = widened(a), widened(b)
    rest = float_remainder(a, b)
    if floored:
        zero = where(less(b, 0), constant(-0.0, a.dtype), 0)
        rest = where(equal(rest, 0), zero, where(_opposed(rest, b), rest + b, rest))
    return cast(rest, dtype)


def floor_divide(a: Operand, b: Operand) -> Value:
    """The floor of the true quotient, so 1 ÷ float32(0.1) is 9."""
    a, b = _operands(a, b)
    dtype = a.dtype
    if not dtype.is_float:
        whole = divide(a, b)
        return whole if dtype.is_unsigned else whole - cast(_opposed(a - whole * b, b), dtype)
    if dtype is DType.FP64:
        return _floor_of_double_quotient(a, b)
    a, b = widened(a), widened(b)
    rounded = quotient(a, b, exact=True)
    whole = tosa.FLOOR(rounded)
    is_whole = tosa.LOGICAL_AND(equal(whole, rounded), less(absolute(whole), 2.0**24))
    was_rounded_up = tosa.LOGICAL_AND(is_whole, _opposed(residual(a, whole, b), b))
    return cast(where(was_rounded_up, whole - 1, whole), dtype)


def _floor_of_double_quotient(a: Value, b: Value) -> Value:
    """Without its remainder, `a` is a whole multiple of `b`, but for rounding."""
    rest = float_remainder(a, b)
    whole = round_half_even(quotient(a - rest, b, exact=True)) - cast(_opposed(rest, b), a.dtype)
    return where(is_nan(rest), divide(a, b), whole)


def _operands(a: Operand, b: Operand) -> tuple[Value, Value]:
    a, b = aligned(a, b)
    require(a.dtype is b.dtype, f"the element types of {a.type} and {b.type} differ")
    broadcast_shapes(a.shape, b.shape)
    return a, b


def _opposed(rest: Value, divisor: Value) -> Value:
    return where(less(divisor, 0), greater(rest, 0), less(rest, 0))


def _integer_remainder(a: Value, b: Value) -> Value:
    return a - divide(a, b) * b


@composite(np.fmod, elementwise=True)
def float_remainder(a: Value, b: Value) -> Value:
    """With a = m × 2^(e + gap) and b = n × 2^e for whole m and n, it is (m × 2^gap mod n) × 2^e."""
    if a.dtype is DType.FP64:  # as in a file; engines keep it whole
        return cast(float_remainder(cast(a, DType.FP32), cast(b, DType.FP32)), a.dtype)
    is_finite = less(absolute(a), math.inf)
    divides = tosa.LOGICAL_AND(greater(absolute(b), 0), less(absolute(b), math.inf))
    m, high = _significand(where(tosa.LOGICAL_AND(is_finite, not_equal(a, 0)), absolute(a), 1))
    n, low = _significand(where(divides, absolute(b), 1))
    gap = binary(tosa.MAXIMUM, high - low, 0)
    power = binary(tosa.LOGICAL_LEFT_SHIFT, 1, binary(tosa.LOGICAL_RIGHT_SHIFT, gap, _SQUARINGS))
    inverse = tosa.RECIPROCAL(cast(n, DType.FP32))
    for bit in reversed(range(_SQUARINGS)):
        doubled = where(equal(binary(tosa.BITWISE_AND, gap, 1 << bit), 0), power, power * 2)
        power = _product_modulo(power, doubled, n, inverse)
    whole = _product_modulo(m, power, n, inverse)
    size = times_power_of_two(cast(where(less(whole, 0), whole + n, whole), DType.FP32), low)
    rest = where(greater_equal(absolute(a), absolute(b)), where(less(a, 0), -size, size), a)
    return where(tosa.LOGICAL_AND(is_finite, greater(absolute(b), 0)), rest, math.nan)


def _significand(x: Value) -> tuple[Value, Value]:
    """x = m × 2^e, for an m of exactly 24 bits."""
    exponent = binary_exponent(x) - _FRACTION_BITS
    return tosa.CAST(times_power_of_two(x, -exponent), dtype=DType.INT32), exponent


def _product_modulo(a: Value, b: Value, n: Value, inverse: Value) -> Value:
    """a × b mod n, between −n and n, for a product of up to 49 bits.

    A float estimate of the quotient leaves less than 2²⁹, so the low 30 bits of both products tell it.
    """
    estimate = tosa.CAST(cast(a, DType.FP32) * cast(b, DType.FP32) * inverse, dtype=DType.INT32)
    product, multiple = (binary(tosa.BITWISE_AND, x, (1 << 30) - 1) for x in (a * b, estimate * n))
    signed = binary(tosa.ARITHMETIC_RIGHT_SHIFT, binary(tosa.LOGICAL_LEFT_SHIFT, product - multiple, 2), 2)
    return _integer_remainder(signed, n)
