"""TFLite and LiteRT models. Each operator means what LiteRT's kernels compute."""

from tosmith.errors import ConversionError, require
from tosmith.frontends.registry import Converter
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.frontends.tflite import (  # noqa: F401  (each registers its converters)
    activations,
    arithmetic,
    control,
    convolution,
    indexing,
    mediapipe,
    recurrent,
    reduction,
    resizing,
    shaping,
    slicing,
    stablehlo,
)
from tosmith.frontends.tflite.control import TAKE_HANDLES
from tosmith.frontends.tflite.fourier import complex_converter
from tosmith.frontends.tflite.quantized import quantized_converter
from tosmith.frontends.tflite.reader import read
from tosmith.frontends.tflite.registry import REGISTRY

__all__ = ["REGISTRY", "find_converter", "read"]

# These take any number of inputs, and none is optional.
_WITHOUT_GAPS = {"ADD_N", "CONCATENATION", "PACK", *TAKE_HANDLES}


def find_converter(node: SourceNode, graph: SourceGraph) -> Converter:
    if node.op in REGISTRY.refusals:  # that reason holds whatever the tensors are
        return REGISTRY.find(node)
    if node.op in _WITHOUT_GAPS and None in node.inputs:
        raise ConversionError(f"it lacks input {node.inputs.index(None)}")
    tensors = {name: graph.tensor(name) for name in (*node.inputs, *node.outputs) if name}
    quantized = any(tensor.quantization for tensor in tensors.values())
    converter = quantized_converter(node, graph) if quantized else REGISTRY.find(node)
    held = {"complex64", "resource"} if node.op in TAKE_HANDLES else {"complex64"}
    for name, tensor in tensors.items():
        known = tensor.dtype or tensor.foreign_type in held
        require(known, f"tensor {name!r} is {tensor.foreign_type}, which tosmith cannot convert")
    if any(tensor.foreign_type == "complex64" for tensor in tensors.values()):
        return complex_converter(node.op, converter)
    return converter
