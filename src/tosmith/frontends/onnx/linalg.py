"""Products, triangles and determinants of matrices."""

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.onnx.registry import converts
from tosmith.ir import DType, Value, constant


@converts("MatMul")
def matmul(a: Value, b: Value) -> Value:
    return ops.matmul(a, b)


@converts("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    require(b.rank == 2, f"B must be a matrix, and is {b.type}")
    a = ops.move_axis(a, -1, -2) if transA and a.rank > 1 else a
    product = ops.matmul(a, ops.transpose(b, (1, 0)) if transB else b)
    product = product if alpha == 1 else product * alpha
    if c is None or beta == 0:  # even a NaN in C does not count then
        return product
    fits = ops.broadcast_shapes(c.shape, product.shape) == product.shape
    require(fits, f"C is {c.type}, and does not broadcast to the product {product.type}")
    return product + (c if beta == 1 else c * beta)


@converts("Einsum")
def einsum(*operands: Value, equation: str) -> Value:
    return ops.einsum(equation, *operands)


@converts("Det")
def determinant(x: Value) -> Value:
    return ops.determinant(x)


@converts("Trilu")
def triangle(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    return ops.triangle(x, k or constant(0, DType.INT64), bool(upper))
