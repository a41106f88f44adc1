"""Dequantized constants: those that are weights stay integers, and the others become floats."""

import numpy as np

from tosmith import ops
from tosmith.ir import Array, Graph, Node, Value, constant, tosa
from tosmith.ir.families import CONVOLUTIONS
from tosmith.passes.engine import absorbing, apply_rules, rewrite

_MOVES = (tosa.IDENTITY, tosa.RESHAPE, tosa.REVERSE, tosa.SLICE, tosa.TILE, tosa.TRANSPOSE)
_WEIGHT_OPERANDS = {**dict.fromkeys(CONVOLUTIONS, slice(1, 2)), tosa.MATMUL: slice(2), tosa.GATHER: slice(1)}


def dequantized_constant(value: Value) -> Node | None:
    node = value.made_by(ops.dequantized)
    return node if node and all(x.data is not None for x in node.inputs) else None


def compact(array: Array) -> Array:
    """The smallest array of the same rank that broadcasts to this one."""
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        array = first if (array == first).all() else array
    return array


@rewrite(*_MOVES)
def move_stored_weights(node: Node) -> Value | None:
    """move(dequantize(w, s, z)) → dequantize(move(w), move(s), move(z)), for constants"""
    inner = dequantized_constant(node.input)
    if not inner or (stored := node.remake(inner.input)[0]).data is None:
        return None

    def moved(x: Value) -> Value:
        assert x.data is not None
        if x.size == 1:
            return ops.reshape(x, [1] * stored.rank)
        whole = node.op.evaluate(np.broadcast_to(x.data, node.input.shape), **node.attrs)
        return constant(compact(whole).copy(), x.dtype)

    with absorbing(inner):
        return ops.dequantized(stored, *map(moved, inner.inputs[1:]))


@rewrite(ops.dequantized)
def fold_dequantized_constant(node: Node) -> Value | None:
    """dequantize(c) → a constant"""
    return ops.evaluated(node.output) if dequantized_constant(node.output) else None


def fold_weights(graph: Graph) -> Graph:
    return apply_rules(graph, [fold_dequantized_constant])


def fold_all_but_weights(graph: Graph) -> Graph:
    """Each dequantized constant that is left is read by a convolution, a MATMUL or a GATHER."""
    graph = apply_rules(graph, [move_stored_weights])
    weights = {x.node for node in graph.walk() for x in node.inputs[_WEIGHT_OPERANDS.get(node.op, slice(0))]}
    others = {node for node in graph.walk() if node not in weights and dequantized_constant(node.output)}
    if others:  # a constant may be quantized again, and then moved again
        graph = apply_rules(graph, [fold_dequantized_constant], at=others.__contains__)
        graph = apply_rules(graph, [move_stored_weights])
    return graph
