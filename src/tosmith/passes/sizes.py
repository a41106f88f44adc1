"""Ranks above 6, lists of more than 64 and empty operands."""

import itertools
import math

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.ir import Graph, Level, Node, Value, constant, tosa
from tosmith.ir.operator import AXIS
from tosmith.ir.operators.layout import pairs
from tosmith.passes.axes import around, fewest_axes, inverse
from tosmith.passes.engine import Replacement, rewrite


def has_legal_sizes(node: Node) -> bool:
    values = (*node.inputs, *node.outputs)
    return len(node.inputs) <= Level.LIST and all(x.rank <= Level.RANK and 0 not in x.shape for x in values)


@rewrite(where=lambda _: True)
def drop_empty_operands(node: Node) -> Replacement:
    """f(x, empty) → f(x), or what f gives when it has nothing to read"""
    if all(0 not in x.shape for x in (*node.inputs, *node.outputs)):
        return None
    result = node.output
    if node.subgraphs:
        bodies = {
            name: Graph.of((x for x in body.arguments if x.size), (y for y in body.results if y.size))
            for name, body in node.subgraphs.items()
        }
        kept = iter(node.remake(*(x for x in node.inputs if x.size), **bodies))
        return [next(kept) if y.size else constant(np.zeros(y.shape), y.dtype) for y in node.outputs]
    if node.op is tosa.CONCAT:
        return ops.concat(node.inputs, node.attrs["axis"])
    if node.op is tosa.SCATTER:
        return node.input
    if node.op in (tosa.PAD, tosa.MATMUL):
        return ops.full(result.shape, node.attrs.get("pad_const", 0), result.dtype)
    require("bias" in node.op.operands, f"{node.op.name} cannot make {result.type} from an empty tensor")
    return ops.broadcast_to(node.inputs[2], result.shape)


@rewrite(tosa.CONCAT)
def concat_as_tree(node: Node) -> Value | None:
    """concat(x₀ … xₙ) → concat(concat(x₀ … x₆₃), concat(x₆₄ …), …)"""
    parts, axis = node.inputs, node.attrs["axis"]
    if len(parts) <= Level.LIST:
        return None
    starts = range(0, len(parts), Level.LIST)
    return ops.concat([ops.concat(parts[start : start + Level.LIST], axis) for start in starts], axis)


@rewrite(where=lambda op: op.elementwise)
def merge_broadcast_axes(node: Node) -> Value | None:
    """f(x, y) → reshape(f(x′, y′)), where neighbouring axes that broadcast alike are one"""
    shape = node.output.shape
    if len(shape) <= Level.RANK:
        return None
    if node.attrs.get("per_channel"):
        return ops.reshape(node.remake(ops.reshape(node.input, (-1, shape[-1])))[0], shape)
    wide = [axis for axis, dim in enumerate(shape) if dim > 1]
    alike = itertools.groupby(wide, lambda axis: [x.shape[axis] == 1 for x in node.inputs])
    runs = [list(run) for _, run in alike]
    operands = list(node.inputs)
    if len(runs) > Level.RANK:
        runs, operands = [wide], [ops.broadcast_to(x, shape) if x.size > 1 else x for x in operands]
    merged = (ops.reshape(x, [math.prod(x.shape[axis] for axis in run) for run in runs]) for x in operands)
    return ops.reshape(node.remake(*merged)[0], shape)


@rewrite(where=lambda op: AXIS in op.params)
def merge_other_axes(node: Node) -> Value | None:
    """f(x, axis) → reshape(f(x as [before, axis, after], 1))"""
    if node.input.rank <= Level.RANK:
        return None
    operands = (ops.reshape(x, around(x.shape, node.attrs["axis"])) for x in node.inputs)
    return ops.reshape(node.remake(*operands, axis=1)[0], node.output.shape)


@rewrite(tosa.IDENTITY, tosa.PAD, tosa.SLICE, tosa.TILE)
def one_axis_at_a_time(node: Node) -> Value | None:
    """f(x) → f(… f(x as [before, axis, after]) …), for each axis that f changes"""
    x, shape = node.input, node.output.shape
    if x.rank <= Level.RANK:
        return None
    for axis, dim in enumerate(shape):
        if dim == x.shape[axis]:
            continue
        rows = ops.reshape(x, around(x.shape, axis))
        if node.op is tosa.PAD:
            (rows,) = node.remake(rows, padding=(0, 0, *pairs(node.attrs["padding"])[axis], 0, 0))
        elif node.op is tosa.SLICE:
            rows = ops.narrow(rows, 1, node.attrs["start"][axis], dim)
        else:
            rows = ops.tile(rows, (1, node.attrs["multiples"][axis], 1))
        x = ops.reshape(rows, (*shape[: axis + 1], *x.shape[axis + 1 :]))
    return x


@rewrite(tosa.TRANSPOSE)
def split_transpose(node: Node) -> Value | None:
    """transpose(x) → a transpose of merged axes, after one that puts an axis in place if they are too many"""
    if node.input.rank <= Level.RANK:
        return None
    dims, perms = fewest_axes(node.input.shape, node.attrs["perms"])
    x = ops.reshape(node.input, dims)
    if len(dims) > Level.RANK:
        place = next(k for k, axis in enumerate(perms) if axis != k)
        first = [*perms[: place + 1], *sorted(perms[place + 1 :])]
        x, perms = ops.transpose(x, first), tuple(inverse(first)[axis] for axis in perms)
    return ops.reshape(ops.transpose(x, perms), node.output.shape)


SIZE_RULES = (
    drop_empty_operands, concat_as_tree, merge_broadcast_axes, merge_other_axes, one_axis_at_a_time,
    split_transpose,
)  # fmt: skip
