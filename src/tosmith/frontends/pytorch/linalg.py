"""Matrix products, determinants and linear systems."""

import numpy as np

from tosmith import ops
from tosmith.frontends.pytorch.promotion import as_value, converted
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import DType, Value, constant, tosa


@aten("matmul", "mm", "bmm", "mv", "dot", "_int_mm")
def matmul(a: Value, b: Value, *, dtype: DType) -> Value:
    return ops.matmul(converted(a, dtype), converted(b, dtype))


@aten("linear")
def linear(x: Value, weight: Value, bias: Value | None, *, dtype: DType) -> Value:
    product = matmul(x, ops.transpose(weight, range(weight.rank)[::-1]), dtype=dtype)
    return product if bias is None else product + converted(bias, dtype)


def _added(x: Value, product: Value, beta: float, alpha: float) -> Value:
    """A beta of 0 hides even NaN."""
    product = product if alpha == 1 else product * as_value(alpha, product.dtype)
    return product + converted(x, product.dtype) * as_value(beta, product.dtype) if beta else product


@aten("addmm", "addmv", "baddbmm")
def add_product(x: Value, a: Value, b: Value, *, beta: float, alpha: float, dtype: DType) -> Value:
    return _added(x, matmul(a, b, dtype=dtype), beta, alpha)


@aten("addbmm")
def add_products(x: Value, a: Value, b: Value, *, beta: float, alpha: float, dtype: DType) -> Value:
    return _added(x, ops.reduce_sum(matmul(a, b, dtype=dtype), [0]), beta, alpha)


@aten("bilinear")
def bilinear(a: Value, b: Value, weight: Value, bias: Value | None) -> Value:
    product = ops.einsum("...i,oij,...j->...o", a, weight, b)
    return product if bias is None else product + bias


@aten("_linalg_det")
def determinant(x: Value) -> list[Value]:
    """Here and below, the other results are for gradients."""
    return [ops.determinant(x)]


@aten("_linalg_slogdet")
def log_determinant(x: Value) -> list[Value]:
    x = ops.wide_float(x)
    _, pivots = ops.solve(x, ops.narrow(x, -1, 0, 1))
    is_singular = ops.reduce(tosa.REDUCE_ANY, ops.equal(pivots, 0), [-1])
    sign = ops.where(is_singular, 0, ops.reduce(tosa.REDUCE_PRODUCT, ops.sign(pivots), [-1]))
    return [sign, ops.reduce_sum(tosa.LOG(ops.absolute(pivots)), [-1])]


def _solved(a: Value, b: Value, left: bool = True) -> tuple[Value, Value]:
    """The solution, and LAPACK's code for it: the number of the first pivot that is 0, or else 0."""
    a, b = (ops.wide_float(x if left else ops.move_axis(x, -1, -2)) for x in (a, b))
    batch = ops.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    solution, pivots = ops.solve(*(ops.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b)))
    is_zero = ops.cast(ops.equal(pivots, 0), DType.INT8)
    code = ops.where(ops.equal(ops.reduce_max(is_zero, [-1]), 0), 0, ops.arg_max(is_zero, -1) + 1)
    own = [slice(size) for size in ops.with_rank(a, len(batch) + 2).shape[:-2]]
    code = ops.reshape(ops.strided_slice(code, own), a.shape[:-2])
    return solution if left else ops.move_axis(solution, -1, -2), code


@aten("linalg_inv_ex")
def inverse(x: Value, *, check_errors: bool) -> list[Value]:
    return list(_solved(x, constant(np.eye(x.shape[-1]), x.dtype)))


@aten("_linalg_solve_ex")
def solve(a: Value, b: Value, *, left: bool, check_errors: bool) -> list[Value | None]:
    is_vector = b.rank == 1 or b.shape == a.shape[:-1]
    solution, code = _solved(a, ops.unsqueeze(b, [-1]) if is_vector else b, left)
    return [ops.squeeze(solution, [-1]) if is_vector else solution, None, None, code]


@aten("linalg_solve_triangular")
def solve_triangular(a: Value, b: Value, *, upper: bool, left: bool, unitriangular: bool) -> Value:
    a = ops.triangle(a, constant(0), upper)
    return _solved(
        ops.where(constant(np.eye(a.shape[-1], dtype=bool)), 1, a) if unitriangular else a, b, left
    )[0]
