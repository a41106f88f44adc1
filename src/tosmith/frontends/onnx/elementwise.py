"""Arithmetic, comparisons, logic and casts."""

import math
from collections.abc import Callable
from functools import partial, reduce

import ml_dtypes

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static_number
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.tensors import element_type
from tosmith.ir import DType, Op, Value, tosa


def _unary(op: str, function: Callable[[Value], Value]) -> None:
    @converts(op)
    def convert(x: Value) -> Value:
        return function(x)


def _binary(op: str, function: Callable[[Value, Value], Value]) -> None:
    @converts(op)
    def convert(a: Value, b: Value) -> Value:
        return function(a, b)


def _logical(op: str, logic: Op) -> None:
    _binary(op, partial(ops.binary, logic))


def _variadic(op: str, function: Callable[[Value, Value], Value]) -> None:
    @converts(op)
    def convert(first: Value, *rest: Value) -> Value:
        return reduce(function, rest, first)


_unary("Abs", ops.absolute)
_unary("Acos", ops.acos)
_unary("Acosh", ops.acosh)
_unary("Asin", ops.asin)
_unary("Asinh", ops.asinh)
_unary("Atan", ops.atan)
_unary("Atanh", ops.atanh)
_unary("Ceil", tosa.CEIL)
_unary("Cos", tosa.COS)
_unary("Cosh", ops.cosh)
_unary("Erf", tosa.ERF)
_unary("Exp", tosa.EXP)
_unary("Expm1", ops.expm1)
_unary("Floor", tosa.FLOOR)
_unary("Log", tosa.LOG)
_unary("Log1p", ops.log1p)
_unary("Neg", ops.negate)
_unary("Not", tosa.LOGICAL_NOT)
_unary("Reciprocal", tosa.RECIPROCAL)
_unary("Round", ops.round_half_even)
_unary("Sigmoid", tosa.SIGMOID)
_unary("Sign", ops.sign)
_unary("Sin", tosa.SIN)
_unary("Sinh", ops.sinh)
_unary("Sqrt", ops.sqrt)
_unary("Tan", ops.tan)
_unary("Tanh", tosa.TANH)

_binary("Add", ops.add)
_binary("Div", ops.divide)
_binary("Greater", ops.greater)
_binary("GreaterOrEqual", ops.greater_equal)
_binary("Less", ops.less)
_binary("LessOrEqual", ops.less_equal)
_binary("Mul", ops.multiply)
_binary("Sub", ops.subtract)

_logical("And", tosa.LOGICAL_AND)
_logical("Or", tosa.LOGICAL_OR)
_logical("Xor", tosa.LOGICAL_XOR)

_variadic("Max", ops.maximum)
_variadic("Min", ops.minimum)
_variadic("Sum", ops.add)


@converts("Mean")
def mean(first: Value, *rest: Value) -> Value:
    return ops.divide(reduce(ops.add, rest, first), 1 + len(rest)) if rest else first


@converts("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Value:
    require(fmod in (0, 1), f"fmod must be 0 or 1, and is {fmod}")
    return ops.remainder(a, b, floored=not fmod)


@converts("Equal")
def equal(a: Value, b: Value) -> Value:
    return tosa.LOGICAL_NOT(ops.binary(tosa.LOGICAL_XOR, a, b)) if a.dtype is DType.BOOL else ops.equal(a, b)


@converts("Where")
def where(condition: Value, a: Value, b: Value) -> Value:
    return ops.where(condition, a, b)


@converts("Pow")
def power(x: Value, y: Value) -> Value:
    """The exponent may be of any type, and the result is of the base's."""
    if x.dtype is y.dtype or (x.dtype.is_integer and y.dtype.is_integer):
        return ops.power(x, ops.cast(y, x.dtype))
    base = ops.as_exact_real(x)
    real = ops.cast(ops.power(base, ops.cast(y, base.dtype)), x.dtype)
    if x.dtype.is_float:
        return real
    # A float result is not exact enough to truncate, so whole exponents are worked out in integers.
    is_whole, exact = ops.equal(tosa.FLOOR(y), y), ops.power(x, ops.cast(y, x.dtype))
    return exact if is_whole.data is not None and is_whole.data.all() else ops.where(is_whole, exact, real)


def _comparable(x: Value) -> Value:
    """TOSA only moves and casts 8-bit floats, and one of them has no infinity to compare with."""
    return ops.cast(x, DType.FP32) if x.dtype.is_float and x.dtype.bits == 8 else x


@converts("IsNaN")
def is_nan(x: Value) -> Value:
    return ops.is_nan(_comparable(x))


@converts("IsInf")
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    x = _comparable(x)
    if detect_negative and detect_positive:
        return ops.equal(ops.absolute(x), math.inf)
    if detect_negative or detect_positive:
        return ops.equal(x, math.inf if detect_positive else -math.inf)
    return ops.full(x.shape, False, DType.BOOL)


def _largest_finite(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype.numpy).max)  # type: ignore[no-untyped-call]


def _cast(x: Value, dtype: DType, saturate: int, round_mode: str) -> Value:
    # The mode only concerns float8e8m0, which `element_type` refuses.
    require(round_mode in ("up", "down", "nearest"), f"round_mode cannot be {round_mode!r}")
    if saturate and dtype.is_float and dtype.bits == 8 and x.dtype is not dtype:
        limit = _largest_finite(dtype)
        x = ops.clamp(x if x.dtype is DType.FP64 else ops.cast(x, DType.FP32), -limit, limit)
    return ops.cast(x, dtype)


@converts("Cast")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return _cast(x, element_type(to), saturate, round_mode)


@converts("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return _cast(x, like.dtype, saturate, round_mode)


@converts("Clip")
def clip_by_attributes(x: Value, *, min: float | None = None, max: float | None = None) -> Value:
    """A bound that is left out is the type's last finite number, so Clip always removes infinities."""
    limit = _largest_finite(x.dtype) if x.dtype.is_float else math.inf
    return ops.clamp(x, -limit if min is None else min, limit if max is None else max)


@converts("Clip", since=11)
def clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    for bound in filter(None, (low, high)):
        require(bound.size == 1, f"a bound must be one number, and is {bound.type}")
    fixed_low, fixed_high = _fixed(low), _fixed(high)
    if (low is None or fixed_low is not None) and (high is None or fixed_high is not None):
        return clip_by_attributes(x, min=fixed_low, max=fixed_high)
    x = clip_by_attributes(x, min=-math.inf if low else None, max=math.inf if high else None)
    x = ops.maximum(x, ops.reshape(low, ())) if low else x
    return ops.minimum(x, ops.reshape(high, ())) if high else x


def _fixed(bound: Value | None) -> float | None:
    """A bound that CLAMP can hold as an attribute."""
    if bound is None or bound.data is None:
        return None
    number: float = static_number(bound, "a bound")
    return None if math.isnan(number) else number
