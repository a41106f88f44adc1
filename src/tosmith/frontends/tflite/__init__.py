"""TFLite and LiteRT models. Each operator means what LiteRT's kernels compute."""

from tosmith.errors import require
from tosmith.frontends.registry import Converter
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.frontends.tflite import (  # noqa: F401  (each registers its converters)
    activations,
    arithmetic,
    convolution,
    reduction,
    resizing,
    shaping,
    slicing,
)
from tosmith.frontends.tflite.quantized import quantized_converter
from tosmith.frontends.tflite.reader import read
from tosmith.frontends.tflite.registry import REGISTRY
from tosmith.frontends.tflite.source import TfliteTensor

__all__ = ["REGISTRY", "find_converter", "read"]


def find_converter(node: SourceNode, graph: SourceGraph) -> Converter:
    if node.op in REGISTRY.refusals:  # that reason holds whatever the tensors are
        return REGISTRY.find(node)
    tensors = {name: graph.tensor(name) for name in (*node.inputs, *node.outputs) if name}
    sparse = any(isinstance(tensor, TfliteTensor) and tensor.sparsity for tensor in tensors.values())
    require(not sparse, "it reads a sparse tensor, and tosmith converts only dense ones")
    quantized = any(tensor.quantization for tensor in tensors.values())
    converter = quantized_converter(node, graph) if quantized else REGISTRY.find(node)
    for name, tensor in tensors.items():
        require(tensor.dtype, f"tensor {name!r} is {tensor.foreign_type}, which tosmith cannot convert")
    return converter
