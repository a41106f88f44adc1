"""ONNX: `read` parses a model, and a file for each family of operators converts its layers."""

from onnx import defs

from tosmith.errors import require
from tosmith.frontends.onnx import (  # noqa: F401 (each registers its converters)
    activations,
    bitwise,
    classical,
    constants,
    control,
    convolution,
    elementwise,
    fused,
    indexing,
    integer_products,
    linalg,
    normalization,
    ordering,
    pooling,
    quantization,
    quantized_layers,
    recurrent,
    reduction,
    resizing,
    sampling,
    scattering,
    sequences,
    shaping,
    spectra,
    spreading,
)
from tosmith.frontends.onnx.functions import body_converter, operators_with_bodies
from tosmith.frontends.onnx.reader import read
from tosmith.frontends.onnx.registry import REGISTRY
from tosmith.frontends.registry import Converter
from tosmith.frontends.source import SourceGraph, SourceNode

__all__ = ["find_converter", "operators_with_bodies", "read"]

_OLDEST_OPSET = 7


def find_converter(node: SourceNode, graph: SourceGraph) -> Converter:
    converter = REGISTRY.get(node) or body_converter(node, graph) or REGISTRY.find(node)
    if node.version < _OLDEST_OPSET and defs.has(node.op, _OLDEST_OPSET):
        # An older model still converts where its operators did not change on the way to opset 7.
        require(
            defs.get_schema(node.op, _OLDEST_OPSET).since_version <= node.version,
            f"it is of opset {node.version}, and tosmith converts {_OLDEST_OPSET} and later; "
            "onnx.version_converter can upgrade the model",
        )
    return converter
