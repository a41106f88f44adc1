"""Reshapes move out from between nodes that an engine could fuse."""

import math

from tosmith import ops
from tosmith.ir import Level, Node, Shape, Value, coming_from, tosa
from tosmith.passes.axes import around, matching_axes
from tosmith.passes.engine import absorbing, rewrite, used_once
from tosmith.passes.transposes import leading_operand

# A constant is repeated up to this many elements where its broadcast has no form in the other shape.
_LARGEST_REPEATED = 1 << 16
_REDUCTIONS = (
    tosa.REDUCE_ALL, tosa.REDUCE_ANY, tosa.REDUCE_MAX, tosa.REDUCE_MIN, tosa.REDUCE_PRODUCT, tosa.REDUCE_SUM,
)  # fmt: skip


@rewrite(where=lambda op: op.elementwise)
def sink_reshape(node: Node) -> Value | None:
    """f(reshape(x), y) → reshape(f(x, y′)), where y′ broadcasts to x as y does to its reshape"""
    reshape, shape = leading_operand(node).made_by(tosa.RESHAPE), node.output.shape
    if not reshape or reshape.output.shape != shape or any(x.rank != len(shape) for x in node.inputs):
        return None
    x = reshape.input
    if not x.node or x.rank > Level.RANK or (node.attrs.get("per_channel") and x.shape[-1:] != shape[-1:]):
        return None
    operands = [_broadcasting_to(y, shape, x.shape) for y in node.inputs]
    if None in operands:
        return None
    (result,) = node.remake(*filter(None, operands))
    with coming_from(reshape.origin):
        return ops.reshape(result, shape)


def _broadcasting_to(y: Value, old: Shape, new: Shape) -> Value | None:
    """`y`, which broadcasts to the shape `old`, for the same elements in the shape `new`."""
    repeated, dims = list(y.shape), [1] * len(new)
    for old_axes, new_axes in matching_axes(old, new):
        if any(y.shape[axis] != 1 for axis in old_axes):
            for axis in old_axes:
                repeated[axis] = old[axis]
            for axis in new_axes:
                dims[axis] = new[axis]
    if math.prod(repeated) > (y.size if y.data is None else max(y.size, _LARGEST_REPEATED)):
        return None
    return ops.reshape(ops.broadcast_to(y, repeated), dims)


@rewrite(*_REDUCTIONS)
def merge_reductions(node: Node) -> Value | None:
    """reduce(reduce(x, k), k ± 1) → reduce(x with both axes as one)"""
    reshape = node.input.made_by(tosa.RESHAPE)
    between = reshape.input if reshape else node.input
    first = between.made_by(node.op)
    if not first or not (used_once(between) and used_once(node.input)):
        return None
    if first.attrs.get("nan_mode") != node.attrs.get("nan_mode"):
        return None
    first_before, first_count, first_after = around(first.input.shape, first.attrs["axis"])
    before, count, after = around(node.input.shape, node.attrs["axis"])
    if first_before != before and first_after != after:
        return None
    with absorbing(first):
        merged = ops.reshape(first.input, (before, first_count * count, after))
        return ops.reshape(node.op(merged, **{**node.attrs, "axis": 1}), node.output.shape)


SINKING_RESHAPES = (sink_reshape, merge_reductions)
