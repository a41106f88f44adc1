"""The scaled integers that a float node computes from scaled integers and constants."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosmith import ops
from tosmith.ir import DType, Node, Value, constant, tosa
from tosmith.ir.families import CONVOLUTIONS
from tosmith.passes.integer import means, products
from tosmith.passes.integer.linear import (
    Linear,
    Term,
    combined,
    in_steps,
    plus,
    product,
    reach,
    step_for,
    times,
)
from tosmith.passes.integer.normalization import normalized
from tosmith.passes.integer.ordering import holds_numbers, numbers, picked, picked_onto, picks

_MINUS = np.array(-1.0)
# Beyond these sizes float32 itself overflows or vanishes, which integers would not imitate.
_SMALLEST, _LARGEST = 2.0**-100, 2.0**100


def derive(node: Node, inputs: Sequence[Value], terms: Sequence[Term | None]) -> Linear | None:
    """`inputs` are the node's operands in the new graph, and `terms` what is known of the float ones."""
    result = _derive(node, inputs, terms)
    return result if result and result.shape == node.output.shape and is_moderate(result) else None


def is_moderate(x: Linear) -> bool:
    return _SMALLEST < reach(x) < _LARGEST


def _derive(node: Node, inputs: Sequence[Value], terms: Sequence[Term | None]) -> Linear | None:
    plain = [term if isinstance(term, Linear) and term.grid else None for term in terms]
    if node.op in CONVOLUTIONS:
        return plain[0] and products.convolution(node, plain[0])
    if node.op is tosa.MATMUL:
        a = products.stored_matrix(node.inputs[0], 2) or plain[0]
        if plain[0] and (sums := products.dense(node, plain[0])):
            return sums
        b = products.stored_matrix(node.inputs[1], 1) or plain[1]
        return a and b and products.matrix_product(a, b)
    if node.op is tosa.AVG_POOL2D:
        return plain[0] and means.average_pool(node, plain[0])
    if node.op is tosa.RESIZE and not picks(node):
        return plain[0] and means.bilinear_resize(node, plain[0])
    if node.op is ops.normalized:
        return plain[0] and normalized(node, plain[0])

    known = [term for term in terms if term is not None]
    if len(known) < sum(x.dtype.is_float for x in inputs):
        return None
    return _picked(node, inputs, known) if picks(node) else _elementwise(node, known)


def _elementwise(node: Node, terms: Sequence[Term]) -> Linear | None:
    x = terms[0]
    if node.op is tosa.ADD:
        return _sum(*terms)
    if node.op is tosa.MUL:
        return _product(*terms)
    if node.op is tosa.SUB:
        if isinstance(x, Linear) and isinstance(terms[1], Linear):
            return combined(ops.subtract, terms, growth=2)
        return _sum(x, times(terms[1], _MINUS) if isinstance(terms[1], Linear) else -terms[1])
    if not isinstance(x, Linear):
        return None
    if node.op is tosa.NEGATE:
        return times(x, _MINUS)
    if node.op is tosa.ABS:
        return combined(tosa.ABS, terms)
    if node.op is tosa.REDUCE_SUM:
        axis = node.attrs["axis"]
        return products.total(x, axis) or combined(lambda y: node.op(y, axis=axis), terms, x.shape[axis])
    if node.op is ops.parametric_relu:
        above, below = _halves(x)
        return _sum(above, _product(below, terms[1]))
    return None


def _sum(a: Term, b: Term) -> Linear:
    a, b = (a, b) if isinstance(a, Linear) else (b, a)
    if isinstance(a, Linear) and not isinstance(b, Linear) and _covers(a, b.shape):
        return plus(a, b)
    return combined(ops.add, [a, b], growth=2)


def _product(a: Term, b: Term) -> Linear:
    a, b = (a, b) if isinstance(a, Linear) else (b, a)
    assert isinstance(a, Linear)
    if isinstance(b, Linear):
        return product(a, b)
    return times(a, b) if _covers(a, b.shape) else product(a, in_steps(b, step_for([], reach(b))))


def _covers(x: Linear, shape: Sequence[int]) -> bool:
    return ops.broadcast_shapes(x.shape, shape) == x.shape


def _halves(x: Linear) -> tuple[Linear, Linear]:
    """max(x, 0) and min(x, 0)"""
    if x.grid:
        above, below = ops.clamp(x.stored, low=x.zero_point), ops.clamp(x.stored, high=x.zero_point)
    else:
        x = in_steps(x, step_for([x], reach(x)))
        above, below = ops.maximum(x.stored, 0), ops.minimum(x.stored, 0)
    return replace(x, stored=above), replace(x, stored=below)


def _picked(node: Node, inputs: Sequence[Value], terms: Sequence[Term]) -> Linear | None:
    def among(floats: Sequence[Value]) -> list[Value]:
        """With the conditions and indices in their places."""
        rest = iter(floats)
        return [next(rest) if x.dtype.is_float else x for x in inputs]

    grids = {term.grid for term in terms if isinstance(term, Linear)}
    if len(grids) == 1 and (grid := grids.pop()) and holds_numbers(node, grid):
        stored = [x.stored if isinstance(x, Linear) else constant(grid.nearest(x)) for x in terms]
        return Linear.on(grid, picked_onto(node, among(stored), grid))
    if node.op in (tosa.MAX_POOL2D, tosa.RESIZE):  # they take no int32
        return None
    # A bound beyond every value does nothing, and so needs no room.
    most = max(map(reach, terms))
    limits = {"min_val": (-most, math.inf), "max_val": (-math.inf, most)}
    sizes = [abs(np.clip(x, *limits[name]) if name in limits else x) for name, x in numbers(node).items()]
    if not all(size < _LARGEST for size in sizes):
        return None
    largest = max([most, *sizes])
    step = step_for(terms, largest)
    parts = [in_steps(term, step) for term in terms]

    def in_range(number: float) -> int:
        return int(np.clip(np.rint(number / step), DType.INT32.lowest, DType.INT32.highest))

    result = picked(node, among([part.stored for part in parts]), in_range)
    peak, error = np.array(largest / step + 2), max(part.error for part in parts)
    return Linear(result, result.shape, np.array(step), peak, error=error)
