"""Matrix products."""

import math

from tosmith.errors import require
from tosmith.ir import DType, Value, tosa
from tosmith.ops.elementwise import cast
from tosmith.ops.shaping import broadcast_shapes, broadcast_to, full, reshape, transpose

__all__ = ["dense", "integer_matmul", "matmul"]


def matmul(a: Value, b: Value) -> Value:
    """NumPy's `a @ b`, in the operands' own type."""
    # Narrow floats add up in float32, as in the frameworks.
    wide = (DType.FP32 if a.dtype.is_float else DType.INT32) if a.dtype.bits < 32 else a.dtype
    return _product(a, b, wide, a.dtype)


def integer_matmul(a: Value, b: Value, a_zp: int = 0, b_zp: int = 0) -> Value:
    """The int32 `(a − a_zp) @ (b − b_zp)` of two int8, or the int48 product of two int16."""
    wide = DType.INT48 if a.dtype is DType.INT16 else DType.INT32
    return _product(a, b, wide, wide, a_zp=a_zp, b_zp=b_zp)


def _product(a: Value, b: Value, wide: DType, result: DType, **zero_points: int) -> Value:
    require(a.rank and b.rank, f"a matrix product takes no scalars, and has {a.type} and {b.type}")
    require(a.dtype is b.dtype, f"the element types of {a.type} and {b.type} differ")
    inner = a.shape[-1]
    require(inner == b.shape[max(b.rank - 2, 0)], f"the rows of {a.type} do not fit the columns of {b.type}")
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.rank > 1 else ()
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, *rows, *columns)
    if not (a.size and b.size):
        return full(shape, 0, result)
    width = math.prod(columns)
    if math.prod(b.shape[:-2]) == 1:  # one matrix serves the whole batch, so it is not repeated
        a, b = reshape(a, (1, -1, inner)), reshape(b, (1, inner, width))
    else:
        a = reshape(broadcast_to(a, (*batch, math.prod(rows), inner)), (-1, math.prod(rows), inner))
        b = reshape(broadcast_to(b, (*batch, inner, width)), (-1, inner, width))
    return reshape(cast(tosa.MATMUL(a, b, dtype=wide, **zero_points), result), shape)


def dense(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """x @ weightᵀ + bias, for a weight of [outputs, inputs]."""
    require(weight.rank == 2, f"the weight must be a matrix, and is {weight.type}")
    product = matmul(x, transpose(weight, (1, 0)))
    return product if bias is None else product + bias
