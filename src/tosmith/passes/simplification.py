"""Nodes that do nothing, and neighbours that can be one. None of these changes a result's rounding."""

import math

import numpy as np

from tosmith import ops
from tosmith.ir import DType, Node, Value, tosa
from tosmith.ir.operators.layout import pairs
from tosmith.passes.engine import absorbing, rewrite, used_once


def scalar(x: Value) -> float | None:
    """The one number that a constant holds throughout."""
    if x.data is None or not x.size:
        return None
    first = x.data.flat[0]
    return first.item() if x.size == 1 or (x.data.flat[-1] == first and np.all(x.data == first)) else None


@rewrite(tosa.CAST, tosa.CONCAT, tosa.IDENTITY, tosa.PAD, tosa.RESHAPE, tosa.SLICE, tosa.TILE)
def drop_idle_move(node: Node) -> Value | None:
    """f(x) → x, where f changes neither type nor shape"""
    return node.input if node.input.type == node.output.type else None


@rewrite(tosa.TRANSPOSE)
def drop_idle_transpose(node: Node) -> Value | None:
    """transpose(x, (0, 1, …)) → x"""
    return node.input if node.attrs["perms"] == tuple(range(node.input.rank)) else None


@rewrite(tosa.ADD, tosa.MUL, tosa.SUB)
def drop_neutral_operand(node: Node) -> Value | None:
    """x × 1, x + 0, x − 0 → x"""
    neutral = 1 if node.op is tosa.MUL else 0
    for x, other in [node.inputs] if node.op is tosa.SUB else [node.inputs, node.inputs[::-1]]:
        if x.type == node.output.type and scalar(other) == neutral and not node.attrs.get("shift"):
            return x
    return None


@rewrite(tosa.RESHAPE)
def merge_reshapes(node: Node) -> Value | None:
    """reshape(reshape(x, s), t) → reshape(x, t)"""
    if not (inner := node.input.made_by(tosa.RESHAPE)):
        return None
    with absorbing(inner):
        return ops.reshape(inner.input, node.output.shape)


@rewrite(tosa.TRANSPOSE)
def merge_transposes(node: Node) -> Value | None:
    """transpose(transpose(x, p), q) → transpose(x, p∘q)"""
    if not (inner := node.input.made_by(tosa.TRANSPOSE)):
        return None
    with absorbing(inner):
        return ops.transpose(inner.input, [inner.attrs["perms"][axis] for axis in node.attrs["perms"]])


@rewrite(tosa.SLICE)
def merge_slices(node: Node) -> Value | None:
    """x[a:][b : b + n] → x[a + b : a + b + n]"""
    if not (inner := node.input.made_by(tosa.SLICE)):
        return None
    start = np.add(inner.attrs["start"], node.attrs["start"])
    with absorbing(inner):
        return tosa.SLICE(inner.input, start=start, size=node.output.shape)


@rewrite(tosa.SLICE)
def slice_before_pad(node: Node) -> Value | None:
    """slice(pad(x)) → pad(slice(x)), which leaves the pad where a convolution can take it"""
    inner = node.input.made_by(tosa.PAD)
    if not inner or not used_once(node.input) or inner.input.made_by(tosa.PAD):  # or it could cascade
        return None
    kept = zip(node.input.shape, node.attrs["start"], node.output.shape, strict=True)
    widths = [
        (before - start, after - (dim - start - size))
        for (before, after), (dim, start, size) in zip(pairs(inner.attrs["padding"]), kept, strict=True)
    ]
    with absorbing(inner):
        return ops.pad(inner.input, widths, inner.attrs["pad_const"])


@rewrite(tosa.PAD)
def merge_pads(node: Node) -> Value | None:
    """pad(pad(x, p, c), q, c) → pad(x, p + q, c)"""
    inner, fill = node.input.made_by(tosa.PAD), node.attrs["pad_const"]
    if not inner or not used_once(node.input) or repr(inner.attrs["pad_const"]) != repr(fill):
        return None
    with absorbing(inner):
        return tosa.PAD(
            inner.input, padding=np.add(inner.attrs["padding"], node.attrs["padding"]), pad_const=fill
        )


@rewrite(tosa.MAXIMUM, tosa.MINIMUM)
def bound_as_clamp(node: Node) -> Value | None:
    """maximum(x, c) → clamp(x, c, ∞), and minimum(x, c) → clamp(x, −∞, c)"""
    dtype = node.output.dtype
    if node.attrs["nan_mode"] != "PROPAGATE" or not (dtype.is_float or dtype is DType.INT8):
        return None
    for x, other in (node.inputs, node.inputs[::-1]):
        if x.type == node.output.type and (bound := scalar(other)) is not None and not math.isnan(bound):
            return ops.clamp(x, low=bound) if node.op is tosa.MAXIMUM else ops.clamp(x, high=bound)
    return None


@rewrite(tosa.CLAMP)
def merge_clamps(node: Node) -> Value | None:
    """clamp(clamp(x, a, b), c, d) → clamp(x, clamp(a, c, d), clamp(b, c, d))"""
    inner = node.input.made_by(tosa.CLAMP)
    if not inner or not used_once(node.input) or "IGNORE" in (n.attrs["nan_mode"] for n in (inner, node)):
        return None
    low, high = node.attrs["min_val"], node.attrs["max_val"]
    bounds = {name: min(max(inner.attrs[name], low), high) for name in ("min_val", "max_val")}
    with absorbing(inner):
        return tosa.CLAMP(inner.input, **bounds)


@rewrite(tosa.CAST)
def drop_cast_round_trip(node: Node) -> Value | None:
    """cast(cast(x, wider), type of x) → x"""
    inner = node.input.made_by(tosa.CAST)
    narrow, wide = node.output.dtype, node.input.dtype
    if not inner or inner.input.dtype is not narrow:
        return None
    if narrow.is_float:
        lossless = wide.is_float and wide.bits > narrow.bits
    elif wide.is_float:
        lossless = narrow is DType.BOOL or 2 * narrow.bits <= wide.bits
    else:
        lossless = wide.is_integer and (narrow is DType.BOOL or wide.bits >= narrow.bits)
    return inner.input if lossless and DType.INT4 not in (narrow, wide) else None


@rewrite(ops.checked)
def drop_check_of_floats(node: Node) -> Value | None:
    """checked(x) → x, for a float that is about to become an integer"""
    return node.input if node.input.dtype.is_float else None


SIMPLIFICATIONS = (
    drop_idle_move, drop_idle_transpose, drop_neutral_operand, merge_reshapes, merge_transposes, merge_slices,
    slice_before_pad, merge_pads, bound_as_clamp, merge_clamps, drop_cast_round_trip,
)  # fmt: skip
