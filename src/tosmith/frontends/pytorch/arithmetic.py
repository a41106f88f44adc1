"""Elementwise operators of two or three operands, any of which may be a number."""

import math
from collections.abc import Callable

from tosmith import ops
from tosmith.frontends.common.complex_numbers import Complex, magnitude
from tosmith.frontends.pytorch.promotion import Operand, as_value, compared, orderable, promoted, wide
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import DType, Op, Value, tosa

Binary = Callable[[Value, Value], Value]


def _forms(name: str, *overloads: str) -> list[str]:
    return [f"{name}.{overload}" for overload in ("Tensor", "Scalar", *overloads)]


def _wide_operands(dtype: DType, *operands: Operand) -> list[Value]:
    return [as_value(x, wide(dtype)) for x in promoted(dtype, *operands)]


def _with_scaled(a: Operand, b: Operand, alpha: Operand, dtype: DType) -> tuple[Value, Value]:
    a, b, factor = promoted(dtype, a, b, alpha)
    return a, b if alpha == 1 else b * factor


@aten(*_forms("add"))
def add(a: Operand, b: Operand, *, alpha: Operand, dtype: DType) -> Value:
    return ops.add(*_with_scaled(a, b, alpha, dtype))


@aten(*_forms("sub"))
def subtract(a: Operand, b: Operand, *, alpha: Operand, dtype: DType) -> Value:
    return ops.subtract(*_with_scaled(a, b, alpha, dtype))


@aten(*_forms("mul"))
def multiply(a: Operand, b: Operand, *, dtype: DType) -> Value:
    return ops.multiply(*promoted(dtype, a, b))


@aten(*_forms("div", "Tensor_mode", "Scalar_mode"))
def divide(a: Operand, b: Operand, *, rounding_mode: str | None = None, dtype: DType) -> Value:
    a, b = promoted(dtype, a, b)
    if rounding_mode == "floor":
        return _floor_divide(a, b) if dtype.is_float else ops.floor_divide(a, b)
    return ops.truncate(ops.divide(a, b)) if rounding_mode and dtype.is_float else ops.divide(a, b)


def _floor_divide(a: Value, b: Value) -> Value:
    """As in Python: ∞ // 2 is NaN, and −1 // ∞ is −1."""
    quotient = ops.floor_divide(a, b)
    is_below_zero = ops.all_of(ops.equal(quotient, 0), ops.less(ops.sign(a) * ops.sign(b), 0))
    is_undefined = ops.all_of(ops.equal(ops.absolute(a), math.inf), ops.not_equal(b, 0))
    return ops.where(is_undefined, math.nan, ops.where(is_below_zero, -1, quotient))


@aten(*_forms("remainder", "Scalar_Tensor"))
def remainder(a: Operand, b: Operand, *, dtype: DType) -> Value:
    a, b = (as_value(x, dtype) for x in (a, b))
    return ops.remainder(a, b, floored=True)


@aten(*_forms("fmod"))
def fmod(a: Operand, b: Operand, *, dtype: DType) -> Value:
    a, b = (as_value(x, dtype) for x in (a, b))
    return ops.remainder(a, b, floored=False)


@aten("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar")
def power(a: Operand, b: Operand, *, dtype: DType) -> Value:
    """The number ±0.5 means a square root, which differs from a power at −0 and −∞."""
    base, exponent = promoted(dtype, a, b)
    if b in (0.5, -0.5):
        return ops.sqrt(base) if b == 0.5 else tosa.RSQRT(base)
    return ops.power(base, exponent)


@aten("atan2")
def atan2(y: Value, x: Value, *, dtype: DType) -> Value:
    return ops.atan2(*promoted(dtype, y, x))


@aten("hypot")
def hypot(a: Value, b: Value, *, dtype: DType) -> Value:
    """An infinite side wins even over NaN."""
    a, b = _wide_operands(dtype, a, b)
    is_endless = ops.binary(tosa.LOGICAL_OR, *(ops.equal(ops.absolute(x), math.inf) for x in (a, b)))
    return ops.where(is_endless, math.inf, magnitude(Complex(a, b)))


@aten(*_forms("copysign"))
def copy_sign(size: Value, sign: Operand, *, dtype: DType) -> Value:
    size, sign = _wide_operands(dtype, size, sign)
    return ops.where(ops.has_minus(sign), -ops.absolute(size), ops.absolute(size))


@aten("ldexp.Tensor")
def ldexp(x: Value, exponent: Value, *, dtype: DType) -> Value:
    """A whole exponent goes in two halves, so that it may exceed what a float32 can hold."""
    is_whole = exponent.dtype.is_integer and x.dtype.is_float
    x, exponent = _wide_operands(dtype, x, exponent)
    if not is_whole:
        return x * ops.power(2, exponent)
    exponent = ops.clamp(exponent, -254, 254) if x.dtype is DType.FP32 else exponent
    half = tosa.FLOOR(exponent * 0.5)
    return x * ops.power(2, half) * ops.power(2, exponent - half)


def _extreme(name: str, op: Op, nan_mode: str) -> None:
    @aten(name)
    def convert(a: Value, b: Value, *, dtype: DType) -> Value:
        return op(*ops.aligned(*(orderable(as_value(x, dtype)) for x in (a, b))), nan_mode=nan_mode)


_extreme("maximum", tosa.MAXIMUM, "PROPAGATE")
_extreme("minimum", tosa.MINIMUM, "PROPAGATE")
_extreme("fmax", tosa.MAXIMUM, "IGNORE")
_extreme("fmin", tosa.MINIMUM, "IGNORE")


@aten("clamp", "clamp.Tensor", "hardtanh")
def clamp(x: Value, low: Operand | None, high: Operand | None, *, dtype: DType) -> Value:
    x = orderable(as_value(x, dtype))
    if not (isinstance(low, Value) or isinstance(high, Value)):
        bounds = (-math.inf if low is None else low, math.inf if high is None else high)
        if any(map(math.isnan, bounds)):
            return ops.full(x.shape, math.nan, dtype)
        return ops.clamp(
            x, *(bound if dtype.is_float or math.isinf(bound) else int(bound) for bound in bounds)
        )
    x = x if low is None else ops.maximum(x, as_value(low, x.dtype))
    return x if high is None else ops.minimum(x, as_value(high, x.dtype))


@aten("clamp_min", "clamp_min.Tensor")
def clamp_below(x: Value, low: Operand, *, dtype: DType) -> Value:
    return clamp(x, low, None, dtype=dtype)


@aten("clamp_max", "clamp_max.Tensor")
def clamp_above(x: Value, high: Operand, *, dtype: DType) -> Value:
    return clamp(x, None, high, dtype=dtype)


@aten(*_forms("masked_fill"))
def masked_fill(x: Value, mask: Value, fill: Operand) -> Value:
    return where(mask, fill, x, dtype=x.dtype)


@aten("where.self", "where.Scalar", "where.ScalarSelf", "where.ScalarOther")
def where(condition: Value, a: Operand, b: Operand, *, dtype: DType) -> Value:
    return ops.where(as_value(condition, DType.BOOL), as_value(a, dtype), as_value(b, dtype))


def _comparison(name: str, function: Binary) -> None:
    aten(*_forms(name))(lambda a, b: function(*compared(a, b)))


_comparison("eq", ops.equal)
_comparison("ne", ops.not_equal)
_comparison("lt", ops.less)
_comparison("le", ops.less_equal)
_comparison("gt", ops.greater)
_comparison("ge", ops.greater_equal)


def _logic(name: str, logical: Op, bitwise: Op) -> None:
    @aten(f"logical_{name}", *_forms(f"bitwise_{name}", "Scalar_Tensor"))
    def convert(a: Operand, b: Operand, *, dtype: DType) -> Value:
        return ops.binary(logical if dtype is DType.BOOL else bitwise, as_value(a, dtype), as_value(b, dtype))


_logic("and", tosa.LOGICAL_AND, tosa.BITWISE_AND)
_logic("or", tosa.LOGICAL_OR, tosa.BITWISE_OR)
_logic("xor", tosa.LOGICAL_XOR, tosa.BITWISE_XOR)


@aten("logical_not", "bitwise_not")
def invert(x: Value, *, dtype: DType) -> Value:
    return (tosa.LOGICAL_NOT if dtype is DType.BOOL else tosa.BITWISE_NOT)(as_value(x, dtype))


def _shift(side: str, function: Binary) -> None:
    overloads = [f"bitwise_{side}_shift.{kind}" for kind in ("Tensor", "Tensor_Scalar", "Scalar_Tensor")]

    @aten(*overloads, *_forms(f"__{side[0]}shift__"))
    def convert(x: Operand, count: Operand, *, dtype: DType) -> Value:
        return function(as_value(x, dtype), as_value(count, dtype))


_shift("left", ops.shift_left)
_shift("right", ops.shift_right)
