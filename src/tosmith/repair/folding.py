"""Replaces shape arithmetic and layers on constants by their results, unless those are far larger."""

import math

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from tosmith.ir import Array
from tosmith.repair.editing import (
    LARGEST_SHAPE_OPERAND,
    Editor,
    attributes,
    constant,
    is_standard,
    layer_name,
    operands,
)

# These have no fixed result, or mark a model's quantization.
_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dropout", "QuantizeLinear", "DequantizeLinear")
_MOST_GROWTH = 1 << 22  # elements that one folded layer may add to the file
_MOST_TOTAL_GROWTH = 1 << 25  # and all of them together


class Folder:
    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._room = _MOST_TOTAL_GROWTH

    def sweep(self) -> list[str]:
        """The names of the layers that it folded."""
        editor, folded = Editor(self._model), []
        for node in list(self._model.graph):
            results = None if node.graph is None else self._results(node, editor.opset)
            if results is not None:
                folded.append(layer_name(node))
                editor.begin(node)
                values = [editor.constant(data) for data in results]
                names = [y.name for y in node.outputs]
                editor.commit(node, values)
                for value, name in zip(values, names, strict=True):
                    value.name = name or value.name
        return folded

    def _results(self, node: ir.Node, opset: int) -> list[Array] | None:
        is_fixed = is_standard(node) and not node.op_type.startswith(_NEVER_FOLDED)
        if not is_fixed or any(y.is_graph_output() for y in node.outputs):
            return None
        inputs = operands(node)
        if node.op_type in ("Shape", "Size") and inputs[0].shape is not None:
            sizes = list(inputs[0].shape)[attributes(node).get("start") : attributes(node).get("end")]
            known = [size for size in sizes if isinstance(size, int)]
            if len(known) == len(sizes):
                return [np.array(known if node.op_type == "Shape" else math.prod(known), np.int64)]
        has_body = any(attribute.type == ir.AttributeType.GRAPH for attribute in node.attributes.values())
        if has_body or any(x.const_value is None for x in inputs):
            return None
        if node.op_type == "Constant" and "value" in node.attributes:
            tensor = node.attributes["value"].as_tensor()
            return None if tensor.dtype == ir.DataType.STRING else [tensor.numpy()]
        growth = 0 if node.op_type == "Constant" else _growth(node, opset)
        if growth is None or growth > min(_MOST_GROWTH, self._room):
            return None
        self._room -= max(growth, 0)
        return _evaluated(node, opset)


def _growth(node: ir.Node, opset: int) -> int | None:
    """In elements. What the file says of a result's shape counts only where ONNX cannot tell."""
    arrays = {x.name or "": x.const_value for x in operands(node) if x.const_value is not None}
    types = {name: helper.make_tensor_type_proto(x.dtype, x.shape.numpy()) for name, x in arrays.items()}
    data = {name: ir.to_proto(x) for name, x in arrays.items() if x.size <= LARGEST_SHAPE_OPERAND}
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        inferred = onnx.shape_inference.infer_node_outputs(schema, ir.to_proto(node), types, data)
    except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    growth = -sum(x.size for x in arrays.values())
    for y in node.outputs:
        shape = ir.serde.deserialize_type_proto_for_shape(inferred.get(y.name or "", onnx.TypeProto()))
        if not (known := [each for each in (shape, y.shape) if each is not None and each.is_static()]):
            return None
        growth += math.prod(known[0].numpy())
    return growth


def _evaluated(node: ir.Node, opset: int) -> list[Array] | None:
    from onnx.reference import ReferenceEvaluator

    feeds = {x.name or "": constant(x) for x in operands(node)}
    proto = ir.to_proto(node)
    inputs, outputs = (list(map(helper.make_empty_tensor_value_info, side)) for side in (feeds, proto.output))
    graph = helper.make_graph([proto], "constant", inputs, outputs)
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    except Exception:  # its errors have no common base, and a layer that is not folded is still right
        return None
    if not all(isinstance(y, np.ndarray | np.generic) and y.dtype.kind not in "OUS" for y in results):
        return None
    types = [None if y.dtype is None else y.dtype.numpy() for y in node.outputs]
    return [np.asarray(y, dtype) for y, dtype in zip(results, types, strict=True)]
