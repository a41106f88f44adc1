"""Operators that make a tensor from numbers alone."""

from typing import Any

from tosmith import ops
from tosmith.frontends.pytorch.axes import Ints
from tosmith.frontends.pytorch.calls import by_pytorch
from tosmith.frontends.pytorch.promotion import Operand, as_value
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import DType, Value

# PyTorch's decompositions of these round otherwise than its kernels do.
aten(
    "arange", "arange.start", "arange.start_step", "linspace", "logspace", "eye", "eye.m", "hann_window",
    "hann_window.periodic",
)(by_pytorch)  # fmt: skip


@aten("full")
def full(shape: Ints, fill: Operand, *, dtype: DType) -> Value:
    return ops.broadcast_to(as_value(fill, dtype), shape)


@aten("full_like")
def full_like(x: Value, fill: Operand, *, dtype: DType) -> Value:
    return full(x.shape, fill, dtype=dtype)


@aten("fill.Scalar", "fill.Tensor")
def fill(x: Value, filler: Operand) -> Value:
    return full(x.shape, filler, dtype=x.dtype)


@aten("scalar_tensor")
def scalar(number: Operand, *, dtype: DType) -> Value:
    return as_value(number, dtype)


@aten("empty.memory_format", "empty_strided", "empty_permuted")
def empty(shape: Ints, *_order_in_memory: Any, dtype: DType) -> Value:
    return ops.full(shape, 0, dtype)


@aten("new_empty_strided")
def new_empty(_like: Value, shape: Ints, _strides: Ints, *, dtype: DType) -> Value:
    return ops.full(shape, 0, dtype)
