"""NumPy's arithmetic, comparisons and logic, from ONNX's operators."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tosmith.author.graph import Var
from tosmith.author.mistakes import InferenceError
from tosmith.author.python_operands import Emitter, is_float

Binary = Callable[[Emitter, Var, Var], Var]


def binary(symbol: str, a: object, b: object) -> Var:
    types = [x.unwrap_tensor() for x in (a, b) if isinstance(x, Var)]
    dtype = types[0].dtype
    if dtype != types[-1].dtype:
        raise InferenceError(
            f"{symbol} needs operands of one element type, but got {types[0]} and {types[1]}; "
            "convert one with op.cast"
        )
    if symbol == "/" and dtype.kind in "biu":
        dtype = np.dtype(np.float64)
    emit = Emitter(a, b)
    return _BINARY[symbol](emit, emit.operand(a, dtype), emit.operand(b, dtype))


def negative(x: Var) -> Var:
    emit = Emitter(x)
    return emit("Sub", emit.const(0, x.dtype), x) if x.dtype.kind == "u" else emit("Neg", x)


def absolute(x: Var) -> Var:
    return x if x.dtype.kind in "bu" else Emitter(x)("Abs", x)


def invert(x: Var) -> Var:
    emit = Emitter(x)
    if x.dtype.kind in "iu" and emit.opset < 18:
        return emit("Sub", emit.const(~np.zeros((), x.dtype), x.dtype), x)
    return emit("Not" if x.dtype.kind == "b" else "BitwiseNot", x)


def _plain(op_type: str, on_booleans: str = "") -> Binary:
    return lambda emit, a, b: emit(on_booleans if on_booleans and a.dtype.kind == "b" else op_type, a, b)


def _not_equal(emit: Emitter, a: Var, b: Var) -> Var:
    return emit("Not", emit("Equal", a, b))


def _or_equal(strict: str, emit: Emitter, a: Var, b: Var) -> Var:
    if emit.opset >= 12:
        return emit(f"{strict}OrEqual", a, b)
    return emit("Or", emit(strict, a, b), emit("Equal", a, b))


def _power(emit: Emitter, a: Var, b: Var) -> Var:
    if b.dtype.kind == "i" and b.value is not None and (b.value < 0).any():
        raise InferenceError(f"** cannot raise {a.type} to a negative power; cast it to a float type")
    return emit("Pow", a, b)


def _truncated_remainder(emit: Emitter, a: Var, b: Var) -> tuple[Var, Var]:
    """C's fmod, and where its sign is not the divisor's, which is where flooring differs."""
    remainder, zero = emit("Mod", a, b, fmod=1), emit.const(0, a.dtype)
    signs_differ = emit("Xor", emit("Less", remainder, zero), emit("Less", b, zero))
    return remainder, emit("And", _not_equal(emit, remainder, zero), signs_differ)


def _modulo(emit: Emitter, a: Var, b: Var) -> Var:
    if not is_float(a.dtype):
        return emit("Mod", a, b)
    remainder, is_off = _truncated_remainder(emit, a, b)
    return emit("Where", is_off, emit("Add", remainder, b), remainder)


def _floor_divide(emit: Emitter, a: Var, b: Var) -> Var:
    if is_float(a.dtype):
        return _floor_divide_floats(emit, a, b)
    truncated = emit("Div", a, b)
    if a.dtype.kind == "u":
        return truncated
    # Not (a - a % b) / b, which overflows near the lowest integer.
    is_off = _not_equal(emit, emit("Sub", a, emit("Mul", truncated, b)), emit("Mod", a, b))
    return emit("Sub", truncated, emit.cast(is_off, a.dtype))


def _floor_divide_floats(emit: Emitter, a: Var, b: Var) -> Var:
    """Not floor(a / b): 1 // 0.1 is 9, although 1 / 0.1 rounds to 10."""
    remainder, is_off = _truncated_remainder(emit, a, b)
    nearly_whole = emit("Sub", emit("Div", emit("Sub", a, remainder), b), emit.cast(is_off, a.dtype))
    below = emit("Floor", nearly_whole)
    is_nearer_above = emit("Greater", emit("Sub", nearly_whole, below), emit.const(0.5, a.dtype))
    quotient = emit("Add", below, emit.cast(is_nearer_above, a.dtype))
    if b.value is not None and b.value.all():
        return quotient
    return emit("Where", emit("Equal", b, emit.const(0, a.dtype)), emit("Div", a, b), quotient)


_BINARY: dict[str, Binary] = {
    "+": _plain("Add", on_booleans="Or"),
    "-": _plain("Sub"),
    "*": _plain("Mul", on_booleans="And"),
    "/": _plain("Div"),
    "//": _floor_divide,
    "%": _modulo,
    "**": _power,
    "@": _plain("MatMul"),
    "&": _plain("BitwiseAnd", on_booleans="And"),
    "|": _plain("BitwiseOr", on_booleans="Or"),
    "^": _plain("BitwiseXor", on_booleans="Xor"),
    "<": _plain("Less"),
    ">": _plain("Greater"),
    "<=": partial(_or_equal, "Less"),
    ">=": partial(_or_equal, "Greater"),
    "==": _plain("Equal"),
    "!=": _not_equal,
}
