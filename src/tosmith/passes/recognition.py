"""Functions that a file spells out become composites again. Each spelling agrees on NaN and infinity."""

import math
from collections.abc import Iterator

import numpy as np

from tosmith import ops
from tosmith.ir import DType, Node, Shape, Value, tosa
from tosmith.ir.operators import (
    ADD,
    ERF,
    EXP,
    GREATER,
    GREATER_EQUAL,
    LOG,
    MUL,
    NEGATE,
    RECIPROCAL,
    REDUCE_SUM,
    RSQRT,
    SELECT,
    SUB,
    TANH,
)  # fmt: skip
from tosmith.passes.engine import absorbing, rewrite
from tosmith.passes.patterns import Clamped, Match, Pattern, is_about, matches
from tosmith.passes.simplification import scalar


def _found(pattern: Pattern, node: Node) -> Iterator[Match]:
    """The matches on floats in which "x" has the node's own type, and so is not broadcast."""
    if node.output.dtype.is_float:
        yield from (match for match in matches(pattern, node.output) if match["x"].type == node.output.type)


def _divided(a: Pattern, b: Pattern) -> Pattern:
    return [(ops.quotient, a, b), (MUL, a, [(RECIPROCAL, b), (ops.quotient, 1, b)])]


def _gated(gate: Pattern, factor: float) -> list[Pattern]:
    """x × gate × factor, however it is bracketed."""
    return [(MUL, (MUL, "x", gate), factor), (MUL, (MUL, "x", factor), gate), (MUL, "x", (MUL, gate, factor))]


_SLOPED = (MUL, "x", "slope")
_ABOVE = Clamped("x", 0, math.inf)
_BELOW = (MUL, Clamped("x", -math.inf, 0), "slope")
_MIRRORED = (MUL, Clamped([(NEGATE, "x"), (MUL, "x", -1), (SUB, 0, "x")], 0, math.inf), "slope")
_SELECTED = [(SELECT, (GREATER, 0, "x"), _SLOPED, "x"), (SELECT, (GREATER_EQUAL, "x", 0), "x", _SLOPED)]
# These multiply the slope by 0 for some x, so it must be finite. The number is the slope's sign.
_SPLIT: list[tuple[Pattern, int]] = [
    ([(ADD, _ABOVE, _BELOW), (SUB, _ABOVE, _MIRRORED), (SELECT, (GREATER, "x", 0), "x", _SLOPED)], 1),
    ((ADD, _ABOVE, _MIRRORED), -1),
]


@rewrite(ADD, SELECT, SUB)
def recognize_prelu(node: Node) -> Value | None:
    """x < 0 ? x × slope : x, and relu(x) − slope × relu(−x) → parametric_relu(x, slope)"""
    for match in _found(_SELECTED, node):
        with absorbing(*match.nodes):
            return ops.parametric_relu(match["x"], match["slope"])
    for pattern, sign in _SPLIT:
        for match in _found(pattern, node):
            if (slope := match["slope"]).data is not None and np.isfinite(slope.data).all():
                with absorbing(*match.nodes):
                    return ops.parametric_relu(match["x"], slope * sign)
    return None


_RAMP = [(ADD, (MUL, "x", 1 / 6), 0.5), (MUL, (ADD, "x", 3), 1 / 6)]
_HARD_SWISH = [(MUL, "x", Clamped(_RAMP, 0, 1)), *_gated(Clamped((ADD, "x", 3), 0, 6), 1 / 6)]


@rewrite(MUL)
def recognize_hard_swish(node: Node) -> Value | None:
    """x × clamp(x + 3, 0, 6) / 6 → hard_swish(x)"""
    for match in _found(_HARD_SWISH, node):
        with absorbing(*match.nodes):
            return ops.hard_swish(match["x"])
    return None


def _gelu(gate: Pattern) -> Pattern:
    return [(MUL, "x", (ADD, (MUL, gate, 0.5), 0.5)), *_gated((ADD, gate, 1), 0.5)]


_CUBIC, _TANH_SCALE = 0.044715, math.sqrt(2 / math.pi)
_SQUARE = (MUL, "x", "x")
_TANH_ARGUMENT = [
    (MUL, (ADD, "x", (MUL, (MUL, _SQUARE, "x"), _CUBIC)), _TANH_SCALE),
    (MUL, "x", (ADD, (MUL, _SQUARE, _CUBIC * _TANH_SCALE), _TANH_SCALE)),
    *_gated((ADD, _gated("x", _CUBIC), 1), _TANH_SCALE),
]
_GELU = {False: _gelu((ERF, (MUL, "x", math.sqrt(0.5)))), True: _gelu((TANH, _TANH_ARGUMENT))}


@rewrite(MUL)
def recognize_gelu(node: Node) -> Value | None:
    """x × (1 + erf(x / √2)) / 2, or its tanh form → gelu(x)"""
    for approximate, pattern in _GELU.items():
        for match in _found(pattern, node):
            with absorbing(*match.nodes):
                return ops.gelu(match["x"], approximate=approximate)
    return None


@rewrite(RECIPROCAL)
def recognize_square_root(node: Node) -> Value | None:
    """1 / rsqrt(x) → √x"""
    for match in _found((RECIPROCAL, (RSQRT, "x")), node):
        with absorbing(*match.nodes):
            return ops.square_root(match["x"])
    return None


_SHIFTED = (SUB, "x", (tosa.REDUCE_MAX, "x"))
_TOTAL = (REDUCE_SUM, (EXP, _SHIFTED))
_SOFTMAX = {False: _divided((EXP, _SHIFTED), _TOTAL), True: (SUB, _SHIFTED, (LOG, _TOTAL))}


@rewrite(MUL, SUB, ops.quotient)
def recognize_softmax(node: Node) -> Value | None:
    """exp(x − max x) / Σ exp(x − max x), or its logarithm → softmax_along(x)"""
    for log, pattern in _SOFTMAX.items():
        for match in _found(pattern, node):
            axes = {inner.attrs["axis"] for inner in match.nodes if "axis" in inner.attrs}
            if len(axes) == 1 and node.output.dtype is DType.FP32:
                with absorbing(*match.nodes):
                    return ops.softmax_along(match["x"], axis=axes.pop(), log=log)
    return None


_SPREAD = (ADD, (MUL, "sum", "share"), "epsilon")
_NORMALIZED = [(MUL, "x", (RSQRT, _SPREAD)), _divided("x", (ops.square_root, _SPREAD))]


@rewrite(MUL, ops.quotient)
def recognize_normalization(node: Node) -> Value | None:
    """d / √(mean(d²) + ε), where d is x or x − mean(x) → normalized(x)"""
    for match in _found(_NORMALIZED, node):
        x, epsilon = match["x"], scalar(match["epsilon"])
        squares, axes = _averaged(match)
        if not axes or epsilon is None or x.dtype is not DType.FP32:
            continue
        if not (square := next(matches(_SQUARE, squares, match), None)):
            continue
        for centering in matches((SUB, "x", (MUL, "sum", "share")), x):
            if _averaged(centering) == (centering["x"], axes):
                with absorbing(*centering.nodes, *square.nodes):
                    return ops.normalized(centering["x"], axes=axes, epsilon=epsilon, center=True)
        with absorbing(*square.nodes):
            return ops.normalized(x, axes=axes, epsilon=epsilon, center=False)
    return None


def _averaged(match: Match) -> tuple[Value, Shape]:
    """What "sum" × "share" is the mean of, and over which axes. There are none if it is no mean."""
    x, axes = match["sum"], set()
    while (node := x.made_by(REDUCE_SUM)) and node.attrs["axis"] not in axes:
        axes.add(node.attrs["axis"])
        x = node.input
    is_mean = is_about(match["share"], 1 / math.prod(x.shape[axis] for axis in axes))
    return x, tuple(sorted(axes)) if is_mean else ()


RECOGNITION = (
    recognize_prelu, recognize_hard_swish, recognize_gelu, recognize_square_root, recognize_softmax,
    recognize_normalization,
)  # fmt: skip
