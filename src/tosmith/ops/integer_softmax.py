"""Softmax in integers, from operators that even the smallest Ethos-U has.

The arithmetic is that of LiteRT's reference kernels, so their results come out bit for bit.
"""

import functools
import math

import numpy as np

from tosmith.errors import require
from tosmith.ir import Array, DType, Value, tosa
from tosmith.ops.elementwise import cast, maximum, minimum
from tosmith.ops.fixed_functions import (
    ONE,
    array_exp,
    array_product,
    fixed_log,
    fixed_reciprocal,
    shifted_left,
)
from tosmith.ops.fixed_point import (
    Affine,
    fixed_multiplier,
    high_product,
    interpolated,
    interpolation_table,
    rescale,
    rounding_shift,
)
from tosmith.ops.shaping import move_axis, normalize_axis

__all__ = ["integer_log_softmax", "integer_softmax"]

_I8, _I16, _I32 = DType.INT8, DType.INT16, DType.INT32
_LOGIT_BITS = 26  # fractional bits of a logit's distance from the largest
_LOWEST_LOGIT = -31 << _LOGIT_BITS
_SUM_BITS = 12  # integer bits of the sum of exponentials


def integer_softmax(
    x: Value,
    input_q: Affine,
    output_q: Affine,
    dtype: DType,
    *,
    beta: float = 1.0,
    axis: int = -1,
    reach: float = 12.0,
    double_round: bool = False,
) -> Value:
    """softmax(beta × x), from int8 or int16 to either.

    The last two options concern int16 inputs: logits more than `reach` below the largest count as that far
    below it (LiteRT's reach is 10), and `double_round` is that of their `rescale`.
    """
    require({x.dtype, dtype} <= {_I8, _I16}, f"an integer softmax cannot lead from {x.dtype} to {dtype}")
    require(0 <= beta < math.inf, f"beta must be finite and not negative, and is {beta}")
    require(2**-28 <= output_q[0] <= 1, f"the output's scale must be from 2⁻²⁸ to 1, and is {output_q[0]}")
    axis = normalize_axis(axis, x.rank)
    x = move_axis(x, axis, -1)
    longest = 1 << (24 if x.dtype is _I8 else 16)
    require(
        x.shape[-1] <= longest, f"a softmax of {x.dtype} ends at {longest} classes, and has {x.shape[-1]}"
    )
    below = _below_largest(x)
    if x.dtype is _I8:
        shares, scale = _shares_of_int8(below, beta * input_q[0], output_q[0]), 1.0
    else:
        shares, scale = _shares_of_int16(below, beta * input_q[0], reach, double_round), 2**-15 / output_q[0]
    return move_axis(rescale(shares, scale, dtype, output_zp=output_q[1]), -1, axis)


def _shares_of_int8(below: Value, step: float, output_scale: float) -> Value:
    """Each class's share, in steps of the output."""
    classes = below.shape[-1]
    exponentials, total, sum_bits = _summed_exponentials(rescale(below, 1, _I8, output_zp=127), step)
    zeros = tosa.CLZ(total)
    inverse = fixed_reciprocal(shifted_left(total, zeros - 1))
    output_bits = math.ceil(-math.log2(output_scale))
    if (rest := 2.0**-output_bits / output_scale) < 1:
        inverse = high_product(inverse, min(round(rest * 2**31), ONE))
    shift = sum_bits + 31 - output_bits - zeros
    if classes.bit_length() > output_bits + 1:  # then the shift can exceed what TOSA defines
        inverse, shift = rounding_shift(inverse, maximum(shift - 31, 0)), minimum(shift, 31)
    return rounding_shift(high_product(exponentials, inverse), shift)


def integer_log_softmax(x: Value, step: float) -> Value:
    """Along the last axis of int8 logits `step` apart. The result has scale 1/16 and zero point 127."""
    index = rescale(_below_largest(x), 1, _I8, output_zp=127)
    _, total, sum_bits = _summed_exponentials(index, step)
    # 17 below the largest, a result is the lowest already, and the sum below cannot overflow.
    distances = _wide_table(index, np.minimum(-_logits(step), 17 << _LOGIT_BITS))
    steps = rounding_shift(distances + fixed_log(total, sum_bits), _LOGIT_BITS - 4)
    return rescale(127 - steps, 1, _I8)


def _below_largest(x: Value) -> Value:
    return cast(x, _I32) - cast(tosa.REDUCE_MAX(x, axis=x.rank - 1), _I32)


def _summed_exponentials(index: Value, step: float) -> tuple[Value, Value, int]:
    """The exponentials, their sum, and its integer bits."""
    logits, sum_bits = _logits(step), max(_SUM_BITS, index.shape[-1].bit_length())
    exponentials = _wide_table(index, np.where(logits < _LOWEST_LOGIT, 0, array_exp(logits, 5)))
    return (
        exponentials,
        tosa.REDUCE_SUM(rounding_shift(exponentials, sum_bits), axis=index.rank - 1),
        sum_bits,
    )


def _wide_table(index: Value, entries: Array) -> Value:
    """A table of 256 int32 that are not negative, as one int8 table for each of their bytes."""
    parts = [
        rescale(tosa.TABLE(index, table=(entries >> bits & 255) - 128), 1, _I32, input_zp=-128)
        for bits in (24, 16, 8, 0)
    ]
    return functools.reduce(lambda high, low: shifted_left(high, 8) + low, parts)


def _logits(step: float) -> Array:
    """k × step for k from −255 to 0, in fixed point. Those that do not count are below `_LOWEST_LOGIT`."""
    fraction, exponent = math.frexp(min(step * 2**_LOGIT_BITS, ONE))
    multiplier, shift = fixed_multiplier(fraction)
    shifted = np.arange(-255, 1) * 2.0 ** (exponent + 31 - int(shift))
    logits = array_product(np.maximum(shifted, _LOWEST_LOGIT).astype(np.int64), multiplier)
    return np.where(shifted < _LOWEST_LOGIT, _LOWEST_LOGIT - 1, logits)


def _shares_of_int16(below: Value, step: float, reach: float, double_round: bool) -> Value:
    """Each class's share, with 15 fractional bits."""
    spread = rescale(below, step / (reach / 65535), _I32, double_round=double_round)
    exponentials = interpolated(
        rescale(spread + 32767, 1, _I16),
        interpolation_table(lambda k: np.exp(reach * ((k + 32768) / 65536 - 1)) * 32768),
    )
    total = tosa.REDUCE_SUM(exponentials, axis=below.rank - 1)
    zeros = tosa.CLZ(total)
    normalized = rounding_shift(shifted_left(total, zeros - 1), 14)
    inverse = interpolated(
        rescale(normalized - (3 << 15), 1, _I16), interpolation_table(lambda k: 32768 / (1.5 + k / 65536))
    )
    return rounding_shift(exponentials * inverse, 31 - zeros)
