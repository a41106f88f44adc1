"""Reductions. TOSA takes one axis at a time, and ONNX all at once."""

import math

import numpy as np

from tosmith.formats.onnx.activations import with_constant
from tosmith.formats.onnx.builder import Builder, fuses, working, writes
from tosmith.formats.onnx.draft import Tensor
from tosmith.formats.onnx.elementwise import ignores_nan, replacing_nan
from tosmith.formats.onnx.layouts import permuted
from tosmith.ir import DType, Node, Shape, Value, tosa

_REDUCTIONS = {
    tosa.REDUCE_ALL: "ReduceMin", tosa.REDUCE_ANY: "ReduceMax", tosa.REDUCE_MAX: "ReduceMax",
    tosa.REDUCE_MIN: "ReduceMin", tosa.REDUCE_PRODUCT: "ReduceProd", tosa.REDUCE_SUM: "ReduceSum",
}  # fmt: skip


def _chain(node: Node) -> tuple[Value, set[int]]:
    """The input and the axes of a run of equal reductions."""
    x, axes = node.output, set()
    while (link := x.made_by(node.op)) and link.attrs.get("nan_mode") == node.attrs.get("nan_mode"):
        axes.add(link.attrs["axis"])
        x = link.input
    return x, axes


def _is_global_pool(x: Value, order: Shape, axes: set[int]) -> bool:
    spatial = {axis for axis in order[2:] if x.shape[axis] > 1}
    return x.rank == 4 and x.dtype is DType.FP32 and spatial == axes


def _mean(b: Builder, x: Value, order: Shape, axes: set[int]) -> Tensor:
    if _is_global_pool(x, order, axes):
        return b.add("GlobalAveragePool", b.read(x, order))
    return b.reduce("ReduceMean", b.read(x, order), map(order.index, axes))


@writes(*_REDUCTIONS)
def _reduce(b: Builder, node: Node) -> None:
    x, axes = _chain(node)
    order = b.order(x)
    dtype = DType.INT32 if x.dtype is DType.BOOL else working(x.dtype)
    data = b.read(x, order, dtype)
    if ignores_nan(node):  # NaN counts only where there is nothing else
        neutral = b.number(-math.inf if node.op is tosa.REDUCE_MAX else math.inf, x)
        places = [order.index(axis) for axis in axes]
        numbers = b.reduce("ReduceMax", b.cast(b.add("Equal", data, data), DType.BOOL, DType.INT32), places)
        extreme = b.reduce(_REDUCTIONS[node.op], replacing_nan(b, data, neutral), places)
        result = b.add("Where", b.cast(numbers, DType.INT32, DType.BOOL), extreme, b.number(math.nan, x))
    else:
        result = b.reduce(_REDUCTIONS[node.op], data, map(order.index, axes))
    b.give(node.output, result, order, dtype)


@fuses(tosa.MUL)
def _scaled_sum(b: Builder, node: Node) -> bool:
    """sum(x) × (1 / n) → ReduceMean or GlobalAveragePool"""
    found = with_constant(node)
    if not found or not (total := found[0].made_by(tosa.REDUCE_SUM)) or not node.output.dtype.is_float:
        return False
    x, axes = _chain(total)
    if np.any(found[1] != x.dtype.numpy.type(node.output.size / x.size)):
        return False
    order = b.order(x)
    b.give(node.output, _mean(b, x, order, axes), order)
    return True


@writes(tosa.ARGMAX)
def _argmax(b: Builder, node: Node) -> None:
    x, axis = node.input, node.attrs["axis"]
    order = b.order(x)
    data = b.read(x, order)
    if ignores_nan(node):
        data = replacing_nan(b, data, b.number(-math.inf, x))
    index = b.add("ArgMax", data, axis=order.index(axis), keepdims=1)
    kept = permuted([1 if k == axis else dim for k, dim in enumerate(x.shape)], order)
    b.give(node.output, index, tuple(k - (k > axis) for k in order if k != axis), DType.INT64, kept)
