"""Operators in the form that an older opset gave them, where dropping a default attribute is not enough."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from tosmith.ir import Array
from tosmith.repair.editing import Declined, Editor, attributes, constant, like, operands, optional, shape
from tosmith.repair.rewrites import activations, layout, normalization

Results = ir.Value | Sequence[ir.Value] | None
Adapter = Callable[[ir.Node, Editor], Results]

# By operator: the opset that brought the newer form, and what undoes it. None leaves the node as it is.
ADAPTERS: dict[str, list[tuple[int, Adapter]]] = {}


def adapts(since: int, *ops: str) -> Callable[[Adapter], Adapter]:
    def register(adapter: Adapter) -> Adapter:
        for op in ops:
            ADAPTERS.setdefault(op, []).append((since, adapter))
            ADAPTERS[op].sort(key=lambda entry: -entry[0])
        return adapter

    return register


def _known(node: ir.Node, position: int, what: str) -> Array | None:
    """None if the operand is left out."""
    given = optional(node, position)
    if given is not None and constant(given) is None:
        raise Declined(f"its {what} is computed, and must be a constant")
    return constant(given)


def _again(node: ir.Node, edit: Editor, inputs: Sequence[Any], attrs: dict[str, Any]) -> Results:
    given = {name: value for name, value in attrs.items() if value is not None}
    return edit.node(node.op_type, inputs, given, len(node.outputs)).outputs


def _along(axes: Sequence[int], values: Any, defaults: Any) -> Array:
    whole = np.array(defaults)
    whole[..., list(axes)] = np.reshape(values, (*whole.shape[:-1], -1))
    return whole


@adapts(13, "Squeeze", "Unsqueeze", "ReduceSum")
@adapts(18, "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2")
@adapts(18, "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
def axes_to_attribute(node: ir.Node, edit: Editor) -> Results:
    given, attrs = _known(node, 1, "list of axes"), attributes(node)
    axes = [] if given is None else given.ravel().tolist()
    if attrs.pop("noop_with_empty_axes", 0) and not axes:
        if node.op_type not in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"):
            raise Declined("it reduces over no axis")
        return edit.op("Identity", node.inputs[0])
    return _again(node, edit, node.inputs[:1], attrs | {"axes": axes or None})


@adapts(18, "Split")
def count_to_sizes(node: ir.Node, edit: Editor) -> Results:
    attrs = attributes(node)
    if not (count := attrs.pop("num_outputs", 0)):
        return None
    if count != len(node.outputs):
        raise Declined(f"it has num_outputs={count}, and {len(node.outputs)} outputs")
    size = shape(node.inputs[0])[attrs.get("axis", 0)]
    each = -(-size // count)
    sizes = np.array([each] * (count - 1) + [size - each * (count - 1)], np.int64)
    return _again(node, edit, [node.inputs[0], sizes], attrs)


@adapts(13, "Split")
def sizes_to_attribute(node: ir.Node, edit: Editor) -> Results:
    sizes = _known(node, 1, "list of sizes")
    return _again(
        node, edit, node.inputs[:1], attributes(node) | {"split": sizes if sizes is None else sizes.tolist()}
    )


@adapts(13, "Softmax", "LogSoftmax", "Hardmax")
def softmax_over_the_rest(node: ir.Node, edit: Editor) -> Results:
    """Before opset 13, these work on all the axes from `axis` on, as one."""
    (x,), axis = operands(node), attributes(node).get("axis", -1)
    if x.shape is None:
        if axis != -1:
            raise Declined("the rank of its data is not known")
        return edit.op(node.op_type, x, axis=-1)
    axis %= len(x.shape)
    if all(size == 1 for size in x.shape[axis + 1 :]):
        return edit.op(node.op_type, x, axis=axis)
    return layout.along_last_axis(edit, node.op_type, x, axis, len(x.shape))


@adapts(14, "Reshape")
def without_allowzero(node: ir.Node, edit: Editor) -> Results:
    if not attributes(node).get("allowzero"):
        return None
    sizes = constant(node.inputs[1])
    if sizes is None or not sizes.all():
        raise Declined("it has allowzero=1, and its shape may hold a zero")
    return edit.op("Reshape", *node.inputs)


@adapts(15, "Shape")
def shape_then_slice(node: ir.Node, edit: Editor) -> Results:
    attrs = attributes(node)
    bounds = (
        np.array([attrs.get(name, default)], np.int64) for name, default in (("start", 0), ("end", 2**31))
    )
    return edit.op("Slice", edit.op("Shape", node.inputs[0]), *bounds) if attrs else None


@adapts(18, "Pad")
def pad_every_axis(node: ir.Node, edit: Editor) -> Results:
    if (axes := _known(node, 3, "list of axes")) is None:
        return None
    nothing = np.zeros((2, len(shape(node.inputs[0]))), np.int64)
    pads = _along(axes.tolist(), _known(node, 1, "padding"), nothing).ravel()
    return _again(node, edit, [node.inputs[0], pads, node.inputs[2]], attributes(node))


@adapts(19, "Pad")
def refuse_wrapping(node: ir.Node, edit: Editor) -> Results:
    if attributes(node).get("mode") == "wrap":
        raise Declined("its mode is wrap")
    return None


@adapts(11, "Pad")
def pads_to_attribute(node: ir.Node, edit: Editor) -> Results:
    pads, fill = _known(node, 1, "padding"), _known(node, 2, "fill value")
    moved = {"pads": np.asarray(pads).tolist(), "value": None if fill is None else float(fill.item())}
    return _again(node, edit, node.inputs[:1], attributes(node) | moved)


@adapts(11, "Clip")
def bounds_to_attributes(node: ir.Node, edit: Editor) -> Results:
    bounds = {"min": _known(node, 1, "lower bound"), "max": _known(node, 2, "upper bound")}
    moved = {name: float(bound.item()) for name, bound in bounds.items() if bound is not None}
    return _again(node, edit, node.inputs[:1], moved)


@adapts(10, "Slice")
def slice_by_attributes(node: ir.Node, edit: Editor) -> Results:
    names = enumerate(("starts", "ends", "axes", "steps"), 1)
    lists = {
        name: data.tolist() for k, name in names if (data := _known(node, k, f"list of {name}")) is not None
    }
    if any(step != 1 for step in lists.pop("steps", ())):
        raise Declined("it has a step other than 1")
    return _again(node, edit, node.inputs[:1], lists)


@adapts(19, "Resize")
def refuse_symmetric(node: ir.Node, edit: Editor) -> Results:
    if attributes(node).get("coordinate_transformation_mode") == "half_pixel_symmetric":
        raise Declined("its coordinate_transformation_mode is half_pixel_symmetric")
    return None


@adapts(18, "Resize")
def resize_every_axis(node: ir.Node, edit: Editor) -> Results:
    attrs, x = attributes(node), operands(node)[0]
    if not (axes := attrs.pop("axes", None)):
        return None
    crops = (
        attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    )  # other modes ignore the region
    rank, roi = len(shape(x)), _known(node, 1, "region") if crops else None
    if roi is not None and roi.size:
        roi = _along(axes, roi, np.array([[0] * rank, [1] * rank], roi.dtype)).ravel()
    if (sizes := _known(node, 3, "size")) is not None:
        return _again(node, edit, [x, roi, None, _along(axes, sizes, np.array(shape(x), np.int64))], attrs)
    return _again(
        node, edit, [x, roi, _along(axes, _known(node, 2, "scale"), np.ones(rank, np.float32))], attrs
    )


@adapts(13, "Resize")
def resize_with_all_operands(node: ir.Node, edit: Editor) -> Results:
    required = [optional(node, position) or np.zeros(0, np.float32) for position in (1, 2)]
    return _again(node, edit, [node.inputs[0], *required, *node.inputs[3:]], attributes(node))


@adapts(11, "Resize")
def refuse_old_resize(node: ir.Node, edit: Editor) -> Results:
    raise Declined("older opsets do not say where its pixels lie")


@adapts(16, "RoiAlign")
def refuse_half_pixel(node: ir.Node, edit: Editor) -> Results:
    attrs = attributes(node)
    if attrs.pop("coordinate_transformation_mode", "half_pixel") == "half_pixel":
        raise Declined("its coordinate_transformation_mode is half_pixel")
    return _again(node, edit, node.inputs, attrs)


@adapts(20, "GridSample")
def old_mode_names(node: ir.Node, edit: Editor) -> Results:
    if len(shape(node.inputs[0])) != 4:
        raise Declined("its data is not an image of rank 4")
    attrs = attributes(node)
    mode = attrs.get("mode", "linear")
    return _again(node, edit, node.inputs, attrs | {"mode": mode if mode == "nearest" else f"bi{mode}"})


@adapts(20, "DFT")
@adapts(21, "GroupNormalization")
def refuse_changed_operands(node: ir.Node, edit: Editor) -> Results:
    raise Declined("its operands had another meaning")


@adapts(14, "HardSwish")
def hard_swish(node: ir.Node, edit: Editor) -> Results:
    return activations.split_hard_swish.function(node, edit)


@adapts(20, "Gelu")
def gelu(node: ir.Node, edit: Editor) -> Results:
    return activations.respell_gelu.function(node, edit)


@adapts(17, "LayerNormalization")
def layer_norm(node: ir.Node, edit: Editor) -> Results:
    if any(y.uses() or y.is_graph_output() for y in node.outputs[1:]):
        raise Declined("its mean or deviation is read")
    return normalization.split_layer_norm.function(node, edit)


@adapts(18, "Mish")
def mish(node: ir.Node, edit: Editor) -> Results:
    return edit.op("Mul", node.inputs[0], edit.op("Tanh", edit.op("Softplus", node.inputs[0])))


@adapts(24, "Swish")
def swish(node: ir.Node, edit: Editor) -> Results:
    (x,), alpha = operands(node), attributes(node).get("alpha", 1)
    return edit.op("Mul", x, edit.op("Sigmoid", x if alpha == 1 else edit.op("Mul", x, like(x, alpha))))


@adapts(12, "GreaterOrEqual", "LessOrEqual")
def strict_or_equal(node: ir.Node, edit: Editor) -> Results:
    strict = edit.op(node.op_type.removesuffix("OrEqual"), *node.inputs)
    return edit.op("Or", strict, edit.op("Equal", *node.inputs))


@adapts(15, "CastLike")
def cast(node: ir.Node, edit: Editor) -> Results:
    x, other = operands(node)
    if other.dtype is None:
        raise Declined("the type that it casts to is not known")
    return edit.op("Cast", x, to=int(other.dtype))


@adapts(13, "QuantizeLinear", "DequantizeLinear")
def one_scale(node: ir.Node, edit: Editor) -> Results:
    if any(size != 1 for size in shape(node.inputs[1])):
        raise Declined("it has a scale for each channel")
    return _again(node, edit, node.inputs, attributes(node) | {"axis": None})
