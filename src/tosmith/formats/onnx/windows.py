"""Convolutions and pools, which are what puts values channels first."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosmith.formats.onnx.builder import Builder, fuses, working, writes
from tosmith.formats.onnx.draft import Tensor
from tosmith.formats.onnx.elementwise import ignores_nan, replacing_nan
from tosmith.formats.onnx.layouts import channels_first, permuted
from tosmith.ir import DType, Node, Shape, Value, coming_from, constant, tosa
from tosmith.ir.operators.layout import pairs

_NCHW = channels_first(4)


def _window(node: Node, x: Value, kernel: Shape) -> tuple[Value, dict[str, Any]]:
    """The input and attributes. ONNX skips what no window reaches, where TOSA needs it cut off."""
    strides, edges = node.attrs["stride"], pairs(node.attrs["pad"])
    sizes = node.input.shape[1:-1]
    if (cut := x.made_by(tosa.SLICE)) and not any(cut.attrs["start"]):
        whole = cut.input.shape
        spare = np.subtract(whole[1:-1], sizes)
        unread = all(
            n == 0 or (n < step and not after)
            for n, step, (_, after) in zip(spare, strides, edges, strict=True)
        )
        if unread and (whole[0], whole[-1]) == (x.shape[0], x.shape[-1]):
            x = cut.input
    afters = [
        before if 0 < before - after < step and size == read else after
        for (before, after), step, size, read in zip(edges, strides, x.shape[1:-1], sizes, strict=True)
    ]
    return x, {"kernel_shape": kernel, "strides": strides, "pads": [*node.attrs["pad"][::2], *afters]}


def _bias(b: Builder, bias: Value, count: int) -> Tensor:
    if bias.data is not None:
        return b.constant(np.broadcast_to(bias.data, count), working(bias.dtype))
    tensor = b.read(bias, (0,))
    return tensor if bias.size == count else b.add("Expand", tensor, b.constant([count]))


def _convolve(b: Builder, node: Node, x: Value, weight: Value, bias: Value, y: Value, groups: int) -> None:
    order, dtype = channels_first(x.rank), working(y.dtype)
    if node.op is tosa.DEPTHWISE_CONV2D:
        kernel = weight.shape[:2]
        weights = b.reshaped(b.read(weight, (2, 3, 0, 1), dtype), (y.shape[-1], 1, *kernel))
    else:
        kernel, weights = weight.shape[1:-1], b.read(weight, order, dtype)
    x, attrs = _window(node, x, kernel)
    inputs = b.read(x, order, dtype), weights, _bias(b, bias, y.shape[-1])
    b.give(y, b.add("Conv", *inputs, dilations=node.attrs["dilation"], group=groups, **attrs), order)


@writes(tosa.CONV2D, tosa.CONV3D, tosa.DEPTHWISE_CONV2D)
def _convolution(b: Builder, node: Node) -> None:
    x, weight, bias = node.inputs
    _convolve(b, node, x, weight, bias, node.output, x.shape[-1] if node.op is tosa.DEPTHWISE_CONV2D else 1)


def _grouped_input(parts: Sequence[Node]) -> Value | None:
    """The value whose channels the parts share out evenly, if they read nothing else."""
    cuts = [part.input.node for part in parts if part.input.node and part.input.made_by(tosa.SLICE)]
    if len(cuts) < len(parts):
        return None
    x, (*outer, width) = cuts[0].input, cuts[0].output.shape
    for k, cut in enumerate(cuts):
        wanted = {"start": (0,) * len(outer) + (k * width,), "size": (*outer, width)}
        if cut.input is not x or cut.attrs != wanted:
            return None
    return x if x.shape == (*outer, width * len(cuts)) else None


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
    if (x := _grouped_input(parts)) is None:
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
    x, attrs = _window(node, node.input, node.attrs["kernel"])
    if not x.dtype.is_float:  # ONNX pools floats, which hold these integers exactly
        dtype = DType.FP32 if x.dtype.bits <= 16 else DType.FP64
        b.give(node.output, b.add("MaxPool", b.read(x, _NCHW, dtype), **attrs), _NCHW, dtype)
        return
    data = b.read(x, _NCHW)
    if node.op is tosa.MAX_POOL2D:
        data = replacing_nan(b, data, b.number(-math.inf, x)) if ignores_nan(node) else data
        result = b.add("MaxPool", data, **attrs)
    elif attrs["kernel_shape"] == x.shape[1:3] and not any(attrs["pads"]):
        result = b.add("GlobalAveragePool", data)
    else:
        result = b.add("AveragePool", data, **attrs)
    b.give(node.output, result, _NCHW)
