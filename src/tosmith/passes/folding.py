"""Constant pads, scales and shifts go into the convolution, product or arithmetic beside them."""

from typing import NamedTuple

import numpy as np

from tosmith import ops
from tosmith.ir import Level, Node, Value, tosa
from tosmith.ir.families import CONVOLUTIONS, FORWARD_CONVOLUTIONS
from tosmith.ir.operators.layout import pairs
from tosmith.passes.axes import matching_axes
from tosmith.passes.engine import absorbing, rewrite, used_once

# A scale beyond this, or a shift that much larger than another, is there to steer overflow or rounding.
_EXTREME_SCALE = 2.0**30
_EXTREME_RATIO = 2.0**10
# Spreading a scale over (x − mean) costs this many times float32's rounding error at most.
_LARGEST_SPREAD_SHIFT = 64


class _Step(NamedTuple):
    """`node` is x × by, or x + by."""

    node: Node
    x: Value
    by: Value


def _step(value: Value, scaling: bool) -> _Step | None:
    """Narrow floats are left alone: their constants would overflow or lose bits when merged."""
    node = value.made_by(tosa.MUL) if scaling else value.made_by(tosa.ADD, tosa.SUB)
    if not node or not value.dtype.is_float or value.dtype.bits < 32:
        return None
    for x, by in [node.inputs] if node.op is tosa.SUB else [node.inputs, node.inputs[::-1]]:
        if x.type == value.type and _is_finite(by):
            return _Step(node, x, -by if node.op is tosa.SUB else by)
    return None


def _scale(value: Value) -> _Step | None:
    return _step(value, scaling=True)


def _shift(value: Value) -> _Step | None:
    return _step(value, scaling=False)


def _only_for(later: _Step | None, scaling: bool) -> _Step | None:
    """The step before `later`, if nothing else reads it and their constants merge without growing."""
    earlier = _step(later.x, scaling) if later and used_once(later.x) else None
    if not (earlier and later):
        return None
    shapes = earlier.by.shape, later.by.shape
    return earlier if ops.broadcast_shapes(*shapes) in shapes else None


def _is_finite(x: Value) -> bool:
    return x.data is not None and bool(np.isfinite(x.data).all())


def _largest(x: Value) -> float:
    assert x.data is not None
    return float(np.abs(x.data).max())


def _are_moderate(*scales: Value) -> bool:
    return all(1 / _EXTREME_SCALE <= _largest(scale) <= _EXTREME_SCALE for scale in scales)


@rewrite(tosa.MUL)
def merge_scales(node: Node) -> Value | None:
    """x × a × b → x × ab"""
    second = _scale(node.output)
    first = _only_for(second, scaling=True)
    if not (first and second and _are_moderate(first.by, second.by)):
        return None
    with absorbing(first.node):
        return first.x * (first.by * second.by)


@rewrite(tosa.ADD, tosa.SUB)
def merge_shifts(node: Node) -> Value | None:
    """x + a + b → x + (a + b)"""
    second = _shift(node.output)
    first = _only_for(second, scaling=False)
    if not (first and second and _is_finite(total := first.by + second.by)):
        return None
    if _largest(first.by) > _EXTREME_RATIO * min(_largest(total), _largest(second.by)):
        return None
    with absorbing(first.node):
        return first.x + total


@rewrite(tosa.MUL)
def spread_last_scale(node: Node) -> Value | None:
    """(x × a + b) × c → x × ac + bc"""
    last = _scale(node.output)
    shift = _only_for(last, scaling=False)
    first = _only_for(shift, scaling=True)
    if not (first and shift and last and _are_moderate(first.by, shift.by, last.by)):
        return None
    with absorbing(first.node, shift.node):
        return first.x * first.by * last.by + shift.by * last.by


@rewrite(tosa.ADD, tosa.SUB)
def spread_middle_scale(node: Node) -> Value | None:
    """(x + a) × b + c → x × b + (ab + c)"""
    last = _shift(node.output)
    scale = _only_for(last, scaling=True)
    first = _only_for(scale, scaling=False)
    if not (first and scale and last and _largest(spread := first.by * scale.by) <= _LARGEST_SPREAD_SHIFT):
        return None
    with absorbing(first.node, scale.node):
        return first.x * scale.by + (spread + last.by)


@rewrite(tosa.ADD, tosa.MUL, tosa.SUB)
def fold_into_convolution(node: Node) -> Value | None:
    """conv(x, w, b) × s → conv(x, ws, bs), conv(x, w, b) + t → conv(x, w, b + t), and t − conv likewise"""
    side = int(node.input.data is not None)
    value, other = node.inputs[side], node.inputs[1 - side]
    conv = value.made_by(*CONVOLUTIONS)
    if not (conv and used_once(value) and value.type == node.output.type and other.size == other.shape[-1]):
        return None
    x, weight, bias = conv.inputs
    if not weight.dtype.is_float or weight.dtype.bits < 32 or weight.dtype is not value.dtype:
        return None
    if weight.data is None or bias.data is None or not _is_finite(other):
        return None
    vector = ops.reshape(other, [-1])
    bias = node.op(*((vector, bias) if side else (bias, vector)))
    if node.op is tosa.MUL:
        last = conv.op is tosa.DEPTHWISE_CONV2D
        shape = weight.shape[2:] if last else (weight.shape[0], *[1] * (weight.rank - 1))
        weight = weight * ops.reshape(ops.broadcast_to(vector, value.shape[-1:]), shape)
    elif node.op is tosa.SUB and side:
        weight = -weight
    if not (_is_finite(weight) and _is_finite(bias)):
        return None
    with absorbing(conv):
        return conv.op(x, weight, bias, **conv.attrs)


@rewrite(tosa.MUL)
def fold_into_matmul(node: Node) -> Value | None:
    """(x @ w + b) × s → x @ ws + bs, with or without b"""
    scale = _scale(node.output)
    if not (scale and used_once(scale.x)):
        return None
    shift = _only_for(scale, scaling=False)
    product = (shift or scale).x
    matmul = product.made_by(tosa.MATMUL)
    if not (matmul and used_once(product) and scale.by.shape[1] == 1):
        return None
    x, weight = matmul.inputs
    if not used_once(weight):  # each step of an unrolled loop would get its own copy
        return None
    if (
        weight.data is None
        or weight.dtype is not product.dtype
        or not _is_finite(weight := weight * scale.by)
    ):
        return None
    with absorbing(matmul, *([shift.node] if shift else [])):
        product = tosa.MATMUL(x, weight, **matmul.attrs)
        return product + shift.by * scale.by if shift else product


class _Padded(NamedTuple):
    """`pad` adds `widths` to `inside`."""

    pad: Node
    inside: Value
    widths: list[tuple[int, int]]


def _padded(x: Value, relabelings: int = 3) -> _Padded | None:
    """Looks through the transpose of a model's input, and the reshapes of a 1-D convolution."""
    if pad := x.made_by(tosa.PAD):
        return _Padded(pad, pad.input, pairs(pad.attrs["padding"]))
    node = x.made_by(tosa.RESHAPE, tosa.TRANSPOSE)
    if not (node and relabelings and used_once(x) and (found := _padded(node.input, relabelings - 1))):
        return None
    if node.op is tosa.TRANSPOSE:
        widths = [found.widths[axis] for axis in node.attrs["perms"]]
        return _Padded(found.pad, node.remake(found.inside)[0], widths)
    widths = [(0, 0)] * x.rank
    for old, new in matching_axes(node.input.shape, x.shape):
        if len(old) == len(new) == 1:
            widths[new[0]] = found.widths[old[0]]
        elif any(any(found.widths[axis]) for axis in old):
            return None
    shape = [dim - sum(pair) for dim, pair in zip(x.shape, widths, strict=True)]
    return _Padded(found.pad, node.remake(found.inside, shape=shape)[0], widths)


@rewrite(*FORWARD_CONVOLUTIONS)
def fold_pad_into_convolution(node: Node) -> Value | None:
    """conv(pad(x, p, zero point), q) → conv(x, p + q)"""
    found = _padded(node.input)
    if not found or not found.inside.size or found.pad.attrs["pad_const"] != node.attrs["input_zp"]:
        return None
    pad = np.ravel(found.widths[1:-1]) + node.attrs["pad"]
    if any(found.widths[0] + found.widths[-1]) or pad.max() > Level.KERNEL:
        return None
    with absorbing(found.pad):
        return node.op(found.inside, *node.inputs[1:], **{**node.attrs, "pad": pad})


MERGING_CONSTANTS = (merge_scales, merge_shifts, spread_last_scale, spread_middle_scale)
FOLDING = (fold_pad_into_convolution, fold_into_convolution, fold_into_matmul)
