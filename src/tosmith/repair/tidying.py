"""What every target gains from: known shapes, folded constants, and no layer that does nothing."""

import math
import re
from collections.abc import Iterable

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from tosmith.errors import ConversionError
from tosmith.ir import Array
from tosmith.repair.editing import (
    Editor,
    attributes,
    constant,
    is_read,
    is_standard,
    layer_name,
    operands,
    remove_unread,
)
from tosmith.repair.report import Change
from tosmith.repair.rewrite import sweep
from tosmith.repair.rewrites.layout import drop_identity

# These have no fixed result, or mark a model's quantization.
_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dropout", "QuantizeLinear", "DequantizeLinear")
_MOST_GROWTH = 1 << 22  # elements that one folded layer may add to the file
_LARGEST_SHAPE_OPERAND = 256
_FIRST_IR_WITH_PLAIN_WEIGHTS = 4


def tidy(model: ir.Model, fold: bool = True) -> list[Change]:
    graph = model.graph
    listed = [x for x in graph.inputs if x.const_value is not None]
    graph.inputs[:] = [x for x in graph.inputs if x.const_value is None]
    old_ir, model.ir_version = model.ir_version, max(model.ir_version, _FIRST_IR_WITH_PLAIN_WEIGHTS)
    unshaped = _unshaped(model)
    dead = drop_unread(model)
    folded = _fold(model) if fold else []
    infer_shapes(model)
    while fold and (more := _fold(model)):
        folded += more
        infer_shapes(model)
    idle = [site.layer for site in sweep(drop_identity, Editor(model))]
    drop_unread(model)
    changes = [
        Change(name, description, tuple(layers))
        for name, description, layers in (
            ("drop-dead-nodes", "no output depends on these", dead),
            ("fold-constants", "shape arithmetic and layers on constants → their results", folded),
            (drop_identity.name, drop_identity.identity, idle),
        )
        if layers
    ]
    if old_ir != model.ir_version:
        changes.append(Change("raise-ir-version", f"IR version {old_ir} → {model.ir_version}"))
    if listed:
        changes.append(Change("unlist-weights", f"{len(listed)} weights are no longer listed as inputs"))
    if stored := [y for y in unshaped - _unshaped(model) if y.graph is graph and is_read(y)]:
        changes.append(Change("store-shapes", f"the file now has the shapes of {len(stored)} more tensors"))
    return changes


def drop_unread(model: ir.Model) -> list[str]:
    removed = [layer_name(dead) for node in list(model.graph) for dead in remove_unread(node)]
    for name, x in list(model.graph.initializers.items()):
        if not is_read(x) and not x.is_graph_input():
            del model.graph.initializers[name]
    return removed


def outline_of(model: ir.Model) -> ir.Model:
    """A copy whose weights are inputs, for ONNX's tools, which copy all that they are given."""
    outline = model.clone()
    for name, x in list(outline.graph.initializers.items()):
        if (data := x.const_value) is not None and data.size > _LARGEST_SHAPE_OPERAND:
            del outline.graph.initializers[name]
            x.const_value, x.type, x.shape = None, ir.TensorType(data.dtype), ir.Shape(data.shape.numpy())
            if not x.is_graph_input():
                outline.graph.inputs.append(x)
    return outline


def infer_shapes(model: ir.Model) -> None:
    """Store the types and shapes that ONNX can infer."""
    try:
        inferred = onnx.shape_inference.infer_shapes(ir.to_proto(outline_of(model)), data_prop=True).graph
    except onnx.shape_inference.InferenceError as error:
        raise ConversionError(f"the model is not valid ONNX: {first_reason(error)}") from None
    found = {info.name: info for info in (*inferred.output, *inferred.value_info)}
    for y in (y for node in model.graph for y in node.outputs if y.name in found):
        known = ir.serde.deserialize_value_info_proto(found[y.name or ""], None)
        y.type = known.type or y.type
        if known.shape is not None and not (y.shape is not None and y.shape.is_static()):
            y.shape = known.shape


def first_reason(error: Exception) -> str:
    """What ONNX's C++ says, without its labels and the faults that only follow."""
    return re.sub(r"\[\w+Error\] |Inference error\(s\): ", "", str(error)).strip().partition("\n")[0]


def _unshaped(model: ir.Model) -> set[ir.Value]:
    return {y for node in model.graph for y in node.outputs if y.shape is None or not y.shape.is_static()}


def _fold(model: ir.Model) -> list[str]:
    editor, folded = Editor(model), []
    for node in list(model.graph):
        results = None if node.graph is None else _results(node, editor.opset)
        if results is not None:
            folded.append(layer_name(node))
            editor.begin(node)
            values = [editor.constant(data) for data in results]
            names = [y.name for y in node.outputs]
            editor.commit(node, values)
            for value, name in zip(values, names, strict=True):
                value.name = name or value.name
    return folded


def _results(node: ir.Node, opset: int) -> list[Array] | None:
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
    if node.op_type != "Constant" and not _grows_little(inputs, node.outputs):
        return None
    return _evaluated(node, opset)


def _grows_little(inputs: Iterable[ir.Value], outputs: Iterable[ir.Value]) -> bool:
    shapes = [y.shape.numpy() if y.shape is not None and y.shape.is_static() else None for y in outputs]
    before = sum(x.const_value.size for x in inputs if x.const_value is not None)
    after = sum(math.inf if shape is None else math.prod(shape) for shape in shapes)
    return after <= before + _MOST_GROWTH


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
