"""Normal forms of elementwise arithmetic, so that a pattern is found however an exporter spelled it."""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from tosmith.repair.editing import attributes, made_by, operands, optional, scalar, shape, split_constant

_DEEPEST = 6


def near(a: float, b: float) -> bool:
    """Equal but for the rounding of float32 constants."""
    return math.isclose(a, b, rel_tol=2e-6, abs_tol=1e-12)


def scalar_step(y: ir.Value) -> tuple[ir.Value, float, float] | None:
    """(x, a, b), if one node computes y as a·x + b with plain numbers and keeps the shape."""
    node = made_by(y, "Add", "Sub", "Mul", "Div")
    if node is None or (parts := split_constant(node)) is None:
        return None
    x, comes_first = parts[0], parts[0] is node.inputs[0]
    k = scalar(node.inputs[1 if comes_first else 0])
    if k is None or not math.isfinite(k) or shape(x) != shape(y):
        return None
    match node.op_type:
        case "Add":
            return x, 1, k
        case "Mul":
            return x, k, 0
        case "Sub":
            return (x, 1, -k) if comes_first else (x, -1, k)
    return (x, 1 / k, 0) if comes_first and k else None


def affine_in(y: ir.Value, x: ir.Value) -> tuple[float, float] | None:
    """(a, b), if y is a·x + b."""
    a, b = 1.0, 0.0
    for _ in range(_DEEPEST):
        if y is x:
            return a, b
        if (step := scalar_step(y)) is None:
            break
        y, a, b = step[0], a * step[1], a * step[2] + b
    return None


def scaled(y: ir.Value) -> list[tuple[float, ir.Value]]:
    """Every way to read y as k·x, the shortest first."""
    readings = [(1.0, y)]
    while len(readings) < _DEEPEST and (step := scalar_step(readings[-1][1])) and step[2] == 0:
        readings.append((readings[-1][0] * step[1], step[0]))
    return readings


def gatings(y: ir.Value) -> list[tuple[float, ir.Value, ir.Value]]:
    """Every way to read y as k·x·gate."""
    k, bare = scaled(y)[-1]
    product = made_by(bare, "Mul")
    if product is None:
        return []
    pairs = (operands(product), operands(product)[::-1])
    return [
        (k * inner * outer, x, gate)
        for left, right in pairs
        for inner, x in scaled(left)
        for outer, gate in scaled(right)[-1:]
    ]


@dataclass(frozen=True)
class Clamp:
    x: ir.Value
    low: float
    high: float


def clamp(y: ir.Value) -> Clamp | None:
    """Clip, or Relu, Max and Min with plain numbers, one or two deep."""
    if (outer := _one_clamp(y)) is None:
        return None
    inner = _one_clamp(outer.x)
    if inner is None or max(inner.low, outer.low) > min(inner.high, outer.high):
        return outer
    return Clamp(inner.x, max(inner.low, outer.low), min(inner.high, outer.high))


def clip_bounds(node: ir.Node) -> tuple[float, float] | None:
    """None if a bound is computed. The type's largest number stands for no bound."""
    attrs, bounds = attributes(node), []
    for position, name, default in ((1, "min", -math.inf), (2, "max", math.inf)):
        given = optional(node, position)
        bound = attrs.get(name, default) if given is None else scalar(given)
        if bound is None:
            return None
        bounds.append(math.copysign(math.inf, bound) if abs(bound) >= np.finfo(np.float32).max else bound)
    return bounds[0], bounds[1]


def _one_clamp(y: ir.Value) -> Clamp | None:
    if node := made_by(y, "Relu"):
        return Clamp(operands(node)[0], 0, math.inf)
    if (node := made_by(y, "Clip")) and (bounds := clip_bounds(node)):
        # Crossed bounds give the upper one everywhere, which is no ramp.
        return Clamp(operands(node)[0], *bounds) if bounds[0] <= bounds[1] else None
    if (node := made_by(y, "Max", "Min")) and (parts := split_constant(node)):
        x, bound = parts
        if bound.size == 1 and shape(x) == shape(y):
            k = float(bound.item())
            return Clamp(x, k, math.inf) if node.op_type == "Max" else Clamp(x, -math.inf, k)
    return None
