"""Frontends wrap each spatial operator in transposes. These rules sink them until they meet and cancel."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from tosmith import ops
from tosmith.ir import Composite, Level, Node, Shape, Value, coming_from, tosa
from tosmith.ir.operator import AXIS
from tosmith.ir.operators.layout import pairs
from tosmith.passes.axes import fewest_axes, inverse, keeps_order, matching_axes
from tosmith.passes.engine import absorbing, rewrite, used_once


def leading_operand(node: Node) -> Value:
    """The operand whose layout the others take: the deepest, of those of full size if there are any.

    No choice of layout changes which one it is, so sinking never goes back and forth.
    """
    full = node.output.size if node.op.elementwise else 0
    return max(node.inputs, key=lambda x: (x.data is None, x.size == full, x.depth))


def _before(node: Node, transpose: Node, **changes: Any) -> Value:
    """`node` in the layout that `transpose` starts from."""
    undo = inverse(transpose.attrs["perms"])
    operands = (transpose.input if x.node is transpose else ops.transpose(x, undo) for x in node.inputs)
    return node.remake(*operands, **changes)[0]


def _again(transpose: Node, x: Value, perms: Sequence[int] | None = None) -> Value:
    with coming_from(transpose.origin):
        return ops.transpose(x, transpose.attrs["perms"] if perms is None else perms)


@rewrite(where=lambda op: op.elementwise)
def sink_transpose_below_elementwise(node: Node) -> Value | None:
    """f(transpose(x, p), y) → transpose(f(x, transpose(y, p⁻¹)), p)"""
    transpose, rank = leading_operand(node).made_by(tosa.TRANSPOSE), node.output.rank
    if not transpose or any(x.rank != rank for x in node.inputs):
        return None
    if node.attrs.get("per_channel") and transpose.attrs["perms"][-1] != rank - 1:
        return None
    return _again(transpose, _before(node, transpose))


@rewrite(where=lambda op: AXIS in op.params)
def sink_transpose_below_axis(node: Node) -> Value | None:
    """f(transpose(x, p), axis) → transpose(f(x, p[axis]), p)"""
    if not (transpose := leading_operand(node).made_by(tosa.TRANSPOSE)):
        return None
    perms = transpose.attrs["perms"]
    axis = perms[node.attrs["axis"]]
    if node.output.rank < len(perms):
        perms = [other - (other > axis) for other in perms if other != axis]
    return _again(transpose, _before(node, transpose, axis=axis), perms)


@rewrite(where=lambda op: isinstance(op, Composite) and len(op.operands) == 1)
def sink_transpose_below_composite(node: Node) -> Value | None:
    """f(transpose(x, p), axes) → transpose(f(x, p[axes]), p)"""
    transpose = node.input.made_by(tosa.TRANSPOSE)
    if not transpose or node.output.rank != node.input.rank:
        return None
    perms = transpose.attrs["perms"]
    if "axis" in node.attrs:
        return _again(transpose, _before(node, transpose, axis=perms[node.attrs["axis"]]))
    if "axes" in node.attrs:
        axes = tuple(sorted(perms[axis] for axis in node.attrs["axes"]))
        return _again(transpose, _before(node, transpose, axes=axes))
    return None


@rewrite(tosa.PAD, tosa.SLICE, tosa.TILE)
def sink_transpose_below_window(node: Node) -> Value | None:
    """f(transpose(x, p), sizes) → transpose(f(x, sizes in the order p⁻¹), p)"""
    if not (transpose := node.input.made_by(tosa.TRANSPOSE)):
        return None
    undo = inverse(transpose.attrs["perms"])
    if node.op is tosa.PAD:
        widths = pairs(node.attrs["padding"])
        changes = {"padding": [width for axis in undo for width in widths[axis]]}
    else:
        changes = {name: [sizes[axis] for axis in undo] for name, sizes in node.attrs.items()}
    return _again(transpose, _before(node, transpose, **changes))


@rewrite(tosa.RESHAPE)
def sink_transpose_below_reshape(node: Node) -> Value | None:
    """reshape(transpose(x, p)) → transpose(reshape(x), p′), where the axes that merge are neighbours in x

    Neighbours in another order, as in a channel shuffle, leave a transpose among themselves behind.
    """
    if not (transpose := node.input.made_by(tosa.TRANSPOSE)) or not node.output.size:
        return None
    x, perms, shape = transpose.input, transpose.attrs["perms"], node.output.shape
    if keeps_order(x.shape, perms):
        with absorbing(transpose):
            return ops.reshape(x, shape)
    wide = [axis for axis, dim in enumerate(x.shape) if dim != 1]
    runs = sorted(([perms[axis] for axis in old], new) for old, new in matching_axes(node.input.shape, shape))
    layout = [axis for _, new in runs for axis in new]
    if [axis for old, _ in runs for axis in sorted(old)] != wide or layout == sorted(layout):
        return None
    for axis, dim in enumerate(shape):
        if dim == 1:  # it follows the axis before it, with which a later reshape is likely to merge it
            layout.insert(layout.index(axis - 1) + 1 if axis else 0, axis)
    gathered = iter([axis for old, _ in runs for axis in old])
    x = _again(transpose, x, [next(gathered) if axis in wide else axis for axis in range(x.rank)])
    return _again(transpose, ops.reshape(x, [shape[axis] for axis in layout]), inverse(layout))


@rewrite(tosa.TRANSPOSE)
def transpose_as_reshape(node: Node) -> Value | None:
    """transpose(x, p) → reshape(x), where p moves only axes of size 1"""
    moves_nothing = keeps_order(node.input.shape, node.attrs["perms"])
    return ops.reshape(node.input, node.output.shape) if moves_nothing else None


@rewrite(tosa.TRANSPOSE)
def merge_transposes_across_reshape(node: Node) -> Value | None:
    """transpose(reshape(transpose(x))) → reshape(transpose(reshape(x))), over the shapes' factors"""
    reshape = node.input.made_by(tosa.RESHAPE)
    first = reshape.input.made_by(tosa.TRANSPOSE) if reshape else None
    if not (reshape and first and used_once(reshape.output) and used_once(first.output)):
        return None
    cuts = sorted({*_cuts(first.output.shape), *_cuts(reshape.output.shape)})
    if any(later % cut for cut, later in itertools.pairwise(cuts)):
        return None

    def factors(shape: Shape, order: Sequence[int]) -> list[int]:
        ends = [cuts.index(cut) for cut in _cuts(shape)]
        return [factor for axis in order for factor in range(ends[axis], ends[axis + 1])]

    before = factors(first.output.shape, inverse(first.attrs["perms"]))
    after = factors(reshape.output.shape, node.attrs["perms"])
    dims, perms = fewest_axes(tuple(cuts[k + 1] // cuts[k] for k in before), list(map(before.index, after)))
    if len(dims) > Level.RANK:
        return None
    with absorbing(first, reshape):
        return ops.reshape(ops.transpose(ops.reshape(first.input, dims), perms), node.output.shape)


def _cuts(shape: Shape) -> list[int]:
    return [math.prod(shape[:axis]) for axis in range(len(shape) + 1)]


@rewrite(tosa.MATMUL)
def transpose_into_weights(node: Node) -> Value | None:
    """flatten(transpose(x)) @ w → flatten(x) @ w′, with the rows of the constant w in the order of x"""
    rows, weight = node.inputs
    reshape = rows.made_by(tosa.RESHAPE)
    transpose = reshape.input.made_by(tosa.TRANSPOSE) if reshape else None
    stored = weight.made_by(ops.dequantized)
    fixed = all(x.data is not None for x in (stored.inputs if stored else [weight]))
    if not transpose or not fixed or not used_once(weight):
        return None
    x = transpose.input
    order = [axis for axis in transpose.attrs["perms"] if x.shape[axis] != 1]
    cuts = _cuts(tuple(x.shape[axis] for axis in order))
    if (count := rows.shape[0] * rows.shape[1]) not in cuts:
        return None
    outer, summed = order[: cuts.index(count)], order[cuts.index(count) :]
    if outer != sorted(order)[: len(outer)]:
        return None
    split = ops.reshape(weight, (weight.shape[0], *(x.shape[axis] for axis in summed), weight.shape[2]))
    moved = ops.transpose(split, (0, *(axis + 1 for axis in inverse(summed)), len(summed) + 1))
    return node.remake(ops.reshape(x, rows.shape), ops.reshape(moved, weight.shape))[0]


SINKING_TRANSPOSES = (
    sink_transpose_below_elementwise, sink_transpose_below_axis, sink_transpose_below_composite,
    sink_transpose_below_window, sink_transpose_below_reshape,
)  # fmt: skip
# These come after sinking, which needs even a transpose that moves nothing to know the layout by.
REMOVING_TRANSPOSES = (transpose_as_reshape, merge_transposes_across_reshape, transpose_into_weights)
