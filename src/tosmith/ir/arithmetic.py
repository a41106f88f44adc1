"""NumPy's broadcasting, and the arithmetic behind `Value`'s own operators."""

from typing import TypeAlias

from numpy.typing import ArrayLike

from tosmith.ir import operators as tosa
from tosmith.ir.graph import Value, constant

Operand: TypeAlias = Value | ArrayLike


def with_rank(x: Value, rank: int) -> Value:
    """Leading axes of size 1 up to `rank`."""
    return x if x.rank >= rank else tosa.RESHAPE(x, shape=(1,) * (rank - x.rank) + x.shape)


def aligned(*operands: Operand) -> list[Value]:
    """Operands of one rank. Numbers and arrays take the element type of the first `Value`."""
    dtype = next((x.dtype for x in operands if isinstance(x, Value)), None)
    values = [x if isinstance(x, Value) else constant(x, dtype) for x in operands]
    rank = max(x.rank for x in values)
    return [with_rank(x, rank) for x in values]


def add(a: Operand, b: Operand) -> Value:
    return tosa.ADD(*aligned(a, b))


def subtract(a: Operand, b: Operand) -> Value:
    return tosa.SUB(*aligned(a, b))


def multiply(a: Operand, b: Operand) -> Value:
    """The result has the operands' type, where TOSA's own MUL would widen a narrow integer."""
    a, b = aligned(a, b)
    product = tosa.MUL(a, b)
    return product if product.dtype is a.dtype else tosa.CAST(product, dtype=a.dtype)


def negate(x: Value) -> Value:
    """Narrow integers wrap, where TOSA's own NEGATE would saturate."""
    return tosa.NEGATE(x) if x.dtype.is_float else subtract(0, x)
