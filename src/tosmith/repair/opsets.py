"""Moving a model to another opset, and to an IR version that its target reads."""

import onnx
import onnx_ir as ir
from onnx import defs, helper, version_converter
from onnx_ir.passes.common import InlinePass, RemoveUnusedOpsetsPass

from tosmith.errors import ConversionError
from tosmith.repair.adapters import ADAPTERS
from tosmith.repair.editing import Declined, Editor, is_read, is_standard, layer_name
from tosmith.repair.report import Change
from tosmith.repair.tidying import drop_unread, infer_shapes
from tosmith.targets.judging import model_faults
from tosmith.targets.target import Target

_OLDEST_OPSET = 7
_MOST_SHOWN = 10
_FIRST_IR_WITH_FUNCTIONS = 8


def accepted_opsets(target: Target) -> list[int]:
    """Those that break the fewest of the target's rules."""
    faults = {k: _faults(target, opset=k) for k in range(_OLDEST_OPSET, defs.onnx_opset_version() + 1)}
    return [opset for opset, count in faults.items() if count == min(faults.values())]


def at_opset(model: ir.Model, opset: int) -> tuple[ir.Model, list[Change]]:
    """A new model. Raises a `ConversionError` that names the layers which have no form in that opset."""
    before = model.opset_imports[""]
    model = model.clone()
    if opset == before:
        return model, []
    InlinePass()(model)
    if opset > before:
        model, change = _raised(model, opset), Change("raise-opset", f"opset {before} → {opset}")
    else:
        change = Change("lower-opset", f"opset {before} → {opset}", tuple(_lower(model, opset)))
    drop_unread(model)
    infer_shapes(model)
    return model, [change]


def set_ir_version(model: ir.Model, target: Target) -> list[Change]:
    """The model's own if the opset and the target allow it, else the lowest that the opset needs."""
    before, opset = model.ir_version, model.opset_imports[""]
    lowest = max(4, helper.find_min_ir_version_for([helper.make_opsetid("", opset)]))
    if before >= lowest and _faults(target, ir_version=before) <= _faults(target, ir_version=lowest):
        return []
    if lowest < _FIRST_IR_WITH_FUNCTIONS:
        InlinePass()(model)
    RemoveUnusedOpsetsPass()(model)
    model.ir_version = lowest
    return [
        Change(f"{'lower' if lowest < before else 'raise'}-ir-version", f"IR version {before} → {lowest}")
    ]


def _faults(target: Target, **facts: int) -> int:
    return len(model_faults(target, {"format": "onnx", **facts}))


def _raised(model: ir.Model, opset: int) -> ir.Model:
    try:
        return ir.from_proto(version_converter.convert_version(ir.to_proto(model), opset))
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise ConversionError(f"the model cannot be raised to opset {opset}: {error}") from None


def _lower(model: ir.Model, opset: int) -> list[str]:
    infer_shapes(model)
    editor, changed, refusals = Editor(model, opset), [], []
    for node in [node for node in model.graph.all_nodes() if is_standard(node)]:
        name, op = layer_name(node), node.op_type
        try:
            if node.graph is not None and _lower_node(node, editor, model.opset_imports[""]):
                changed.append(name)
        except Declined as reason:
            refusals.append(f"  {op} {name!r}: {reason}")
    if refusals:
        title = f"{len(refusals)} layer{'s have' if refusals[1:] else ' has'} no form in opset {opset}"
        more = [f"  and {len(refusals) - _MOST_SHOWN} more"] if refusals[_MOST_SHOWN:] else []
        advice = f"  export the float model at opset {opset}, or cut these off with --start-at or --end-at"
        raise ConversionError("\n".join([title, *refusals[:_MOST_SHOWN], *more, advice]))
    model.opset_imports[""] = opset
    return changed


def _lower_node(node: ir.Node, editor: Editor, before: int) -> bool:
    """Whether other nodes took its place."""
    first, op = node, node.op_type
    for since, adapter in ADAPTERS.get(op, ()):
        if editor.opset < since <= before:
            editor.begin(node)
            if (results := adapter(node, editor)) is not None:
                added, _ = editor.commit(node, [results] if isinstance(results, ir.Value) else results)
                node = added[-1]
                if node.op_type != op:
                    return True
    _fit_old_schema(node, editor.opset, before)
    return node is not first


def _fit_old_schema(node: ir.Node, opset: int, before: int) -> None:
    """Drop what the old schema lacks, if that changes nothing."""
    if not defs.has(node.op_type, opset) or not defs.has(node.op_type, before):
        raise Declined("that opset has no such operator")
    old, new = defs.get_schema(node.op_type, opset), defs.get_schema(node.op_type, before)
    if old.since_version == new.since_version:
        return
    for name in [name for name in node.attributes if name not in old.attributes]:
        value = node.attributes.pop(name).value
        default = new.attributes[name].default_value if name in new.attributes else None
        usual = ir.serde.deserialize_attribute(default).value if default and default.type else None
        if value != usual and not (name == "dilations" and set(value) == {1}):
            raise Declined(f"it has {name}={value!r}")
    inputs, outputs = node.inputs[old.max_input :], node.outputs[old.max_output :]
    if any(inputs) or any(map(is_read, outputs)) or len(node.inputs) < old.min_input:
        raise Declined("its list of operands is of a later opset")
    node.resize_inputs(len(node.inputs) - len(inputs))
    node.resize_outputs(len(node.outputs) - len(outputs))
    for position, x in enumerate(node.inputs):
        allowed = old.inputs[min(position, len(old.inputs) - 1)].types
        is_typed = x is not None and isinstance(x.type, ir.TensorType)
        if is_typed and x and x.dtype and f"tensor({x.dtype.name.lower()})" not in allowed:
            raise Declined(f"it takes no {x.dtype.name.lower()} there")
