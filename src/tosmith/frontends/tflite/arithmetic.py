"""Elementwise arithmetic, comparisons, logic and matrix products."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common import arithmetic
from tosmith.frontends.common.operands import floats
from tosmith.frontends.context import Context
from tosmith.frontends.tflite.operands import activated
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import Op, Value, tosa


def _unary(op: str, function: Callable[[Value], Value]) -> None:
    converts(op)(lambda x: function(x))


def _float_unary(op: str, function: Callable[[Value], Value]) -> None:
    converts(op)(lambda x: function(floats(x)))


def _binary(op: str, function: Callable[[Value, Value], Value]) -> None:
    converts(op)(lambda a, b: function(a, b))


def _fused_binary(op: str, function: Callable[[Value, Value], Value]) -> None:
    @converts(op)
    def convert(
        a: Value, b: Value, *, fused_activation_function: str = "NONE", pot_scale_int16: bool = True
    ) -> Value:
        """`pot_scale_int16` concerns only quantized operands."""
        return activated(function(a, b), fused_activation_function)


def _extreme(op: Op, a: Value, b: Value) -> Value:
    """LiteRT's maximum is `a > b ? a : b`, which passes over a NaN in `a` and keeps one in `b`.

    Against one constant number, its default kernel keeps the NaN in `a` too.
    """
    if a.dtype.is_float and a.data is None and not (b.data is not None and b.size == 1):
        a = op(*ops.aligned(a, b), nan_mode="IGNORE")
    return ops.binary(op, a, b)


_unary("ABS", ops.absolute)
_unary("LOGICAL_NOT", tosa.LOGICAL_NOT)
_unary("NEG", ops.negate)
_unary("SIGN", ops.sign)
_unary("SQUARE", lambda x: x * x)

_float_unary("CEIL", tosa.CEIL)
_float_unary("COS", tosa.COS)
_float_unary("EXP", tosa.EXP)
_float_unary("FLOOR", tosa.FLOOR)
_float_unary("LOG", tosa.LOG)
_float_unary("ROUND", ops.round_half_even)
_float_unary("RSQRT", tosa.RSQRT)
_float_unary("SIN", tosa.SIN)
_float_unary("SQRT", ops.sqrt)

_fused_binary("ADD", ops.add)
_fused_binary("DIV", ops.divide)
_fused_binary("MUL", ops.multiply)
_fused_binary("SUB", ops.subtract)

_binary("ATAN2", ops.atan2)
_binary("BITWISE_XOR", partial(ops.binary, tosa.BITWISE_XOR))
_binary("EQUAL", ops.equal)
_binary("FLOOR_DIV", ops.floor_divide)
_binary("FLOOR_MOD", partial(ops.remainder, floored=True))
_binary("GREATER", ops.greater)
_binary("GREATER_EQUAL", ops.greater_equal)
_binary("LESS", ops.less)
_binary("LESS_EQUAL", ops.less_equal)
_binary("LOGICAL_AND", partial(ops.binary, tosa.LOGICAL_AND))
_binary("LOGICAL_OR", partial(ops.binary, tosa.LOGICAL_OR))
_binary("MAXIMUM", partial(_extreme, tosa.MAXIMUM))
_binary("MINIMUM", partial(_extreme, tosa.MINIMUM))
_binary("NOT_EQUAL", ops.not_equal)
_binary("POW", ops.power)


@converts("CAST")
def cast(x: Value, *, in_data_type: str = "", out_data_type: str = "", context: Context) -> Value:
    """LiteRT goes by the types of the tensors, and writers often leave the options empty."""
    return ops.cast(x, context.output_tensor().dtype or x.dtype)


@converts("RIGHT_SHIFT")
def right_shift(x: Value, count: Value) -> Value:
    require(x.dtype.is_integer, f"the input must be integers, and is {x.type}")
    op = tosa.LOGICAL_RIGHT_SHIFT if x.dtype.is_unsigned else tosa.ARITHMETIC_RIGHT_SHIFT
    return ops.binary(op, x, ops.clamp(count, 0, x.dtype.bits - 1))


@converts("BITCAST")
def bit_cast(x: Value, *, context: Context) -> Value:
    return arithmetic.bit_cast(x, context.output_tensor().dtype or x.dtype)


@converts("FAKE_QUANT")
def fake_quant(x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Value:
    """Rounds to the nearest of 2^bits levels, which are moved so that one is 0. Ties go up."""
    require(not narrow_range, "it has a narrow range, which LiteRT does not run either")
    require(min < max and 1 <= num_bits <= 16, f"it has {num_bits} bits for the range from {min} to {max}")
    steps = np.float32(2**num_bits - 1)
    scale = (np.float32(max) - np.float32(min)) / steps
    zero = np.float32(np.floor(np.clip(float(-np.float32(min) / scale), 0, steps) + 0.5))
    low, high = float(-zero * scale), float((steps - zero) * scale)
    clamped = ops.where(ops.greater(floats(x), low), ops.minimum(x, high), low)  # NaN becomes `low`
    position = (clamped - low) * (1 / scale)
    whole = tosa.FLOOR(position)
    return ops.where(ops.less(position - whole, 0.5), whole, whole + 1) * scale + low


@converts("FULLY_CONNECTED")
def fully_connected(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    fused_activation_function: str = "NONE",
    weights_format: str = "DEFAULT",
    keep_num_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,
    quantized_bias_type: str = "",
) -> Value:
    """The last two options concern only quantized operands."""
    require(weights_format == "DEFAULT", f"float weights cannot have the format {weights_format}")
    units, depth = floats(weight, "the weight", rank=2).shape
    if not keep_num_dims:
        require(depth and x.size % depth == 0, f"{x.type} does not divide into rows of {depth}")
        x = ops.reshape(x, (x.size // depth, depth))
    if bias is not None:
        require(bias.size == units, f"the bias must have {units} elements, and is {bias.type}")
        bias = ops.cast(ops.reshape(floats(bias, "the bias"), [units]), x.dtype)
    return activated(ops.dense(floats(x), ops.cast(weight, x.dtype), bias), fused_activation_function)


@converts("BATCH_MATMUL")
def batch_matmul(
    a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False, asymmetric_quantize_inputs: bool = False
) -> Value:
    require(min(a.rank, b.rank) >= 2, f"the operands must be matrices, and are {a.type} and {b.type}")
    a, b = (
        ops.move_axis(floats(x), -1, -2) if adjoint else floats(x) for x, adjoint in ((a, adj_x), (b, adj_y))
    )
    return ops.matmul(a, b)


converts("ADD_N")(arithmetic.add_n)
converts("SQUARED_DIFFERENCE")(arithmetic.squared_difference)
converts("SELECT")(arithmetic.select)
converts("SELECT_V2")(arithmetic.select_v2)
