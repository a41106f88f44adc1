"""Convolutions and pools, which are what puts values channels first."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tosmith.formats.onnx.builder import Builder, fuses, working, writes
from tosmith.formats.onnx.draft import Tensor
from tosmith.formats.onnx.elementwise import ignores_nan, replacing_nan
from tosmith.formats.onnx.layouts import channels_first, permuted
from tosmith.ir import DType, Node, Shape, Value, coming_from, constant, tosa
from tosmith.ir.operators.layout import pairs

_NCHW = channels_first(4)
_MOST_REPEATED_BIASES = 1 << 16


def _cuts(x: Tensor) -> Iterator[tuple[Tensor, Shape]]:
    """Each tensor that `x` is a plain slice of, nearest first, and where in it `x` starts."""
    start = np.zeros(len(x.shape), int)
    while x.step and x.step.op == "Slice" and len(x.step.inputs) == 4:
        whole, starts, *_ = x.step.inputs
        assert whole and starts and starts.data is not None
        x, start = whole, start + starts.data
        yield x, tuple(start.tolist())


def _reads_alike(node: Node, whole: Tensor) -> bool:
    """Whether `whole` only adds ends that no window reaches. ONNX skips them, and TOSA needs them cut off."""
    spare = np.subtract(whole.shape[2:], node.input.shape[1:-1])
    axes = zip(spare, node.attrs["stride"], node.attrs["pad"][1::2], strict=True)
    unread = all(count == 0 or (count < step and not after) for count, step, after in axes)
    return unread and whole.shape[0] == node.input.shape[0]


def _widest_input(b: Builder, node: Node, dtype: DType) -> Tensor:
    x = b.read(node.input, channels_first(node.input.rank), dtype)
    for whole, start in _cuts(x):
        if not any(start) and whole.shape[1] == x.shape[1] and _reads_alike(node, whole):
            x = whole
    return x


def _geometry(node: Node, x: Tensor, kernel: Shape) -> dict[str, Any]:
    """Pads are made equal where the extra padding is never read."""
    strides, edges = node.attrs["stride"], pairs(node.attrs["pad"])
    axes = zip(edges, strides, x.shape[2:], node.input.shape[1:-1], strict=True)
    afters = [
        before if 0 < before - after < step and size == read else after
        for (before, after), step, size, read in axes
    ]
    return {"kernel_shape": kernel, "strides": strides, "pads": [*node.attrs["pad"][::2], *afters]}


def _bias(b: Builder, bias: Value, count: int) -> Tensor:
    if bias.data is not None and (bias.size == count or count <= _MOST_REPEATED_BIASES):
        return b.constant(np.broadcast_to(bias.data, count), working(bias.dtype))
    tensor = b.read(bias, (0,))
    return tensor if bias.size == count else b.add("Expand", tensor, b.constant([count]))


def _convolve(b: Builder, node: Node, x: Tensor, weight: Value, bias: Value, y: Value, groups: int) -> None:
    order, dtype = channels_first(y.rank), working(y.dtype)
    if node.op is tosa.DEPTHWISE_CONV2D:
        kernel = weight.shape[:2]
        weights = b.reshaped(b.read(weight, (2, 3, 0, 1), dtype), (y.shape[-1], 1, *kernel))
    else:
        kernel, weights = weight.shape[1:-1], b.read(weight, order, dtype)
    attrs = _geometry(node, x, kernel)
    inputs = x, weights, _bias(b, bias, y.shape[-1])
    b.give(y, b.add("Conv", *inputs, dilations=node.attrs["dilation"], group=groups, **attrs), order)


@writes(tosa.CONV2D, tosa.CONV3D, tosa.DEPTHWISE_CONV2D)
def _convolution(b: Builder, node: Node) -> None:
    x, (_, weight, bias) = _widest_input(b, node, working(node.output.dtype)), node.inputs
    _convolve(b, node, x, weight, bias, node.output, x.shape[1] if node.op is tosa.DEPTHWISE_CONV2D else 1)


def _grouped_input(b: Builder, parts: Sequence[Node]) -> Tensor | None:
    """The tensor whose channels the parts share out evenly, if they read nothing else."""
    first = parts[0].input
    if any(part.input.type != first.type for part in parts) or first.dtype is not parts[0].output.dtype:
        return None
    starts = [dict(_cuts(b.read(part.input, channels_first(first.rank)))) for part in parts]
    width = first.shape[-1]
    wanted = [(0, k * width, *[0] * (first.rank - 2)) for k in range(len(parts))]
    for x in reversed(starts[0]):
        is_shared = x.shape[1] == width * len(parts) and [cuts.get(x) for cuts in starts] == wanted
        if is_shared and _reads_alike(parts[0], x):
            return x
    return None


@fuses(tosa.CONCAT)
def _grouped_convolution(b: Builder, node: Node) -> bool:
    """concat(conv(slice(x)), …) → Conv with groups"""
    parts = [part for x in node.inputs if (part := x.made_by(tosa.CONV2D, tosa.CONV3D))]
    if len(parts) < len(node.inputs) or node.attrs["axis"] != node.output.rank - 1:
        return False
    first, weights, biases = parts[0], [], []
    for part in parts:
        _, weight, bias = part.inputs
        if part.attrs != first.attrs or weight.type != first.inputs[1].type:
            return False
        if weight.data is None or bias.data is None:
            return False
        weights.append(weight.data)
        biases.append(np.broadcast_to(bias.data, weight.shape[0]))
    if (x := _grouped_input(b, parts)) is None:
        return False
    weight, bias = constant(np.concatenate(weights)), constant(np.concatenate(biases))
    with coming_from(first.origin):
        _convolve(b, first, x, weight, bias, node.output, len(parts))
    return True


@writes(tosa.TRANSPOSE_CONV2D)
def _transposed_convolution(b: Builder, node: Node) -> None:
    x, weight, bias = node.inputs
    y, strides = node.output, node.attrs["stride"]
    dtype = working(y.dtype)
    top, bottom, left, right = node.attrs["out_pad"]
    attrs = {
        "kernel_shape": weight.shape[1:3],
        "strides": strides,
        "pads": [max(-edge, 0) for edge in (top, left, bottom, right)],
    }
    inputs = b.read(x, _NCHW, dtype), b.read(weight, (3, 0, 1, 2), dtype)
    biases, extra = _bias(b, bias, y.shape[-1]), [max(edge, 0) for edge in (top, left, bottom, right)]
    if not any(extra[:2]) and extra[2] < strides[0] and extra[3] < strides[1]:
        attrs |= {"output_padding": extra[2:]} if any(extra) else {}
        b.give(y, b.add("ConvTranspose", *inputs, biases, **attrs), _NCHW)
        return
    # ONNX cannot extend the result so far, and the extension holds the bias.
    padded = b.add(
        "Pad", b.add("ConvTranspose", *inputs, **attrs), b.constant([0, 0, *extra[:2], 0, 0, *extra[2:]])
    )
    column = permuted((1, 1, 1, y.shape[-1]), _NCHW)
    biases = b.reshaped(biases, column) if biases.type else b.add("Reshape", biases, b.constant(column))
    b.give(y, b.add("Add", padded, biases), _NCHW)


@writes(tosa.AVG_POOL2D, tosa.MAX_POOL2D)
def _pool(b: Builder, node: Node) -> None:
    x = node.input
    # ONNX pools floats, which hold the integers exactly.
    dtype = working(x.dtype) if x.dtype.is_float else DType.FP32 if x.dtype.bits <= 16 else DType.FP64
    data = _widest_input(b, node, dtype)
    attrs = _geometry(node, data, node.attrs["kernel"])
    if node.op is tosa.MAX_POOL2D:
        data = replacing_nan(b, data, b.number(-math.inf, x)) if ignores_nan(node) else data
        result = b.add("MaxPool", data, **attrs)
    elif attrs["kernel_shape"] == data.shape[2:] and not any(attrs["pads"]):
        result = b.add("GlobalAveragePool", data)
    else:
        result = b.add("AveragePool", data, **attrs)
    b.give(node.output, result, _NCHW, dtype)
