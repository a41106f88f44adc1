"""Float quotients and square roots, neither of which TOSA has.

RECIPROCAL and RSQRT leave the last bit or two wrong, so `floor(x / x)` could be 0. The `exact` forms
add a correction; `passes.exactness` turns it on where a floor, a cast or a comparison would show the
difference.
"""

import numpy as np

from tosmith.ir import DType, Operand, Value, composite, tosa
from tosmith.ir.arithmetic import aligned
from tosmith.ir.operators.rules import widen
from tosmith.ops.elementwise import binary, cast, greater, is_nan, less, where

__all__ = ["divide", "quotient", "sqrt", "square_root"]


def _halves(x: Value) -> tuple[Value, Value]:
    """Veltkamp's split of a float32 into two parts of 12 bits, whose products are exact."""
    scaled = x * 4097.0
    high = scaled - (scaled - x)
    return high, x - high


def residual(target: Value, a: Value, b: Value) -> Value:
    """target − a × b without rounding the product (Dekker), for a product near the target."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return target - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low


def _corrected(estimate: Value, correction: Value) -> Value:
    """Zeros, infinities and overflow in the split make the correction NaN; the estimate stands then."""
    return where(is_nan(correction - correction), estimate, estimate + correction)


def _needs_widening(x: Value) -> bool:
    """A 16-bit reciprocal overflows or loses bits for divisors that the type holds well."""
    return x.dtype.bits < 32


@composite(lambda a, b, **_: widen(a) / widen(b), elementwise=True)
def quotient(a: Value, b: Value, *, exact: bool = False) -> Value:
    if _needs_widening(a):
        return cast(quotient(cast(a, DType.FP32), cast(b, DType.FP32), exact=exact), a.dtype)
    if not exact:
        return a * tosa.RECIPROCAL(b)
    # The reciprocal of a tiny divisor overflows, and that of a huge one loses bits.
    size = tosa.ABS(b)
    one = binary(tosa.MAXIMUM, binary(tosa.MINIMUM, size, 1), 1)
    factor = where(less(size, 2.0**-60), one * 2.0**32, where(greater(size, 2.0**60), one * 2.0**-32, one))
    a, b = a * factor, b * factor
    inverse = tosa.RECIPROCAL(b)
    estimate = a * inverse
    return _corrected(estimate, residual(a, estimate, b) * inverse)


def divide(a: Operand, b: Operand) -> Value:
    """Integers divide towards zero."""
    a, b = aligned(a, b)
    return quotient(a, b) if a.dtype.is_float else tosa.INTDIV(a, b)


@composite(lambda x, **_: np.sqrt(widen(x)), elementwise=True)
def square_root(x: Value, *, exact: bool = False) -> Value:
    if _needs_widening(x):
        return cast(square_root(cast(x, DType.FP32), exact=exact), x.dtype)
    inverse = tosa.RSQRT(x)
    estimate = tosa.RECIPROCAL(inverse)  # x × rsqrt(x) would be NaN at 0 and at infinity
    return _corrected(estimate, residual(x, estimate, estimate) * inverse * 0.5) if exact else estimate


def sqrt(x: Value) -> Value:
    return square_root(x)
