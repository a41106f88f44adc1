"""Elementwise arithmetic, comparisons, logic and casts."""

import math
from collections.abc import Callable
from functools import partial

import ml_dtypes

from tosmith import ops
from tosmith.errors import ConversionError, require
from tosmith.frontends.common import arithmetic
from tosmith.frontends.common.operands import floats
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import DType, Value, constant, tosa


def _unary(function: Callable[[Value], Value], *names: str) -> None:
    converts(*names)(lambda x: function(x))


def _float_unary(function: Callable[[Value], Value], *names: str) -> None:
    converts(*names)(lambda x: function(floats(x)))


def _binary(function: Callable[[Value, Value], Value], *names: str) -> None:
    converts(*names)(lambda a, b: function(a, b))


_unary(ops.absolute, "Abs")
_unary(tosa.BITWISE_NOT, "Invert")
_unary(tosa.LOGICAL_NOT, "LogicalNot")
_unary(ops.negate, "Neg")
_unary(ops.sign, "Sign")
_unary(lambda x: x * x, "Square")

_float_unary(ops.acos, "Acos")
_float_unary(ops.acosh, "Acosh")
_float_unary(ops.asin, "Asin")
_float_unary(ops.asinh, "Asinh")
_float_unary(ops.atan, "Atan")
_float_unary(ops.atanh, "Atanh")
_float_unary(tosa.CEIL, "Ceil")
_float_unary(tosa.COS, "Cos")
_float_unary(ops.cosh, "Cosh")
_float_unary(tosa.EXP, "Exp")
_float_unary(ops.expm1, "Expm1")
_float_unary(tosa.FLOOR, "Floor")
_float_unary(lambda x: ops.less(ops.absolute(x), math.inf), "IsFinite")
_float_unary(lambda x: ops.equal(ops.absolute(x), math.inf), "IsInf")
_float_unary(ops.is_nan, "IsNan")
_float_unary(tosa.LOG, "Log")
_float_unary(ops.log1p, "Log1p")
_float_unary(tosa.RECIPROCAL, "Inv", "Reciprocal")
_float_unary(tosa.RSQRT, "Rsqrt")
_float_unary(tosa.SIN, "Sin")
_float_unary(ops.sinh, "Sinh")
_float_unary(ops.sqrt, "Sqrt")
_float_unary(ops.tan, "Tan")

_binary(ops.add, "Add", "AddV2")
_binary(ops.atan2, "Atan2")
_binary(partial(ops.binary, tosa.BITWISE_AND), "BitwiseAnd")
_binary(partial(ops.binary, tosa.BITWISE_OR), "BitwiseOr")
_binary(partial(ops.binary, tosa.BITWISE_XOR), "BitwiseXor")
_binary(ops.divide, "Div", "RealDiv")
_binary(partial(ops.remainder, floored=True), "FloorMod")
_binary(ops.greater, "Greater")
_binary(ops.greater_equal, "GreaterEqual")
_binary(ops.less, "Less")
_binary(ops.less_equal, "LessEqual")
_binary(partial(ops.binary, tosa.LOGICAL_AND), "LogicalAnd")
_binary(partial(ops.binary, tosa.LOGICAL_OR), "LogicalOr")
_binary(ops.maximum, "Maximum")
_binary(ops.minimum, "Minimum")
_binary(partial(ops.remainder, floored=False), "Mod", "TruncateMod")
_binary(ops.multiply, "Mul")
_binary(ops.subtract, "Sub")

converts("AddN")(arithmetic.add_n)
converts("Select")(arithmetic.select)
converts("SelectV2")(arithmetic.select_v2)
converts("SquaredDifference")(arithmetic.squared_difference)


@converts("AccumulateNV2")
def accumulate(*terms: Value, shape: object) -> Value:
    """`shape` restates that of the terms."""
    return arithmetic.add_n(*terms)


@converts("Pow")
def power(a: Value, b: Value) -> Value:
    result = ops.power(a, b)
    if b.dtype.is_float:
        return result
    return ops.failing_where(ops.less(b, 0), "an integer is raised to a negative power", result)


@converts("Round", "Rint")
def round_half_even(x: Value) -> Value:
    return ops.round_half_even(x) if x.dtype.is_float else x


@converts("FloorDiv")
def floor_divide(a: Value, b: Value) -> Value:
    """TensorFlow rounds a float quotient first, so 1 ÷ float32(0.1) is 10, where NumPy has 9."""
    return tosa.FLOOR(ops.divide(a, b)) if a.dtype.is_float else ops.floor_divide(a, b)


@converts("TruncateDiv")
def truncate_divide(a: Value, b: Value) -> Value:
    return ops.truncate(ops.divide(a, b)) if a.dtype.is_float else ops.divide(a, b)


def _zero_with(factor: Value, result: Value) -> Value:
    return ops.where(ops.equal(factor, 0), 0, result)


_binary(lambda a, b: _zero_with(b, ops.divide(a, b)), "DivNoNan")
_binary(lambda a, b: _zero_with(b, a * b), "MulNoNan")
_binary(lambda a, b: _zero_with(a, ops.divide(a, b)), "Xdivy")
_binary(lambda a, b: _zero_with(a, a * ops.log1p(b)), "Xlog1py")
_binary(lambda a, b: _zero_with(a, a * tosa.LOG(b)), "Xlogy")


def _shift_count(count: Value) -> Value:
    require(count.dtype.is_integer, f"a shift takes integers, and has {count.type}")
    return ops.clamp(count, 0, count.dtype.bits - 1)


_binary(lambda x, count: ops.shift_left(x, _shift_count(count)), "LeftShift")
_binary(lambda x, count: ops.shift_right(x, _shift_count(count)), "RightShift")


@converts("Equal")
def equal(a: Value, b: Value, *, incompatible_shape_error: bool = True) -> Value:
    """Without the error, tensors that do not broadcast are simply unequal."""
    pairs = zip(reversed(a.shape), reversed(b.shape), strict=False)
    if incompatible_shape_error or all(m == n or 1 in (m, n) for m, n in pairs):
        return ops.equal(a, b)
    return constant(False)


@converts("NotEqual")
def not_equal(a: Value, b: Value, *, incompatible_shape_error: bool = True) -> Value:
    return tosa.LOGICAL_NOT(equal(a, b, incompatible_shape_error=incompatible_shape_error))


@converts("ApproximateEqual")
def approximate_equal(a: Value, b: Value, *, tolerance: float = 1e-5) -> Value:
    return ops.less_equal(ops.absolute(floats(a) - b), tolerance)


@converts("ClipByValue")
def clip(x: Value, low: Value, high: Value) -> Value:
    """`low` wins when the bounds cross."""
    return ops.maximum(ops.minimum(x, high), low)


def carried(dtype: DType | str) -> DType:
    if isinstance(dtype, str):
        raise ConversionError(f"its result is {dtype}, which TOSA cannot carry")
    return dtype


@converts("Cast")
def cast(x: Value, *, DstT: DType | str, Truncate: bool = False) -> Value:
    """`Truncate` drops the bits of a float's fraction that a narrower float lacks, instead of rounding."""
    dtype = carried(DstT)
    if Truncate and x.dtype.is_float and dtype.is_float and dtype.bits < x.dtype.bits:
        dropped = _fraction_bits(x.dtype) - _fraction_bits(dtype)
        bits = ops.bit_cast(x, DType.of(f"int{x.dtype.bits}"))
        x = ops.where(
            ops.is_nan(x), x, ops.bit_cast(ops.binary(tosa.BITWISE_AND, bits, -1 << dropped), x.dtype)
        )
    return ops.cast(x, dtype)


def _fraction_bits(dtype: DType) -> int:
    return int(ml_dtypes.finfo(dtype.numpy).nmant)  # type: ignore[no-untyped-call]


@converts("Bitcast")
def bit_cast(x: Value, *, type: DType | str) -> Value:
    return arithmetic.bit_cast(x, carried(type))
