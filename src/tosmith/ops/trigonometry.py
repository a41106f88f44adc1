"""The circular and hyperbolic functions that TOSA lacks, each to a few steps of its type."""

import math
from collections.abc import Sequence

from tosmith.ir import DType, Operand, Value, tosa
from tosmith.ops.division import divide, quotient, sqrt
from tosmith.ops.elementwise import absolute, cast, equal, greater, less, maximum, minimum, where
from tosmith.ops.functions import has_minus, in_float32, log1p, polynomial
from tosmith.ops.shaping import aligned

__all__ = ["acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cosh", "sinh", "tan"]

# Taylor series, by their odd powers.
_TAN = (1, 1 / 3, 2 / 15, 17 / 315, 62 / 2835, 1382 / 155925, 21844 / 6081075, 929569 / 638512875)
_ATAN = tuple((-1) ** k / (2 * k + 1) for k in range(20))
_SINH = tuple(1 / math.factorial(2 * k + 1) for k in range(9))


def _odd_series(x: Value, coefficients: Sequence[float], float32_terms: int) -> Value:
    return polynomial(x * x, coefficients if x.dtype is DType.FP64 else coefficients[:float32_terms]) * x


def _is_huge(x: Value) -> Value:
    """Whether x² ± 1 rounds to x²."""
    return greater(x, 2.0**27 if x.dtype is DType.FP64 else 2.0**13)


def _with_sign_of(x: Value, size: Value) -> Value:
    return where(has_minus(x), -size, size)


@in_float32
def tan(x: Value) -> Value:
    """TOSA bounds only the absolute error of SIN, which is too loose near 0."""
    return where(less(absolute(x), 0.125), _odd_series(x, _TAN, 4), divide(tosa.SIN(x), tosa.COS(x)))


def _angle(slope: Value, is_steep: Value) -> Value:
    """The arctangent of a slope from 0 to 1, or of its reciprocal where `is_steep`."""
    is_far = greater(slope, math.tan(math.pi / 8))
    series = _odd_series(where(is_far, (slope - 1) * tosa.RECIPROCAL(slope + 1), slope), _ATAN, 9)
    angle = where(is_far, series + math.pi / 4, series)
    return where(is_steep, math.pi / 2 - angle, angle)


@in_float32
def atan(x: Value) -> Value:
    size = absolute(x)
    return _with_sign_of(x, _angle(minimum(size, tosa.RECIPROCAL(size)), greater(size, 1)))


def atan2(y: Operand, x: Operand) -> Value:
    """C's `atan2`, with its zeros and infinities."""
    return _atan2(*aligned(y, x))


@in_float32
def _atan2(y: Value, x: Value) -> Value:
    x = cast(x, y.dtype)
    rise, run = absolute(y), absolute(x)
    low, high = minimum(rise, run), maximum(rise, run)
    slope = where(equal(high, 0), 0, where(equal(low, high), 1, quotient(low, high, exact=True)))
    angle = _angle(slope, greater(rise, run))
    return _with_sign_of(y, where(has_minus(x), math.pi - angle, angle))


@in_float32
def asin(x: Value) -> Value:
    """1 − x² would cancel near ±1, and its factors do not."""
    return atan(x * tosa.RSQRT((1 - x) * (1 + x)))


@in_float32
def acos(x: Value) -> Value:
    angle = atan(sqrt((1 - x) * (1 + x)) * tosa.RECIPROCAL(absolute(x)))
    return where(less(x, 0), math.pi - angle, angle)


def _half_exp(x: Value) -> Value:
    """eˣ / 2, which is still finite a little after eˣ overflows."""
    root = tosa.EXP(x * 0.5)
    return root * 0.5 * root


@in_float32
def sinh(x: Value) -> Value:
    return where(less(absolute(x), 1), _odd_series(x, _SINH, 6), _half_exp(x) - _half_exp(-x))


@in_float32
def cosh(x: Value) -> Value:
    return _half_exp(x) + _half_exp(-x)


@in_float32
def asinh(x: Value) -> Value:
    size, square = absolute(x), x * x
    moderate = log1p(size + square * tosa.RECIPROCAL(sqrt(square + 1) + 1))
    return _with_sign_of(x, where(_is_huge(size), tosa.LOG(size) + math.log(2), moderate))


@in_float32
def acosh(x: Value) -> Value:
    moderate = log1p(x - 1 + sqrt((x - 1) * (x + 1)))
    return where(less(x, 1), math.nan, where(_is_huge(x), tosa.LOG(x) + math.log(2), moderate))


@in_float32
def atanh(x: Value) -> Value:
    return (log1p(x) - log1p(-x)) * 0.5
