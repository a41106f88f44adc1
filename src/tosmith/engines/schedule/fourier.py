"""Fourier transforms as matrix products, which have fast kernels already."""

import numpy as np

from tosmith import ops
from tosmith.ir import Array, DType, Node, Value, constant, tosa
from tosmith.passes.engine import rewrite

Complex = tuple[Value, Value]
_LONGEST_DIRECT = 64


def _roots(rows: int, columns: int, length: int, sign: int, dtype: DType) -> list[Value]:
    angles: Array = 2 * np.pi * sign * (np.outer(np.arange(rows), np.arange(columns)) % length) / length
    return [constant(np.round(part(angles), 15), dtype) for part in (np.cos, np.sin)]


def _swapped(z: Complex) -> Complex:
    return ops.move_axis(z[0], -1, -2), ops.move_axis(z[1], -1, -2)


def _reshaped(z: Complex, shape: tuple[int, ...]) -> Complex:
    return ops.reshape(z[0], shape), ops.reshape(z[1], shape)


def _transform(z: Complex, sign: int) -> Complex:
    """Along the last axis. A long one is split in two factors (Cooley and Tukey)."""
    real, imaginary = z
    length = real.shape[-1]
    if length == 1:
        return z
    if length <= _LONGEST_DIRECT:
        cos, sin = _roots(length, length, length, sign, real.dtype)
        product = ops.matmul
        return product(real, cos) - product(imaginary, sin), product(real, sin) + product(imaginary, cos)
    inner = 1 << length.bit_length() // 2
    outer = length // inner
    a, b = _transform(_swapped(_reshaped(z, (-1, outer, inner))), sign)
    cos, sin = _roots(inner, outer, length, sign, real.dtype)
    twiddled = a * cos - b * sin, a * sin + b * cos
    return _reshaped(_swapped(_transform(_swapped(twiddled), sign)), real.shape)


@rewrite(tosa.FFT2D, tosa.RFFT2D)
def fourier_as_products(node: Node) -> Complex:
    """fft2d(z) → the transform of the rows, then of the columns"""
    real = node.input
    imaginary = node.inputs[1] if node.op is tosa.FFT2D else ops.full(real.shape, 0, real.dtype)
    sign = 1 if node.attrs.get("inverse") else -1
    a, b = (ops.narrow(part, 2, 0, node.output.shape[2]) for part in _transform((real, imaginary), sign))
    return _swapped(_transform(_swapped((a, b)), sign))
