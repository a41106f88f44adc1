"""Functions of one element that TOSA lacks. The 16-bit floats are computed in float32."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec

import numpy as np

from tosmith.errors import require
from tosmith.ir import DType, Operand, Value, tosa
from tosmith.ops.division import divide, quotient, sqrt
from tosmith.ops.elementwise import (
    absolute,
    binary,
    cast,
    equal,
    greater,
    less,
    minimum,
    not_equal,
    relu,
    where,
    wide_float,
)
from tosmith.ops.shaping import aligned, broadcast_shapes, broadcast_to, full

__all__ = [
    "celu", "elu", "expm1", "has_minus", "in_float32", "log1p", "mish", "polynomial", "power",
    "round_half_even", "selu", "sign", "softplus", "softsign",
]  # fmt: skip

Parameters = ParamSpec("Parameters")

# Below this, exp(x) − 1 and log(1 + x) cancel, and a short series takes over.
_NEAR_ZERO = 0.125
# Each squaring doubles the rounding error, so larger float exponents go to POW.
_LARGEST_MULTIPLIED_EXPONENT = 16
_DEEPEST_SIGN_SEARCH = 10


def in_float32(
    function: Callable[Concatenate[Value, Parameters], Value],
) -> Callable[Concatenate[Value, Parameters], Value]:
    """Decorates a function of a float, so that a narrow one is rounded once and not after every step."""

    @functools.wraps(function)
    def widened(x: Value, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Value:
        return cast(function(wide_float(x), *args, **kwargs), x.dtype)

    return widened


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """By Horner's rule. The constant term comes first."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = (total + coefficient) * x
    return total + coefficients[0]


@in_float32
def expm1(x: Value) -> Value:
    terms = 10 if x.dtype is DType.FP64 else 5
    series = x * polynomial(x, [1 / math.factorial(k + 1) for k in range(terms)])
    return where(less(absolute(x), _NEAR_ZERO), series, tosa.EXP(x) - 1)


@in_float32
def log1p(x: Value) -> Value:
    ratio = x * tosa.RECIPROCAL(x + 2)  # log(1 + x) = 2 artanh(ratio)
    terms = 7 if x.dtype is DType.FP64 else 3
    series = ratio * polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(terms)])
    return where(less(absolute(x), _NEAR_ZERO), series, tosa.LOG(x + 1))


def _scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else x * factor


@in_float32
def elu(x: Value, alpha: float = 1.0) -> Value:
    return where(less(x, 0), _scaled(expm1(x), alpha), x)


@in_float32
def selu(x: Value, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Value:
    return elu(x, alpha) * gamma


@in_float32
def celu(x: Value, alpha: float = 1.0) -> Value:
    require(alpha != 0, "alpha must not be 0")
    return where(less(x, 0), _scaled(expm1(_scaled(x, 1 / alpha)), alpha), x)


@in_float32
def softplus(x: Value) -> Value:
    """log(1 + eˣ), in a form that neither overflows nor rounds small results to 0."""
    return relu(x) + log1p(tosa.EXP(-absolute(x)))


@in_float32
def softsign(x: Value) -> Value:
    return divide(x, absolute(x) + 1)


@in_float32
def mish(x: Value) -> Value:
    return x * tosa.TANH(softplus(x))


def sign(x: Value) -> Value:
    """−1, 0 or 1 in the type of `x`. NaN stays NaN."""
    return where(greater(x, 0), 1, x if x.dtype.is_unsigned else where(less(x, 0), -1, x))


def has_minus(x: Value) -> Value:
    """Whether a float is negative or −0."""
    return tosa.LOGICAL_OR(less(x, 0), less(tosa.RECIPROCAL(x), 0))


def round_half_even(x: Value) -> Value:
    below = tosa.FLOOR(x)
    fraction = x - below
    odd_tie = tosa.LOGICAL_AND(equal(fraction, 0.5), _is_not_even(below))
    return where(tosa.LOGICAL_OR(greater(fraction, 0.5), odd_tie), tosa.CEIL(x), below)


def _is_not_even(x: Value) -> Value:
    return not_equal(tosa.FLOOR(x * 0.5) * 2, x)


def power(a: Operand, b: Operand) -> Value:
    """C's `pow`, for operands of one type. Integers wrap, and their negative powers truncate."""
    a, b = aligned(a, b)
    require(a.dtype is b.dtype, f"the element types of {a.type} and {b.type} differ")
    shape = broadcast_shapes(a.shape, b.shape)
    if not math.prod(shape):
        return full(shape, 0, a.dtype)
    return broadcast_to(_float_power(a, b) if a.dtype.is_float else _integer_power(a, b), shape)


def _only_number(x: Value) -> float | None:
    """The number that fills a constant."""
    if x.data is None or np.any(x.data != x.data.flat[0]):
        return None
    number: float = x.data.flat[0].item()
    return number


def _multiplied(x: Value, count: int) -> Value:
    """x to a whole power, by squaring."""
    if not count:
        return full(x.shape, 1, x.dtype)
    result = x
    for bit in f"{count:b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result


def _integer_power(a: Value, b: Value) -> Value:
    exponent = _only_number(b)
    if exponent is not None and exponent >= 0:
        return _multiplied(a, int(exponent))
    # Past 63 only the bases −1, 0 and 1 do not overflow, and for them only the parity counts.
    parity = binary(tosa.BITWISE_AND, b, 1)
    bits = where(less(b, 0), parity, minimum(b, parity + 62))
    result, square = where(equal(parity, 0), 1, a), a
    for bit in (2, 4, 8, 16, 32):
        square = where(less(bits, bit), 1, square)  # nothing overflows unless the result does
        square = square * square
        result = result * where(equal(binary(tosa.BITWISE_AND, bits, bit), 0), 1, square)
    is_fraction = binary(tosa.LOGICAL_AND, less(b, 0), not_equal(absolute(a), 1))
    return where(is_fraction, 0, result)


@in_float32
def _float_power(a: Value, b: Value) -> Value:
    b = cast(b, a.dtype)
    exponent = _only_number(b)
    if exponent in (0.5, -0.5):
        if not _lacks_minus(a, _DEEPEST_SIGN_SEARCH):  # unlike a root, `pow` drops the sign of −0 and −∞
            a = where(tosa.LOGICAL_AND(less(a, 0), greater(a, -math.inf)), a, absolute(a))
        return sqrt(a) if exponent == 0.5 else tosa.RSQRT(a)
    if exponent is not None and abs(exponent) <= _LARGEST_MULTIPLIED_EXPONENT and exponent % 1 == 0:
        return _multiplied(tosa.RECIPROCAL(a) if exponent < 0 else a, int(abs(exponent)))
    return _with_sign(_positive_power(absolute(a), b), a, b)


def _lacks_minus(x: Value, depth: int) -> bool:
    """True of a sum of squares and the like, so that a normalization keeps the form that passes know."""
    if x.data is not None:
        return not np.signbit(x.data).any()
    if x.node is None or not depth:
        return False
    is_square = x.node.op is tosa.MUL and x.node.inputs[0] is x.node.inputs[1]
    if is_square or x.made_by(tosa.ABS, tosa.EXP):
        return True
    keeps_signs = x.made_by(tosa.ADD, tosa.MUL, tosa.REDUCE_SUM, tosa.RESHAPE, tosa.TRANSPOSE, quotient)
    is_cast_of_floats = x.made_by(tosa.CAST) and x.node.input.dtype.is_float
    return bool(keeps_signs or is_cast_of_floats) and all(_lacks_minus(y, depth - 1) for y in x.node.inputs)


def _positive_power(size: Value, b: Value) -> Value:
    """POW sees only finite exponents and finite positive bases. The other cases are limits: 0, 1 or ∞."""
    odd_base = tosa.LOGICAL_NOT(tosa.LOGICAL_AND(greater(size, 0), less(size, math.inf)))
    odd_exponent = tosa.LOGICAL_NOT(less(absolute(b), math.inf))
    result = tosa.POW(_replaced(size, odd_base, 1), _replaced(b, odd_exponent, 1))
    limit = relu((size - 1) * b * math.inf)  # NaN for a NaN operand, and for the two cases below
    limit = _replaced(limit, equal(b, 0), 1)
    limit = _replaced(limit, _both(equal(size, 1), odd_exponent), 1)
    return _replaced(result, binary(tosa.LOGICAL_OR, odd_base, odd_exponent), limit)


def _with_sign(result: Value, a: Value, b: Value) -> Value:
    is_whole = equal(tosa.FLOOR(b), b)
    result = _replaced(result, _both(has_minus(a), tosa.LOGICAL_AND(is_whole, _is_not_even(b))), -result)
    is_negative = tosa.LOGICAL_AND(less(a, 0), greater(a, -math.inf))
    return _replaced(result, _both(is_negative, tosa.LOGICAL_NOT(is_whole)), math.nan)


# One operand of a power is usually a constant. These two leave out the guards that it makes needless.


def _never(condition: Value) -> bool:
    return condition.data is not None and not condition.data.any()


def _both(first: Value, second: Value) -> Value:
    return next(filter(_never, (first, second)), None) or tosa.LOGICAL_AND(first, second)


def _replaced(x: Value, condition: Value, other: Operand) -> Value:
    return x if _never(condition) else where(condition, other, x)
