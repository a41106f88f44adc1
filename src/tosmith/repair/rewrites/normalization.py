"""LayerNormalization from its pieces, and back."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from tosmith.ir import Array
from tosmith.repair.editing import (
    Editor,
    attributes,
    constant,
    is_float,
    like,
    made_by,
    operands,
    optional,
    scalar,
    shape,
    split_constant,
)
from tosmith.repair.rewrite import rewrite

_DEEPEST = 6


@dataclass(frozen=True)
class _Term:
    """factor × x or its mean × 1/deviation, where either of the last two may be missing."""

    factor: Array
    data: ir.Value | None = None
    variance: ir.Value | None = None  # with its epsilon


@rewrite("Add", "Sub", "Mul", "Div")
def rebuild_layer_norm(node: ir.Node, edit: Editor) -> ir.Value | None:
    """(x − mean)/√(variance + ε)·scale + bias, multiplied out or not → LayerNormalization"""
    y = node.outputs[0]
    variance = _first_variance(y, _DEEPEST) if is_float(y) else None
    moments = variance and _moments(variance)
    if not moments:
        return None
    x, mean, axis, epsilon = moments
    terms = _terms(y, (x, mean), _DEEPEST)
    if terms is None or shape(x) != shape(y):
        return None
    sums: dict[tuple[ir.Value | None, ir.Value | None], Array] = {}
    for term in terms:
        sums[term.data, term.variance] = sums.get((term.data, term.variance), 0) + term.factor
    scale, of_mean = sums.pop((x, variance), None), sums.pop((mean, variance), None)
    bias = sums.pop((None, None), np.zeros(()))
    if sums or scale is None or of_mean is None or (scale + of_mean).any():
        return None
    weights = [like(x, data) for data in (scale, bias)]
    if any(max(data.shape[:axis], default=1) > 1 for data in weights) or not edit.has("LayerNormalization"):
        return None
    scale, bias = (np.broadcast_to(data[(0,) * axis], shape(x)[axis:]) for data in weights)
    return edit.op("LayerNormalization", x, scale, bias, axis=axis - len(shape(x)), epsilon=epsilon)


@rewrite("LayerNormalization")
def split_layer_norm(node: ir.Node, edit: Editor) -> ir.Value | None:
    """LayerNormalization → (x − mean)/√(variance + ε)·scale + bias"""
    x, attrs = operands(node)[0], attributes(node)
    rank = like(x, 0).ndim
    axes = list(range(attrs.get("axis", -1) % rank - rank, 0))
    is_half = x.dtype == ir.DataType.FLOAT16  # its squares would overflow
    wide = edit.op("Cast", x, to=int(ir.DataType.FLOAT)) if is_half else x
    epsilon = np.array(attrs.get("epsilon", 1e-5), np.float32 if is_half else like(x, 0).dtype)

    def mean(data: ir.Value) -> ir.Value:
        if edit.opset < 18:
            return edit.op("ReduceMean", data, axes=axes)
        return edit.op("ReduceMean", data, np.array(axes, np.int64))

    centred = edit.op("Sub", wide, mean(wide))
    variance = mean(edit.op("Pow", centred, np.array(2, epsilon.dtype)))
    y = edit.op("Div", centred, edit.op("Sqrt", edit.op("Add", variance, epsilon)))
    y = edit.op("Mul", edit.op("Cast", y, to=int(ir.DataType.FLOAT16)) if is_half else y, node.inputs[1])
    return y if optional(node, 2) is None else edit.op("Add", y, node.inputs[2])


def reduced_axes(node: ir.Node) -> list[int] | None:
    """Sorted and not negative. None if they are computed, or if the node reduces nothing."""
    rank, attrs, given = len(shape(node.inputs[0])), attributes(node), optional(node, 1)
    axes = attrs.get("axes", ()) if given is None else constant(given)
    if axes is None or (not len(axes) and attrs.get("noop_with_empty_axes")):
        return None
    return sorted(int(axis) % rank for axis in axes) or list(range(rank))


def _uncast(y: ir.Value) -> ir.Value:
    cast = made_by(y, "Cast")
    return operands(cast)[0] if cast and operands(cast)[0].dtype == y.dtype else y


def _first_variance(y: ir.Value, depth: int) -> ir.Value | None:
    if root := made_by(y, "Sqrt"):
        return root.inputs[0]
    node = made_by(y, "Add", "Sub", "Mul", "Div", "Reciprocal", "Neg", "Pow") if depth else None
    if node and node.op_type == "Pow":
        return node.inputs[0] if scalar(node.inputs[1]) == -0.5 else None
    found = (_first_variance(x, depth - 1) for x in reversed(operands(node))) if node else ()
    return next(filter(None, found), None)


def _mean_of(y: ir.Value) -> tuple[ir.Value, int] | None:
    """The data, and the first of the last axes that it is averaged over."""
    node = made_by(y, "ReduceMean", "GlobalAveragePool")
    if node is None or not attributes(node).get("keepdims", 1):
        return None
    x = _uncast(operands(node)[0])
    rank = len(shape(x))
    axes = reduced_axes(node) if node.op_type == "ReduceMean" else list(range(2, rank))
    return (x, axes[0]) if axes and axes == list(range(axes[0], rank)) else None


def _moments(variance: ir.Value) -> tuple[ir.Value, ir.Value, int, float] | None:
    """x, its mean, the axis and epsilon, if this is mean((x − mean(x))²) + epsilon."""
    add = made_by(variance, "Add")
    parts = add and split_constant(add)
    averaged = _mean_of(parts[0]) if parts and parts[1].size == 1 else None
    square = made_by(averaged[0], "Pow", "Mul") if averaged else None
    if not parts or not averaged or square is None:
        return None
    base, other = operands(square)
    difference = made_by(_uncast(base), "Sub")
    if difference is None or not (other is base if square.op_type == "Mul" else scalar(other) == 2):
        return None
    for x, mean in (operands(difference), reversed(operands(difference))):
        if _mean_of(mean) == (x, averaged[1]):
            return x, mean, averaged[1], float(parts[1].item())
    return None


def _terms(y: ir.Value, atoms: tuple[ir.Value, ir.Value], depth: int) -> list[_Term] | None:
    """The expression, multiplied out."""
    one, y = np.ones(()), _uncast(y)
    if y in atoms:
        return [_Term(one, y)]
    if (data := constant(y)) is not None:
        return [_Term(data.astype(np.float64))]
    node = made_by(y, "Add", "Sub", "Mul", "Div", "Reciprocal", "Neg", "Pow") if depth else None
    if node is None:
        return None
    op, first, last = node.op_type, operands(node)[0], operands(node)[-1]
    if op == "Pow":
        return [_Term(one, None, first)] if scalar(last) == -0.5 else None
    left = [_Term(one)] if op == "Reciprocal" else _terms(first, atoms, depth - 1)
    if op in ("Div", "Reciprocal"):
        root = made_by(last, "Sqrt")
        right = [_Term(one, None, root.inputs[0])] if root else None
    else:
        right = [_Term(-one)] if op == "Neg" else left and _terms(last, atoms, depth - 1)
    if not left or not right:
        return None
    if op in ("Add", "Sub"):
        return left + [_Term(t.factor * (1 if op == "Add" else -1), t.data, t.variance) for t in right]
    pairs = [(a, b) for a in left for b in right]
    if any((a.data and b.data) or (a.variance and b.variance) for a, b in pairs):
        return None
    return [_Term(a.factor * b.factor, a.data or b.data, a.variance or b.variance) for a, b in pairs]
