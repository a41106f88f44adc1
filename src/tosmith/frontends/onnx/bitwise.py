"""Operators on the bits of numbers."""

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.tensors import element_type
from tosmith.ir import Op, Value, tosa


def _bitwise(name: str, op: Op) -> None:
    @converts(name)
    def convert(a: Value, b: Value) -> Value:
        return ops.binary(op, _integers(a), b)


def _integers(x: Value) -> Value:
    require(x.dtype.is_integer, f"the input must be integers, and is {x.type}")
    return x


_bitwise("BitwiseAnd", tosa.BITWISE_AND)
_bitwise("BitwiseOr", tosa.BITWISE_OR)
_bitwise("BitwiseXor", tosa.BITWISE_XOR)


@converts("BitwiseNot")
def invert(x: Value) -> Value:
    return tosa.BITWISE_NOT(_integers(x))


@converts("BitShift")
def shift(x: Value, count: Value, *, direction: str) -> Value:
    require(direction in ("LEFT", "RIGHT"), f"the direction must be LEFT or RIGHT, and is {direction!r}")
    return ops.shift_left(x, count) if direction == "LEFT" else ops.shift_right(x, count)


@converts("BitCast")
def bit_cast(x: Value, *, to: int, context: Context) -> Value:
    result = ops.bit_cast(x, element_type(to))
    if result is not x and result.data is None and (x.dtype.is_float or result.dtype.is_float):
        where = " in a written file" if x.dtype.bits >= 32 else ""
        context.note(f"TOSA cannot read or write the bits of a NaN, so its sign and payload are lost{where}")
    return result
