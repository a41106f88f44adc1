"""Operators on quantized tensors, whose integers no float converter may take for plain numbers."""

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context
from tosmith.frontends.registry import Converter
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.frontends.tflite.registry import REGISTRY, converts
from tosmith.ir import DType, Value, constant


def quantized_converter(node: SourceNode, graph: SourceGraph) -> Converter:
    """The converter for a layer that reads or writes a quantized tensor."""
    require(
        node.op == "DEQUANTIZE" and all(graph.tensor(name).read for name in node.reads),
        "it works on quantized tensors, and tosmith converts only float models",
    )
    return REGISTRY.find(node)


@converts("DEQUANTIZE")
def dequantize(x: Value, *, context: Context) -> Value:
    if x.dtype.is_float:
        return ops.cast(x, DType.FP32)
    quantization = context.input_tensor(0).quantization
    require(quantization, f"its input is {x.type}, and has no scale")
    assert quantization is not None
    shape = [-1 if axis == quantization.axis else 1 for axis in range(x.rank)]
    scale, zero_point = (
        constant(np.reshape(part, shape), DType.FP32)
        for part in (quantization.scale, quantization.zero_point)
    )
    return (ops.cast(x, DType.FP32) - zero_point) * scale
