"""What every target gains from: known shapes, folded constants, and no layer that does nothing."""

import re

import onnx
import onnx_ir as ir

from tosmith.errors import ConversionError
from tosmith.repair.editing import (
    LARGEST_SHAPE_OPERAND,
    Editor,
    is_read,
    layer_name,
    remove_unread,
)
from tosmith.repair.folding import Folder
from tosmith.repair.report import Change
from tosmith.repair.rewrite import sweep
from tosmith.repair.rewrites.layout import drop_identity

_FIRST_IR_WITH_PLAIN_WEIGHTS = 4


def tidy(model: ir.Model, fold: bool = True) -> list[Change]:
    graph = model.graph
    listed = [x for x in graph.inputs if x.const_value is not None]
    graph.inputs[:] = [x for x in graph.inputs if x.const_value is None]
    old_ir, model.ir_version = model.ir_version, max(model.ir_version, _FIRST_IR_WITH_PLAIN_WEIGHTS)
    unshaped = _unshaped(model)
    dead = drop_unread(model)
    folder = Folder(model)
    folded = folder.sweep() if fold else []
    infer_shapes(model)
    while fold and (more := folder.sweep()):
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
        if (data := x.const_value) is not None and data.size > LARGEST_SHAPE_OPERAND:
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
