"""Arithmetic, comparisons and casts, with NumPy's broadcasting."""

import math

from tosmith.ir import DType, Op, Operand, Value, constant, tosa
from tosmith.ir.arithmetic import add, aligned, multiply, negate, subtract
from tosmith.ops.checks import check_float

__all__ = [
    "absolute", "add", "as_exact_real", "as_real", "binary", "cast", "clamp", "equal", "greater",
    "greater_equal", "is_nan", "less", "less_equal", "maximum", "minimum", "multiply", "negate", "not_equal",
    "relu", "subtract", "truncate", "where", "wide_float", "widened",
]  # fmt: skip


def binary(op: Op, a: Operand, b: Operand) -> Value:
    """Any of TOSA's two-operand operators, broadcast."""
    return op(*aligned(a, b))


def maximum(a: Operand, b: Operand) -> Value:
    return binary(tosa.MAXIMUM, a, b)


def minimum(a: Operand, b: Operand) -> Value:
    return binary(tosa.MINIMUM, a, b)


def equal(a: Operand, b: Operand) -> Value:
    return binary(tosa.EQUAL, a, b)


def not_equal(a: Operand, b: Operand) -> Value:
    return tosa.LOGICAL_NOT(equal(a, b))


def greater(a: Operand, b: Operand) -> Value:
    return binary(tosa.GREATER, a, b)


def greater_equal(a: Operand, b: Operand) -> Value:
    return binary(tosa.GREATER_EQUAL, a, b)


def less(a: Operand, b: Operand) -> Value:
    return greater(b, a)


def less_equal(a: Operand, b: Operand) -> Value:
    return greater_equal(b, a)


def is_nan(x: Value) -> Value:
    return not_equal(x, x)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """One of `a` and `b` must be a `Value`, to give the other its type."""
    return tosa.SELECT(*aligned(condition, *aligned(a, b)))


def absolute(x: Value) -> Value:
    return x if x.dtype.is_unsigned else tosa.ABS(x)


def clamp(x: Value, low: float = -math.inf, high: float = math.inf) -> Value:
    """min(max(x, low), high), so `high` wins when the bounds cross. NaN stays NaN."""
    bounds = [min(max(bound, x.dtype.lowest), x.dtype.highest) for bound in (min(low, high), high)]
    if bounds == [x.dtype.lowest, x.dtype.highest]:
        return x
    min_val, max_val = (constant(bound, x.dtype).data for bound in bounds)
    return tosa.CLAMP(x, min_val=min_val, max_val=max_val)


def relu(x: Value) -> Value:
    return clamp(x, 0)


def truncate(x: Value) -> Value:
    """Round towards zero."""
    return where(less(x, 0), tosa.CEIL(x), tosa.FLOOR(x))


def cast(x: Value, dtype: DType) -> Value:
    """As C and NumPy cast: a float is truncated, where TOSA's own CAST would round it."""
    if x.dtype is dtype:
        return x
    return tosa.CAST(truncate(x) if x.dtype.is_float and dtype.is_integer else x, dtype=dtype)


def widened(x: Value) -> Value:
    """A narrow float as float32, in which frameworks add and square it. Other types stay."""
    return cast(x, DType.FP32) if x.dtype.is_float and x.dtype.bits < 32 else x


def wide_float(x: Value) -> Value:
    """`widened`, of what must be a float."""
    check_float(x)
    return widened(x)


def as_real(x: Value) -> Value:
    """Any number as float32, or as float64 if it has 64 bits."""
    return cast(x, DType.FP64 if x.dtype.bits == 64 else DType.FP32)


def as_exact_real(x: Value) -> Value:
    """`as_real`, except that the 32-bit integers, which float32 would round, become float64."""
    return cast(x, DType.FP64) if x.dtype.is_integer and x.dtype.bits == 32 else as_real(x)
