"""Elementwise arithmetic, comparisons, logic and matrix products."""

from collections.abc import Callable
from functools import partial, reduce

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context
from tosmith.frontends.tflite.operands import activated, floats
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import DType, Value, tosa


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

_binary("EQUAL", ops.equal)
_binary("GREATER", ops.greater)
_binary("GREATER_EQUAL", ops.greater_equal)
_binary("LESS", ops.less)
_binary("LESS_EQUAL", ops.less_equal)
_binary("LOGICAL_AND", partial(ops.binary, tosa.LOGICAL_AND))
_binary("LOGICAL_OR", partial(ops.binary, tosa.LOGICAL_OR))
_binary("MAXIMUM", ops.maximum)
_binary("MINIMUM", ops.minimum)
_binary("NOT_EQUAL", ops.not_equal)
_binary("POW", ops.power)


@converts("ADD_N")
def add_n(first: Value, *others: Value) -> Value:
    return reduce(ops.add, others, first)


@converts("SQUARED_DIFFERENCE")
def squared_difference(a: Value, b: Value) -> Value:
    difference = a - b
    return difference * difference


@converts("CAST")
def cast(x: Value, *, in_data_type: str = "", out_data_type: str = "", context: Context) -> Value:
    """LiteRT goes by the types of the tensors, and writers often leave the options empty."""
    return ops.cast(x, context.output_tensor().dtype or x.dtype)


@converts("SELECT")
def select(condition: Value, a: Value, b: Value) -> Value:
    """A vector of conditions picks along the first axis, where broadcasting would take the last."""
    if condition.rank == 1 and a.rank > 1:
        condition = ops.unsqueeze(condition, range(1, a.rank))
    return select_v2(condition, a, b)


@converts("SELECT_V2")
def select_v2(condition: Value, a: Value, b: Value) -> Value:
    require(condition.dtype is DType.BOOL, f"the condition must be bool, and is {condition.type}")
    return ops.where(condition, a, b)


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
