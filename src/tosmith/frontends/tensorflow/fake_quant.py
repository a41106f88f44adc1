"""Floats rounded to the levels that integers would have. Each step is TensorFlow's, so ties fall alike."""

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import floats, static_int
from tosmith.frontends.tensorflow.elementwise import clip
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import DType, Value, constant, tosa


def _fake_quant(x: Value, low: Value, high: Value, bits: int, narrow_range: bool, dividing: bool) -> Value:
    """The levels are nudged so that one of them is 0. One kernel divides by the step; two multiply."""
    require(2 <= bits <= 16, f"num_bits must be from 2 to 16, and is {bits}")
    first, last = int(narrow_range), 2**bits - 1
    unset = ops.all_of(ops.equal(low, 0), ops.equal(high, 0))
    span = ops.where(unset, 1, high - low)
    step, inverse = ops.divide(span, last - first), ops.divide(last - first, span)
    zero = ops.round_away(ops.clamp(first - ops.divide(low, step), first, last))
    low, high = (first - zero) * step, ops.where(unset, 0, (last - zero) * step)
    shifted = clip(floats(x), low, high) - low
    levels = ops.divide(shifted, step) if dividing else shifted * inverse
    return tosa.FLOOR(levels - tosa.FLOOR(0.5 - low * inverse) + 0.5) * step


@converts("FakeQuantWithMinMaxArgs")
def fake_quant_args(
    x: Value, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    require(min < max, f"min must be below max, and they are {min} and {max}")
    return _fake_quant(
        x, constant(min, x.dtype), constant(max, x.dtype), num_bits, narrow_range, dividing=False
    )


@converts("FakeQuantWithMinMaxVars")
def fake_quant_vars(
    x: Value, min: Value, max: Value, *, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    require(min.size == max.size == 1, f"min and max must be one number each: {min.type}, {max.type}")
    return _fake_quant(x, ops.reshape(min, ()), ops.reshape(max, ()), num_bits, narrow_range, dividing=True)


@converts("FakeQuantWithMinMaxVarsPerChannel")
def fake_quant_per_channel(
    x: Value, min: Value, max: Value, *, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    require(
        min.shape == max.shape == x.shape[-1:],
        f"min and max must have a number for each channel of {x.type}, and are {min.type} and {max.type}",
    )
    return _fake_quant(x, min, max, num_bits, narrow_range, dividing=False)


@converts("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    x: Value,
    low: Value,
    high: Value,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Value:
    """The step is the least with which both ends of the range fit. An `axis` of −1 is none."""
    require(round_mode in ("HALF_TO_EVEN", "HALF_UP"), f"its round_mode {round_mode!r} is not supported")
    require(
        signed_input < num_bits < 63, f"num_bits must be from {1 + signed_input} to 62, and is {num_bits}"
    )
    require(-1 <= axis < floats(x).rank, f"{x.type} has no axis {axis}")
    shape = [size if k == axis else 1 for k, size in enumerate(x.shape)]
    if range_given:
        low, high = ops.reshape(low, shape), ops.reshape(high, shape)
    else:
        others = [k for k in range(x.rank) if k != axis]
        low, high = ops.reduce_min(x, others, keepdims=True), ops.reduce_max(x, others, keepdims=True)
    last = float(2 ** (num_bits - signed_input) - 1)
    first = narrow_range - last - 1 if signed_input else 0.0
    unlimited = float(np.finfo(np.float16 if x.dtype is DType.FP16 else np.float32).max)
    below = ops.where(ops.greater(low * first, 0), ops.divide(first, low), unlimited)
    above = ops.where(ops.greater(high, 0), ops.divide(last, high), unlimited)
    from_below = ops.less(below, above)
    step = ops.where(from_below, ops.divide(low, first or 1), ops.divide(high, last))
    if range_given:
        x = clip(x, ops.where(from_below, low, step * first), ops.where(from_below, step * last, high))
    levels = x * ops.minimum(below, above)
    return (tosa.FLOOR(levels + 0.5) if round_mode == "HALF_UP" else ops.round_half_even(levels)) * step


@converts("QuantizeAndDequantizeV3")
def quantize_and_dequantize_v3(
    x: Value,
    low: Value,
    high: Value,
    num_bits: Value,
    *,
    signed_input: bool = True,
    range_given: bool = True,
    narrow_range: bool = False,
    axis: int = -1,
) -> Value:
    return quantize_and_dequantize(
        x, low, high, signed_input=signed_input, num_bits=static_int(num_bits, "num_bits"),
        range_given=range_given, narrow_range=narrow_range, axis=axis,
    )  # fmt: skip


@converts("QuantizeAndDequantize")
def quantize_and_dequantize_v1(
    x: Value,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    input_min: float = 0.0,
    input_max: float = 0.0,
) -> Value:
    low, high = constant(input_min, x.dtype), constant(input_max, x.dtype)
    return quantize_and_dequantize(
        x, low, high, signed_input=signed_input, num_bits=num_bits, range_given=range_given
    )
