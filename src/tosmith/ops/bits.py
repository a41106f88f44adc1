"""The bits of numbers. TOSA cannot reinterpret a float, so its fields are worked out by arithmetic."""

import math

import ml_dtypes
import numpy as np

from tosmith.errors import require
from tosmith.ir import DType, Value, composite, constant, tosa
from tosmith.ops.elementwise import (
    absolute,
    as_real,
    binary,
    cast,
    equal,
    greater,
    greater_equal,
    is_nan,
    less,
    maximum,
    where,
)
from tosmith.ops.functions import has_minus
from tosmith.ops.shaping import reshape

__all__ = ["bit_cast", "float_bits", "float_from_bits", "shift_left", "shift_right"]

# Two factors within this reach span every float, subnormal ones too.
_REACH = {DType.FP32: 100, DType.FP64: 600}


def shift_left(x: Value, count: Value) -> Value:
    """A count that is negative, or not below the width, shifts every bit out."""
    inside = _is_shift(count)
    count = where(inside, count, 0)
    shifted = binary(tosa.LOGICAL_LEFT_SHIFT, x, count)
    return shifted if inside.data is not None and inside.data.all() else where(inside, shifted, 0)


def shift_right(x: Value, count: Value) -> Value:
    """Signed integers keep their sign. Other counts are as for `shift_left`."""
    inside = _is_shift(count)
    if not x.dtype.is_unsigned:
        return binary(tosa.ARITHMETIC_RIGHT_SHIFT, x, where(inside, count, x.dtype.bits - 1))
    shifted = binary(tosa.LOGICAL_RIGHT_SHIFT, x, where(inside, count, 0))
    return shifted if inside.data is not None and inside.data.all() else where(inside, shifted, 0)


def _is_shift(count: Value) -> Value:
    require(count.dtype.is_integer, f"a shift takes integers, and has {count.type}")
    return tosa.LOGICAL_AND(greater_equal(count, 0), less(count, count.dtype.bits))


def times_power_of_two(x: Value, exponent: Value) -> Value:
    """x × 2^exponent for a float32 or float64, exact wherever the result can be. POW and EXP are not."""
    reach = _REACH[x.dtype]
    table = constant(2.0 ** np.arange(-reach, reach + 1).reshape(1, -1, 1), x.dtype)
    half = binary(tosa.ARITHMETIC_RIGHT_SHIFT, exponent, 1)
    for part in (half, exponent - half):
        x = x * reshape(tosa.GATHER(table, reshape(part + reach, (1, -1))), exponent.shape)
    return x


def binary_exponent(x: Value) -> Value:
    """⌊log₂ x⌋ as int32, for a positive and finite float32 or float64."""
    nearest = tosa.CAST(tosa.LOG(x) * (1 / math.log(2)), dtype=DType.INT32)
    return where(less(times_power_of_two(x, -nearest), 1), nearest - 1, nearest)


def bit_cast(x: Value, dtype: DType) -> Value:
    """The same bits as another type. A NaN loses its sign and payload in a file, and in a narrow float."""
    require(x.dtype.bits == dtype.bits, f"{x.dtype} and {dtype} differ in width")
    if x.dtype is dtype:
        return x
    if x.data is not None and dtype is not DType.BOOL:
        return constant(x.data.view(dtype.numpy), dtype)
    require(DType.FP8E4M3 not in (x.dtype, dtype), f"tosmith reinterprets {DType.FP8E4M3} only in constants")
    if x.dtype.is_float:
        x = float_bits(x) if x.dtype.bits >= 32 else _encode(x)
    if not dtype.is_float:
        return cast(x, dtype)
    bits = cast(x, _integer_for(dtype))
    return float_from_bits(bits) if dtype.bits >= 32 else _decode(bits, dtype)


@composite(lambda x: x.view(f"i{x.itemsize}"), elementwise=True)
def float_bits(x: Value) -> Value:
    """Of a float32 or a float64."""
    return _encode(x)


@composite(lambda bits: bits.view(f"f{bits.itemsize}"), elementwise=True)
def float_from_bits(bits: Value) -> Value:
    return _decode(bits, DType.FP64 if bits.dtype is DType.INT64 else DType.FP32)


def _integer_for(real: DType) -> DType:
    return DType.INT64 if real is DType.FP64 else DType.INT32


def _fields(dtype: DType) -> tuple[int, int, int]:
    """The width of the fraction, the bias of the exponent, and the bits of infinity."""
    fraction: int = ml_dtypes.finfo(dtype.numpy).nmant  # type: ignore[no-untyped-call]
    all_ones = (1 << dtype.bits - 1 - fraction) - 1
    return fraction, all_ones // 2, all_ones << fraction


def _encode(x: Value) -> Value:
    """The bits of a float, with the sign extended to int32 at least."""
    (fraction, bias, infinity), sign = _fields(x.dtype), -1 << x.dtype.bits - 1
    x, whole = as_real(x), _integer_for(x.dtype)
    is_finite = less(absolute(x), math.inf)
    size = where(is_finite, absolute(x), 0)
    exponent = binary_exponent(maximum(size, 2.0 ** (1 - bias)))
    significand = tosa.CAST(times_power_of_two(size, fraction - exponent), dtype=whole)
    # The significand's leading 1, which a subnormal number lacks, carries into the exponent.
    bits = where(is_finite, cast(exponent + (bias - 1), whole) * (1 << fraction) + significand, infinity)
    bits = where(is_nan(x), infinity | 1 << fraction - 1, bits)
    return where(has_minus(x), binary(tosa.BITWISE_OR, bits, sign), bits)


def _decode(bits: Value, dtype: DType) -> Value:
    fraction, bias, infinity = _fields(dtype)
    unsigned = binary(tosa.BITWISE_AND, bits, (1 << dtype.bits - 1) - 1)
    field = maximum(binary(tosa.LOGICAL_RIGHT_SHIFT, unsigned, fraction), 1)
    significand = cast(unsigned - (field - 1) * (1 << fraction), dtype if dtype is DType.FP64 else DType.FP32)
    size = times_power_of_two(significand, cast(field, DType.INT32) - (bias + fraction))
    size = where(greater(unsigned, infinity), math.nan, where(equal(unsigned, infinity), math.inf, size))
    return cast(where(equal(bits, unsigned), size, -size), dtype)
