"""Convolutions and the matrix product."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tosmith.errors import require
from tosmith.ir.graph import Node
from tosmith.ir.operator import Kind, Op, Param, Signature
from tosmith.ir.operators.conversion import RESULT_DTYPE
from tosmith.ir.operators.layout import pairs
from tosmith.ir.operators.rules import (
    BF16,
    F16,
    F32,
    FP8,
    I4,
    I8,
    I16,
    I32,
    I48,
    check_counts,
    check_ranks,
    check_zero_point,
    fitting,
    same_dtype,
    widen,
)  # fmt: skip
from tosmith.ir.operators.window import check_window_limits, taps, window_counts, window_effort
from tosmith.ir.types import Array, DType, Shape, TensorType

_STEPS_AT_ONCE = 16  # in NumPy's product of floats, which also serves for narrow integers

# input, weight, bias, result, accumulator
_CONVOLUTION_TYPES: dict[Signature, str] = {
    (I8, I8, I32, I32, I32): "int",
    (I8, I4, I32, I32, I32): "int4",
    (I16, I8, I48, I48, I48): "int16",
    **{(dtype, dtype, F16, F16, F16): need for dtype, need in FP8.items()},
    (F16, F16, F16, F16, F16): "fp",
    (F16, F16, F16, F16, F32): "fp",
    (BF16, BF16, BF16, BF16, F32): "bf16",
    (F32, F32, F32, F32, F32): "fp",
}


def _second_dtype(node: Node) -> DType:
    return node.inputs[1].dtype


def _centered(x: Array, zero_point: int) -> Array:
    """float64 holds every sum of TOSA's integer products exactly, and has a fast matrix product."""
    return x.astype(np.float64) - zero_point


def _declare(
    name: str,
    code: int,
    rank: int,
    geometry: tuple[str, ...],
    kernel_axes: slice,
    shape_rule: Callable[..., Shape],
    products: Callable[..., Array],
) -> Op:
    def infer(x: TensorType, weight: TensorType, bias: TensorType, **attrs: Any) -> TensorType:
        check_ranks([x, weight, bias], [rank, rank, 1])
        check_zero_point(x.dtype, "input_zp", attrs["input_zp"])
        check_zero_point(weight.dtype, "weight_zp", attrs["weight_zp"])
        shape = shape_rule(x.shape, weight.shape, *(attrs[key] for key in geometry))
        require(bias.size in (1, shape[-1]), f"the bias must have 1 or {shape[-1]} elements")
        return TensorType(bias.dtype, shape)

    def evaluate(x: Array, weight: Array, bias: Array, **attrs: Any) -> Array:
        centered = _centered(x, attrs["input_zp"]), _centered(weight, attrs["weight_zp"])
        sums = fitting(products(*centered, *(attrs[key] for key in geometry)), attrs["acc_type"])
        return fitting(sums + bias.astype(np.float64), attrs["acc_type"])

    def limits(node: Node) -> None:
        reach = np.multiply(node.inputs[1].shape[kernel_axes], node.attrs.get("dilation", 1))
        check_window_limits(reach.tolist(), node.attrs[geometry[0]], node.attrs["stride"])

    def effort(node: Node) -> int:
        x, weight, _ = node.inputs
        kernel, sides = weight.shape[kernel_axes], (x.shape, node.output.shape)
        places, channels = max(math.prod(side[:-1]) for side in sides), max(side[-1] for side in sides)
        steps = places * max(weight.size // _STEPS_AT_ONCE, math.prod(kernel) * channels)
        return window_effort(x.shape, kernel, node.attrs[geometry[0]], steps)

    params = (
        Param("input_zp", Kind.SCALAR, 0),
        Param("weight_zp", Kind.SCALAR, 0, dtype=_second_dtype),
        *(Param(key, Kind.INTS) for key in geometry),
        Param("acc_type", Kind.DTYPE),
        Param("local_bound", Kind.BOOL, False),
    )
    return Op(
        name, code, ("input", "weight", "bias"), params, infer, evaluate, _CONVOLUTION_TYPES, limits, effort
    )


def _check_channels(has: int, wanted: int) -> None:
    require(has == wanted, f"the weights are for {wanted} input channels, and the input has {has}")


def _dense_shape(x: Shape, weight: Shape, *geometry: Shape) -> Shape:
    _check_channels(x[-1], weight[-1])
    return (x[0], *window_counts(x[1:-1], weight[1:-1], *geometry), weight[0])


def _dense(x: Array, weight: Array, pad: Shape, stride: Shape, dilation: Shape) -> Array:
    windows = taps(x, weight.shape[1:-1], pad, stride, dilation)
    by_tap = np.moveaxis(weight, 0, -1)
    return np.asarray(sum(under @ by_tap[tap] for tap, under in windows))


def _depthwise_shape(x: Shape, weight: Shape, *geometry: Shape) -> Shape:
    _check_channels(x[-1], weight[2])
    return (x[0], *window_counts(x[1:-1], weight[:2], *geometry), weight[2] * weight[3])


def _depthwise(x: Array, weight: Array, pad: Shape, stride: Shape, dilation: Shape) -> Array:
    windows = taps(x, weight.shape[:2], pad, stride, dilation)
    sums = np.asarray(sum(under[..., None] * weight[tap] for tap, under in windows))
    return sums.reshape(*sums.shape[:3], -1)


def _transposed_shape(x: Shape, weight: Shape, out_pad: Shape, stride: Shape) -> Shape:
    _check_channels(x[-1], weight[-1])
    check_counts(1, 2, stride=stride)
    require(len(out_pad) == 4, "out_pad must be 4 numbers")
    sizes = []
    for size, kernel, edges, step in zip(x[1:3], weight[1:3], pairs(out_pad), stride, strict=True):
        require(min(edges) > -kernel, f"out_pad must be above {-kernel}, and is {list(edges)}")
        sizes.append((size - 1) * step + kernel + sum(edges))
    require(min(sizes) > 0, f"out_pad {list(out_pad)} leaves no output")
    return (x[0], *sizes, weight[0])


def _transposed(x: Array, weight: Array, out_pad: Shape, stride: Shape) -> Array:
    full = np.zeros(_transposed_shape(x.shape, weight.shape, (0, 0, 0, 0), stride))
    for row, column in np.ndindex(weight.shape[1:3]):
        reached = full[:, row :: stride[0], column :: stride[1]][:, : x.shape[1], : x.shape[2]]
        reached += np.tensordot(x, weight[:, row, column], (-1, -1))
    full = np.pad(full, [(0, 0), *np.maximum(pairs(out_pad), 0), (0, 0)])
    top, bottom, left, right = (max(-edge, 0) for edge in out_pad)
    return full[:, top : full.shape[1] - bottom, left : full.shape[2] - right]


_WINDOW = ("pad", "stride", "dilation")
CONV2D = _declare("CONV2D", 3, 4, _WINDOW, slice(1, 3), _dense_shape, _dense)
CONV3D = _declare("CONV3D", 4, 5, _WINDOW, slice(1, 4), _dense_shape, _dense)
DEPTHWISE_CONV2D = _declare("DEPTHWISE_CONV2D", 5, 4, _WINDOW, slice(0, 2), _depthwise_shape, _depthwise)
TRANSPOSE_CONV2D = _declare(
    "TRANSPOSE_CONV2D", 10, 4, ("out_pad", "stride"), slice(1, 3), _transposed_shape, _transposed
)


def _matmul_type(a: TensorType, b: TensorType, *, a_zp: int, b_zp: int, dtype: DType) -> TensorType:
    check_ranks([a, b], [3, 3])
    check_zero_point(same_dtype(a, b), "a_zp", a_zp)
    check_zero_point(b.dtype, "b_zp", b_zp)
    require(a.shape[0] == b.shape[0], "the batch sizes must be the same")
    require(a.shape[2] == b.shape[1], f"rows of {a.shape[2]} do not fit columns of {b.shape[1]}")
    return TensorType(dtype, (*a.shape[:2], b.shape[2]))


def _matmul(a: Array, b: Array, *, a_zp: int, b_zp: int, dtype: DType) -> Array:
    if dtype.is_integer and a.itemsize > 2:
        return fitting(widen(a) @ widen(b), dtype)
    return fitting(_centered(a, a_zp) @ _centered(b, b_zp), dtype)


def _matmul_effort(node: Node) -> int:
    steps, dtype = node.output.size * node.input.shape[2], node.input.dtype
    return steps if dtype.is_integer and dtype.bits > 16 else steps // _STEPS_AT_ONCE


MATMUL = Op(
    "MATMUL", 7, ("a", "b"),
    (Param("a_zp", Kind.SCALAR, 0), Param("b_zp", Kind.SCALAR, 0, dtype=_second_dtype), RESULT_DTYPE),
    _matmul_type, _matmul,
    {
        (I8, I8, I32): "int",
        (I16, I16, I48): "int16",
        **{(dtype, dtype, F16): need for dtype, need in FP8.items()},
        (F16, F16, F16): "fp",
        (F16, F16, F32): "fp",
        (BF16, BF16, F32): "bf16",
        (F32, F32, F32): "fp",
    },
    effort=_matmul_effort,
)  # fmt: skip
