"""Refuses a model that breaks ONNX's rules, so that a rewrite may trust a layer's operands and attributes."""

import math

import numpy as np
import onnx
import onnx_ir as ir
from onnx import defs

from tosmith.errors import ConversionError
from tosmith.ir.limits import LARGEST_RANK, Level
from tosmith.repair.editing import is_standard, layer_name
from tosmith.repair.tidying import drop_unread, first_reason, outline_of


def check_layers(model: ir.Model) -> None:
    """Stored shapes are often stale, and runtimes forgive that, so they do not count."""
    outline = outline_of(model)
    drop_unread(outline)
    for node in outline.graph:
        _check_signature(node, outline.opset_imports[""])
        for y in node.outputs if is_standard(node) else ():
            y.shape = None
    try:
        onnx.shape_inference.infer_shapes(ir.to_proto(outline), check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise ConversionError(f"the model is not valid ONNX: {first_reason(error)}") from None


def check_sizes(model: ir.Model) -> None:
    """The comparison computes every tensor."""
    for y in (y for node in model.graph for y in node.outputs if y.shape is not None):
        if math.prod(dim for dim in y.shape or () if isinstance(dim, int)) > Level.BYTES:
            raise ConversionError(f"tensor {y.name!r} is {y.shape}, and repair's tensors end at 2 GiB")


def _check_signature(node: ir.Node, opset: int) -> None:
    if not is_standard(node) or not defs.has(node.op_type, opset):  # ONNX Runtime has more in this domain
        return
    schema, layer = defs.get_schema(node.op_type, opset), f"{node.op_type} {layer_name(node)!r}"
    has_body = any(each.type == defs.OpSchema.AttrType.GRAPH for each in schema.attributes.values())
    if has_body or schema.deprecated:  # alone, a body would lack the tensors around it
        return
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {node.domain: opset}
    try:
        onnx.checker.check_node(ir.to_proto(node), context)
    except onnx.checker.ValidationError as error:
        raise ConversionError(f"{layer} is not valid ONNX: {first_reason(error)}") from None
    for name in node.attributes.keys() & {"axis", "axes", "perm"}:  # ONNX looks only at their low 32 bits
        value = node.attributes[name].value
        if not all(-LARGEST_RANK <= axis <= LARGEST_RANK for axis in np.ravel(value)):
            raise ConversionError(f"{layer} has {name}={value}, which is beyond the axes of any tensor")
