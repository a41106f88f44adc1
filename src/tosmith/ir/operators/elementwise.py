"""Operators that work on each element alone, or on one element of each broadcast operand."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tosmith.errors import require
from tosmith.ir.operator import NAN_MODE, Kind, Op, Param, Signature
from tosmith.ir.operators.rules import (
    BOOL,
    BOOLS,
    FLOATS,
    I8,
    I16,
    I32,
    INTEGERS,
    broadcast_shape,
    check_zero_point,
    expect,
    fitting,
    is_float,
    same_dtype,
    uniform,
    widen,
)  # fmt: skip
from tosmith.ir.types import Array, DType, TensorType

Meaning = Callable[..., Any]


def _same(*types: TensorType, **_: Any) -> TensorType:
    return TensorType(same_dtype(*types), broadcast_shape(*types))


def _declare(
    name: str,
    code: int,
    arity: int,
    evaluate: Meaning,
    types: dict[Signature, str],
    params: tuple[Param, ...] = (),
    infer: Callable[..., TensorType] = _same,
) -> Op:
    operands = tuple(f"input{k + 1}" for k in range(arity))
    return Op(name, code, operands, params, infer, evaluate, types, elementwise=True)


def _unary(name: str, code: int, evaluate: Meaning, needs: dict[DType, str]) -> Op:
    return _declare(name, code, 1, evaluate, uniform(2, needs))


def _binary(name: str, code: int, evaluate: Meaning, needs: dict[DType, str], *params: Param) -> Op:
    return _declare(name, code, 2, evaluate, uniform(3, needs), params)


def _function(name: str, code: int, evaluate: Meaning) -> Op:
    def infer(x: TensorType) -> TensorType:
        require(x.dtype.is_float, "the input must be a float")
        return x

    return _declare(name, code, 1, lambda x: evaluate(widen(x)), uniform(2, FLOATS), infer=infer)


def _checked(function: Meaning) -> Meaning:
    return lambda *arrays: fitting(function(*map(widen, arrays)), DType.of(arrays[0].dtype))


def erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float64)


ERF = _function("ERF", 12, erf)
SIGMOID = _function("SIGMOID", 13, lambda x: 1 / (1 + np.exp(-x)))
TANH = _function("TANH", 14, np.tanh)
CEIL = _function("CEIL", 34, np.ceil)
COS = _function("COS", 36, np.cos)
EXP = _function("EXP", 37, np.exp)
FLOOR = _function("FLOOR", 38, np.floor)
LOG = _function("LOG", 39, np.log)
RECIPROCAL = _function("RECIPROCAL", 42, np.reciprocal)
RSQRT = _function("RSQRT", 43, lambda x: 1 / np.sqrt(x))
SIN = _function("SIN", 44, np.sin)

ABS = _unary("ABS", 32, _checked(np.abs), {I32: "int", **FLOATS})
BITWISE_NOT = _unary("BITWISE_NOT", 33, np.invert, INTEGERS)
CLZ = _unary("CLZ", 35, lambda x: 32 - np.frexp(x.astype(np.uint32).astype(np.float64))[1], {I32: "int"})
LOGICAL_NOT = _unary("LOGICAL_NOT", 40, np.logical_not, BOOLS)

ADD = _binary("ADD", 15, _checked(np.add), {I32: "either", **FLOATS})
SUB = _binary("SUB", 30, _checked(np.subtract), {I32: "either", **FLOATS})
BITWISE_AND = _binary("BITWISE_AND", 17, np.bitwise_and, INTEGERS)
BITWISE_OR = _binary("BITWISE_OR", 18, np.bitwise_or, INTEGERS)
BITWISE_XOR = _binary("BITWISE_XOR", 19, np.bitwise_xor, INTEGERS)
LOGICAL_AND = _binary("LOGICAL_AND", 21, np.logical_and, BOOLS)
LOGICAL_OR = _binary("LOGICAL_OR", 24, np.logical_or, BOOLS)
LOGICAL_XOR = _binary("LOGICAL_XOR", 25, np.logical_xor, BOOLS)


def larger(a: Array, b: Array, *, nan_mode: str) -> Array:
    return np.asarray((np.fmax if nan_mode == "IGNORE" else np.maximum)(a, b))


def smaller(a: Array, b: Array, *, nan_mode: str) -> Array:
    return np.asarray((np.fmin if nan_mode == "IGNORE" else np.minimum)(a, b))


MAXIMUM = _binary("MAXIMUM", 26, larger, {I32: "int", **FLOATS}, NAN_MODE)
MINIMUM = _binary("MINIMUM", 27, smaller, {I32: "int", **FLOATS}, NAN_MODE)


def _clamp_type(x: TensorType, *, min_val: float, max_val: float, nan_mode: str) -> TensorType:
    require(min_val <= max_val, f"the bounds must be in order and not NaN, and are {min_val} and {max_val}")
    return x


def _clamp(x: Array, *, min_val: float, max_val: float, nan_mode: str) -> Array:
    low, high = np.array(min_val, x.dtype), np.array(max_val, x.dtype)
    return smaller(larger(x, low, nan_mode=nan_mode), high, nan_mode=nan_mode)


CLAMP = _declare(
    "CLAMP", 11, 1, _clamp, uniform(2, {I8: "int", I16: "int16", **FLOATS}),
    (Param("min_val", Kind.NUMBER), Param("max_val", Kind.NUMBER), NAN_MODE), _clamp_type,
)  # fmt: skip


def _shift_counts(x: Array, counts: Array) -> Array:
    bits = 8 * x.itemsize
    expect((counts >= 0) & (counts < bits), f"shifts must be from 0 to {bits - 1}", counts)
    return counts


def _arithmetic_right_shift(x: Array, counts: Array, *, round: bool) -> Array:
    shifted = x >> _shift_counts(x, counts)
    return np.asarray(shifted + (x >> np.maximum(counts, 1) - 1 & (counts > 0)) if round else shifted)


def _logical_right_shift(x: Array, counts: Array) -> Array:
    unsigned = f"u{x.itemsize}"
    return np.asarray(x.astype(unsigned) >> _shift_counts(x, counts).astype(unsigned))


_SHIFTABLE = dict.fromkeys(INTEGERS, "either")
ARITHMETIC_RIGHT_SHIFT = _binary(
    "ARITHMETIC_RIGHT_SHIFT", 16, _arithmetic_right_shift, INTEGERS, Param("round", Kind.BOOL, False)
)
LOGICAL_LEFT_SHIFT = _binary("LOGICAL_LEFT_SHIFT", 22, lambda x, n: x << _shift_counts(x, n), _SHIFTABLE)
LOGICAL_RIGHT_SHIFT = _binary("LOGICAL_RIGHT_SHIFT", 23, _logical_right_shift, _SHIFTABLE)


def _truncating_divide(a: Array, b: Array) -> Array:
    expect(b != 0, "divisors must not be 0", b)
    return np.asarray((a - np.fmod(a, b)) // b)


INTDIV = _binary("INTDIV", 20, _checked(_truncating_divide), {I32: "either"})


def _multiply_type(a: TensorType, b: TensorType, *, shift: int) -> TensorType:
    dtype = same_dtype(a, b)
    require(shift == 0 or (dtype is I32 and 0 < shift < 64), f"shift cannot be {shift} for {dtype}")
    return TensorType(I32 if dtype in (I8, I16) else dtype, broadcast_shape(a, b))


def _multiply(a: Array, b: Array, *, shift: int) -> Array:
    product = widen(a) * widen(b)
    return fitting((product >> shift - 1) + 1 >> 1, I32) if shift else np.asarray(product)


MUL = _declare(
    "MUL", 28, 2, _multiply,
    {(I8, I8, I32): "int", (I16, I16, I32): "int", **uniform(3, {I32: "either", **FLOATS})},
    (Param("shift", Kind.SCALAR, 0, dtype=lambda _: I8),), _multiply_type,
)  # fmt: skip


def _power(base: Array, exponent: Array) -> Array:
    base, exponent = widen(base), widen(exponent)
    expect(np.isfinite(base) & (base >= 0), "bases must be finite and not negative", base)
    expect(np.isfinite(exponent), "exponents must be finite", exponent)
    expect((base > 0) | (exponent > 0), "the exponents of 0 must be positive", exponent)
    return np.asarray(np.power(base, exponent))


POW = _binary("POW", 29, _power, FLOATS)


def _negate_type(x: TensorType, *, input1_zp: int, output_zp: int) -> TensorType:
    check_zero_point(x.dtype, "input1_zp", input1_zp)
    check_zero_point(x.dtype, "output_zp", output_zp)
    return x


def _negate(x: Array, *, input1_zp: int, output_zp: int) -> Array:
    if is_float(x):
        return -x
    dtype = DType.of(x.dtype)
    return np.asarray(np.clip(fitting(input1_zp - widen(x) + output_zp, dtype), dtype.lowest, dtype.highest))


NEGATE = _declare(
    "NEGATE", 41, 1, _negate, uniform(2, {**INTEGERS, **FLOATS}),
    (Param("input1_zp", Kind.SCALAR, 0), Param("output_zp", Kind.SCALAR, 0)), _negate_type,
)  # fmt: skip


def _table_type(x: TensorType, *, table: tuple[int, ...]) -> TensorType:
    require(x.dtype in (I8, I16), "the input must be int8 or int16")
    entries = 256 if x.dtype is I8 else 513
    require(len(table) == entries, f"the table must have {entries} entries, and has {len(table)}")
    require(x.dtype.lowest <= min(table) <= max(table) <= x.dtype.highest, f"the table must fit {x.dtype}")
    return TensorType(I8 if x.dtype is I8 else I32, x.shape)


def _table(x: Array, *, table: tuple[int, ...]) -> Array:
    entries, wide = np.array(table, np.int64), widen(x)
    if x.dtype == np.int8:
        return np.asarray(entries[wide + 128])
    index = wide + 32768 >> 7
    slope = entries[index + 1] - entries[index]
    expect((slope >= -32768) & (slope <= 32767), "steps between table entries must fit int16", slope)
    return np.asarray((entries[index] << 7) + slope * (wide & 127))


TABLE = _declare(
    "TABLE",
    31,
    1,
    _table,
    {(I8, I8): "int", (I16, I32): "int16"},
    (Param("table", Kind.VECTOR),),
    _table_type,
)


def _comparison(name: str, code: int, evaluate: Meaning) -> Op:
    def infer(a: TensorType, b: TensorType) -> TensorType:
        return TensorType(BOOL, _same(a, b).shape)

    types: dict[Signature, str] = {(t, t, BOOL): need for t, need in {I32: "int", **FLOATS}.items()}
    return _declare(name, code, 2, evaluate, types, infer=infer)


EQUAL = _comparison("EQUAL", 46, np.equal)
GREATER = _comparison("GREATER", 47, np.greater)
GREATER_EQUAL = _comparison("GREATER_EQUAL", 48, np.greater_equal)


def _select_type(condition: TensorType, a: TensorType, b: TensorType) -> TensorType:
    require(condition.dtype is BOOL, "the condition must be bool")
    return TensorType(same_dtype(a, b), broadcast_shape(condition, a, b))


SELECT = _declare(
    "SELECT", 45, 3, np.where, {(BOOL, t, t, t): need for t, need in {**BOOLS, **INTEGERS, **FLOATS}.items()},
    infer=_select_type,
)  # fmt: skip
