"""Where the last bit of a float can become a whole step, and what may be rewritten elsewhere."""

from collections.abc import Container
from enum import IntEnum

import numpy as np

from tosmith import ops
from tosmith.ir import Graph, Node, Value, constant, tosa
from tosmith.ir.families import COMPARISONS
from tosmith.passes.engine import apply_rules, rewrite
from tosmith.passes.simplification import scalar

# The sign of these operators' results follows from their operands' signs alone.
_KEEPING_SIGN = (
    tosa.ABS, tosa.CAST, tosa.MUL, tosa.NEGATE, tosa.RECIPROCAL, tosa.RSQRT, tosa.SELECT, ops.quotient,
    ops.square_root,
)  # fmt: skip
# Each result is one of the operand's elements, or a plain sum of some.
_POOLING = (tosa.AVG_POOL2D, tosa.MAX_POOL2D, tosa.REDUCE_MAX, tosa.REDUCE_MIN, tosa.REDUCE_SUM)
# Sums of weights with so few bits are exact on whole numbers, whatever their order.
_MOST_WHOLE_STEPS = 256


class _Shows(IntEnum):
    """How much of a value a floor, cast or comparison after it can tell."""

    NOTHING = 0
    SIGN = 1
    ROUNDING = 2


def where_rounding_shows(graph: Graph, after: bool = False, ignored: Container[Node] = ()) -> set[Node]:
    """The nodes whose results reach a step through elementwise, pooling and data-moving nodes only.

    `after` says that the graph's own results do. The `ignored` nodes are taken for no steps.
    """
    shows = dict.fromkeys(graph.results if after else (), _Shows.ROUNDING)
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        of_result = max(shows.get(y, _Shows.NOTHING) for y in node.outputs)
        if of_result is _Shows.ROUNDING or (of_result and node.op is tosa.CONV2D):  # a sum may cancel to 0
            found.add(node)
        if node.subgraphs:  # which operand reaches which step is not followed through branches and loops
            inner = (step for body in node.subgraphs.values() for step in body.walk() if step not in ignored)
            of_operands = max([of_result, *map(_told_by, inner)]) and _Shows.ROUNDING
            for body in node.subgraphs.values():
                found |= where_rounding_shows(body, bool(of_operands), ignored)
        else:
            of_operands = max(
                _Shows.NOTHING if node in ignored else _told_by(node), _passed_on(node, of_result)
            )
        for x in node.inputs if of_operands else ():
            if x.dtype.is_float:
                shows[x] = max(of_operands, shows.get(x, _Shows.NOTHING))
    return found


def _told_by(node: Node) -> _Shows:
    if not any(x.dtype.is_float for x in node.inputs):
        return _Shows.NOTHING
    if node.op in COMPARISONS and node.inputs[0] is not node.inputs[1]:
        return _Shows.SIGN if 0 in map(scalar, node.inputs) else _Shows.ROUNDING
    steps = node.op in (tosa.CEIL, tosa.FLOOR) or (node.op is tosa.CAST and not node.output.dtype.is_float)
    return _Shows.ROUNDING if steps else _Shows.NOTHING


def _passed_on(node: Node, of_result: _Shows) -> _Shows:
    if node.op.moves_data or node.op in _KEEPING_SIGN:
        return of_result
    return _Shows.ROUNDING if of_result and (node.op.elementwise or node.op in _POOLING) else _Shows.NOTHING


def _formula_switches(graph: Graph) -> set[Node]:
    """The comparisons with which a layer only picks one of its own formulas, as an ELU does."""
    switches = {node for node in graph.walk() if node.op in COMPARISONS}
    for node in graph.walk():
        chooses = node.op is tosa.SELECT and all(x.data is None for x in node.inputs)
        switches -= {x.node for x in node.inputs if x.node and not (chooses and x.node.origin == node.origin)}
    return switches - {y.node for y in graph.results}


def _before_any_step(graph: Graph) -> set[Node]:
    """The nodes that a step or an argmax depends on, however far on it is."""
    found: set[Node] = set()
    feeding: set[Value] = set()
    for node in reversed(graph.nodes):
        inner = [step for body in node.subgraphs.values() for step in body.walk()]
        if not feeding.isdisjoint(node.outputs) or any(
            _told_by(n) or n.op is tosa.ARGMAX for n in (node, *inner)
        ):
            found.update([node, *inner])
            feeding.update(node.inputs)
    return found


def _has_whole_weights(convolution: Node) -> bool:
    """Whether each output's weights are small multiples of one number, as in a binary layer."""
    weights = convolution.inputs[1].data
    if weights is None:
        return False
    sizes = np.abs(weights.reshape(len(weights), -1).astype(np.float64))
    largest = sizes.max(1, keepdims=True)
    steps = np.ldexp(sizes, -np.frexp(largest)[1]) * _MOST_WHOLE_STEPS
    return bool(np.all((steps == np.rint(steps)) | (sizes == largest)))


@rewrite(tosa.CONV2D)
def forbid_transforms(node: Node) -> Value | None:
    """conv(x) → the same with TOSA's `local_bound`, which rules out Winograd's method"""
    return None if node.attrs["local_bound"] else node.remake(*node.inputs, local_bound=True)[0]


def with_exact_sums(graph: Graph) -> Graph:
    """A convolution adds its products as they are where a step would show the error of a transform.

    That is right after it. Where its weights make exact sums, it is anywhere after it.
    """
    convolutions = {node for node in graph.walk() if node.op is tosa.CONV2D and node.input.dtype.is_float}
    if not convolutions:
        return graph
    exact = convolutions & where_rounding_shows(graph, ignored=_formula_switches(graph))
    exact.update(filter(_has_whole_weights, convolutions & _before_any_step(graph)))
    return apply_rules(graph, [forbid_transforms], at=exact.__contains__) if exact else graph


@rewrite(ops.quotient, ops.square_root)
def correct_last_bit(node: Node) -> Value | None:
    """a / b, √x → their correctly rounded forms"""
    return None if node.attrs["exact"] else node.remake(*node.inputs, exact=True)[0]


def make_exact(graph: Graph) -> Graph:
    """Quotients and square roots become exact where a floor, a cast or a comparison would show an error."""
    inexact = {node for node in where_rounding_shows(graph) if correct_last_bit.matches(node.op)}
    return apply_rules(graph, [correct_last_bit], at=inexact.__contains__) if inexact else graph


@rewrite(ops.quotient)
def multiply_by_reciprocal(node: Node) -> Value | None:
    """x / c → x × (1 / c), where 1 / c is a normal float32, or a power of two that the type holds"""
    x, divisor = node.inputs
    if divisor.data is None:
        return None
    size = np.abs(divisor.data.astype(np.float64))
    reach = 2.0 ** (126 if x.dtype.bits >= 32 else 6)
    if not np.all((size >= 1 / reach) & (size <= reach)):
        return None
    if (node.attrs["exact"] or x.dtype.bits < 32) and np.any(np.frexp(size)[0] != 0.5):
        return None
    return x * constant(1 / divisor.data.astype(np.float64), x.dtype)
