"""PRelu from its pieces.

Exporters spell it in many ways, so none is matched. Each piece is followed as a function that is p·x above
zero and n·x below it, and whatever ends with p = 1 is a PRelu.
"""

import math

import numpy as np
import onnx_ir as ir

from tosmith.ir import Array
from tosmith.repair.editing import (
    Editor,
    attributes,
    constant,
    is_float,
    is_standard,
    like,
    made_by,
    operands,
    scalar,
    shape,
    split_constant,
)
from tosmith.repair.rewrite import rewrite
from tosmith.repair.rewrites.algebra import clip_bounds

Slopes = tuple[Array, Array]  # above zero, and below

_DEEPEST = 6
_ZERO: Slopes = (np.zeros(()), np.zeros(()))


@rewrite("Add", "Sum", "Sub", "Max", "Min", "Where")
def rebuild_prelu(node: ir.Node, edit: Editor) -> ir.Value | None:
    """relu(x) − a·relu(−x), in any spelling → PRelu(x, a)"""
    y = node.outputs[0]
    for x in _ancestors(y) if is_float(y) else ():
        slopes = _slopes(y, x, _DEEPEST)
        is_bent = slopes is not None and (slopes[1] != 1).any()
        if slopes and is_bent and (slopes[0] == 1).all() and shape(x) == shape(y):
            slope = like(x, slopes[1])
            # C×1×1 is how a slope for each channel is usually written.
            return edit.op("PRelu", x, slope[0] if slope.ndim > 1 and len(slope) == 1 else slope)
    return None


@rewrite("LeakyRelu")
def leaky_relu_to_prelu(node: ir.Node, edit: Editor) -> ir.Value | None:
    """LeakyRelu(x, a) → PRelu(x, a)"""
    (x,) = operands(node)
    return edit.op("PRelu", x, like(x, attributes(node).get("alpha", 0.01)))


def _ancestors(y: ir.Value) -> list[ir.Value]:
    found: dict[ir.Value, None] = {}
    level = [y]
    for _ in range(_DEEPEST):
        sources = [node for value in level if (node := value.producer()) and len(node.inputs) <= 3]
        level = [x for node in sources for x in operands(node) if x.const_value is None and x not in found]
        found |= dict.fromkeys(level)
    return list(found)


def _slopes(y: ir.Value, x: ir.Value, depth: int) -> Slopes | None:
    if y is x:
        return np.ones(()), np.ones(())
    if scalar(y) == 0:
        return _ZERO
    node = y.producer()
    if node is None or not depth or not is_standard(node):
        return None
    op, inputs = node.op_type, operands(node)
    if op in ("Mul", "Div"):
        parts = split_constant(node)
        if parts is None or (op == "Div" and (parts[0] is not inputs[0] or not parts[1].all())):
            return None
        factor = parts[1].astype(np.float64) ** (1 if op == "Mul" else -1)
        inner = _slopes(parts[0], x, depth - 1)
        return inner and (inner[0] * factor, inner[1] * factor)
    if op in ("Relu", "Neg", "Abs", "Clip", "PRelu"):
        inner = _slopes(inputs[0], x, depth - 1)
        return inner and _unary(node, inner)
    if op == "Where" or (op in ("Add", "Sum", "Sub", "Max", "Min") and len(inputs) == 2):
        a = _slopes(inputs[-2], x, depth - 1)
        b = a and _slopes(inputs[-1], x, depth - 1)
        return a and b and (_chosen(inputs[0], x, a, b) if op == "Where" else _binary(op, a, b))
    return None


def _unary(node: ir.Node, a: Slopes) -> Slopes | None:
    match node.op_type:
        case "Neg":
            return -a[0], -a[1]
        case "Abs":
            return np.abs(a[0]), -np.abs(a[1])
        case "PRelu":
            k = constant(node.inputs[1])
            return None if k is None else (np.where(a[0] < 0, k, 1) * a[0], np.where(a[1] > 0, k, 1) * a[1])
    bounds = (0, math.inf) if node.op_type == "Relu" else clip_bounds(node)
    if bounds not in ((0, math.inf), (-math.inf, 0)):
        return None
    return _binary("Max" if bounds == (0, math.inf) else "Min", a, _ZERO)


def _binary(op: str, a: Slopes, b: Slopes) -> Slopes:
    above, below = {
        "Add": (np.add, np.add),
        "Sum": (np.add, np.add),
        "Sub": (np.subtract, np.subtract),
        "Max": (np.maximum, np.minimum),
        "Min": (np.minimum, np.maximum),
    }[op]
    return above(a[0], b[0]), below(a[1], b[1])


def _chosen(condition: ir.Value, x: ir.Value, a: Slopes, b: Slopes) -> Slopes | None:
    test = made_by(condition, "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
    parts = test and split_constant(test)
    if test is None or not parts or parts[0] is not x or parts[1].any():
        return None
    is_true_above = test.op_type.startswith("Greater") == (test.inputs[0] is x)
    return (a[0], b[1]) if is_true_above else (b[0], a[1])
