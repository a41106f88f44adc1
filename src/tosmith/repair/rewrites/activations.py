"""HardSwish, HardSigmoid and GELU: from their pieces, and into the pieces that a target takes."""

import math

import numpy as np
import onnx_ir as ir

from tosmith.repair.editing import Editor, attributes, is_float, like, made_by, operands, scalar, shape
from tosmith.repair.rewrite import rewrite
from tosmith.repair.rewrites.algebra import affine_in, clamp, gatings, near, scalar_step, scaled

_TANH_SCALE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


@rewrite("Mul", "Div")
def rebuild_hard_swish(node: ir.Node, edit: Editor) -> ir.Value | None:
    """x·clip(x + 3, 0, 6)/6 → HardSwish(x)"""
    found = _hard_gating(node)
    if found and near(found[1], 1 / 6) and near(found[2], 0.5) and edit.has("HardSwish"):
        return edit.op("HardSwish", found[0])
    return None


@rewrite("Mul", "Div")
def rebuild_hard_gate(node: ir.Node, edit: Editor) -> ir.Value | None:
    """x·clip(x + 3, 0, 6)/6 → x·HardSigmoid(x)"""
    found = _hard_gating(node)
    if found is None or any(made_by(x, "HardSigmoid") for x in node.inputs):
        return None
    x, alpha, beta = found
    return edit.op("Mul", x, edit.op("HardSigmoid", x, alpha=alpha, beta=beta))


@rewrite("Mul", "Div")
def rebuild_hard_sigmoid(node: ir.Node, edit: Editor) -> ir.Value | None:
    """clip(x + 3, 0, 6)/6 → HardSigmoid(x)"""
    k, gate = scaled(node.outputs[0])[-1]
    bounded = clamp(gate)
    if not is_float(gate) or bounded is None or bounded.low != 0 or not near(k * bounded.high, 1):
        return None
    x, a, b = scalar_step(bounded.x) or (bounded.x, 1, 0)
    return edit.op("HardSigmoid", x, alpha=float(a * k), beta=float(b * k))


@rewrite("HardSwish")
def split_hard_swish(node: ir.Node, edit: Editor) -> ir.Value | None:
    """HardSwish(x) → x·HardSigmoid(x)"""
    (x,) = operands(node)
    return edit.op("Mul", x, edit.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))


@rewrite("HardSigmoid", "HardSwish")
def hard_sigmoid_to_clip(node: ir.Node, edit: Editor) -> ir.Value | None:
    """HardSigmoid(x) → clip(a·x + b, 0, 1)"""
    (x,) = operands(node)
    attrs = {"alpha": 1 / 6} if node.op_type == "HardSwish" else attributes(node)
    line = edit.op("Mul", x, like(x, attrs.get("alpha", 0.2)))
    line = edit.op("Add", line, like(x, attrs.get("beta", 0.5)))
    if edit.opset < 11:
        gate = edit.op("Clip", line, min=0.0, max=1.0)
    else:
        gate = edit.op("Clip", line, like(x, 0).reshape(()), like(x, 1).reshape(()))
    return edit.op("Mul", x, gate) if node.op_type == "HardSwish" else gate


@rewrite("Mul", "Div")
def rebuild_gelu(node: ir.Node, edit: Editor) -> ir.Value | None:
    """x·(1 + erf(x/√2))/2, or its tanh form → Gelu(x)"""
    found = _gelu(node)
    return edit.op("Gelu", found[0], approximate=found[1]) if found and edit.has("Gelu") else None


@rewrite("Mul", "Div", "Gelu")
def respell_gelu(node: ir.Node, edit: Editor) -> ir.Value | None:
    """GELU, whole or in any spelling → Div, Erf, Add, Mul, Mul, as PyTorch exports it"""
    if node.op_type == "Gelu":
        return gelu_in_pieces(edit, operands(node)[0], attributes(node).get("approximate", "none"))
    found = _gelu(node)
    return gelu_in_pieces(edit, *found) if found else None


def gelu_in_pieces(edit: Editor, x: ir.Value, approximate: str) -> ir.Value:
    if approximate == "tanh":
        square = edit.op("Mul", edit.op("Mul", x, x), like(x, _TANH_SCALE * _TANH_CUBIC))
        curve = edit.op("Tanh", edit.op("Mul", x, edit.op("Add", square, like(x, _TANH_SCALE))))
    else:
        curve = edit.op("Erf", edit.op("Div", x, like(x, math.sqrt(2))))
    return edit.op("Mul", edit.op("Mul", x, edit.op("Add", curve, like(x, 1))), like(x, 0.5))


def _hard_gating(node: ir.Node) -> tuple[ir.Value, float, float] | None:
    """(x, a, b), if the node computes x·clip(a·x + b, 0, 1)."""
    for k, x, gate in gatings(node.outputs[0]) if is_float(node.outputs[0]) else ():
        if (hard := made_by(gate, "HardSigmoid")) and hard.inputs[0] is x and near(k, 1):
            return x, attributes(hard).get("alpha", 0.2), attributes(hard).get("beta", 0.5)
        bounded = clamp(gate)
        line = bounded and affine_in(bounded.x, x)
        if bounded and line and bounded.low == 0 and near(k * bounded.high, 1):
            return x, line[0] * k, line[1] * k
    return None


def _gelu(node: ir.Node) -> tuple[ir.Value, str] | None:
    for k, x, gate in gatings(node.outputs[0]):
        curve, a, b = gate, k, 0.0
        while not made_by(curve, "Erf", "Tanh") and (step := scalar_step(curve)):
            curve, a, b = step[0], a * step[1], a * step[2] + b
        if (last := made_by(curve, "Erf", "Tanh")) and near(abs(a), 0.5) and near(b, 0.5):
            is_erf = last.op_type == "Erf"
            wanted = [0, math.sqrt(0.5)] if is_erf else [0, _TANH_SCALE, 0, _TANH_SCALE * _TANH_CUBIC]
            found = _polynomial(operands(last)[0], x)
            # Both curves are odd, and erfc(−u) is exported as 1 − erf(−u).
            terms = [] if found is None else [math.copysign(1, a) * float(c) for c in found.coef]
            if len(terms) == len(wanted) and all(map(near, terms, wanted)):
                return x, "none" if is_erf else "tanh"
    return None


def _polynomial(y: ir.Value, x: ir.Value, depth: int = 7) -> np.polynomial.Polynomial | None:
    if y is x:
        return np.polynomial.Polynomial([0, 1])
    node = made_by(y, "Add", "Sub", "Mul", "Div", "Neg", "Pow")
    if node is None or not depth or shape(y) != shape(x):
        return None
    if step := scalar_step(y):
        inner = _polynomial(step[0], x, depth - 1)
        return None if inner is None else inner * step[1] + step[2]
    if (a := _polynomial(operands(node)[0], x, depth - 1)) is None:
        return None
    if node.op_type == "Neg":
        return -a
    if node.op_type == "Pow":
        return {2.0: a * a, 3.0: a * a * a}.get(scalar(node.inputs[1]) or 0)
    b = _polynomial(operands(node)[1], x, depth - 1)
    return None if b is None else {"Add": a + b, "Sub": a - b, "Mul": a * b}.get(node.op_type)
