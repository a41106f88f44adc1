"""From a graph in the source's types and ranks to one that TOSA allows."""

from collections.abc import Collection, Iterator

from tosmith.ir import Composite, DType, Graph, Level, Node, Op, Value, verify
from tosmith.passes.carriers import NARROWED, carry, needs_carrier
from tosmith.passes.engine import apply_rules, rewrite
from tosmith.passes.simplification import drop_idle_move, merge_reshapes
from tosmith.passes.sizes import SIZE_RULES, has_legal_sizes
from tosmith.passes.state import with_storable_variables
from tosmith.passes.widening import TYPE_RULES, is_carried

_INTEGER_NOTE = (
    "int64 is narrowed to int32, TOSA's widest integer: every value must stay within ±2³¹, "
    "which --engine reference checks as it runs"
)
_FLOAT_NOTE = "float64 is narrowed to float32, TOSA's widest float"


def legalize(
    graph: Graph, keep: Collection[Op] = (), notes: list[str] | None = None, checked: bool = False
) -> Graph:
    """The same function in TOSA's own operators, types and ranks. What is lost is added to `notes`.

    A composite in `keep` stays whole where its operands are float32 of a legal rank. A `checked` graph is
    only for `interpret`, which then raises where a narrowed integer would wrap.
    """

    def stays(node: Node) -> bool:
        return node.op in keep and all(x.dtype is DType.FP32 and x.rank <= Level.RANK for x in node.inputs)

    def is_ready(node: Node) -> bool:
        if isinstance(node.op, Composite):
            return stays(node)
        return has_legal_sizes(node) and is_carried(node)

    @rewrite(where=lambda op: isinstance(op, Composite))
    def dissolve(node: Node) -> Value | None:
        """composite(x) → its body"""
        assert isinstance(node.op, Composite)
        return None if stays(node) else node.op.dissolve(node)

    graph = with_storable_variables(graph)
    if not any(map(needs_carrier, _values(graph))) and all(map(is_ready, graph.walk())):
        return graph
    graph = apply_rules(graph, [dissolve, *SIZE_RULES, *TYPE_RULES])
    carried = {value.dtype for value in _values(graph) if needs_carrier(value)}
    if notes is not None:
        lost = [_FLOAT_NOTE if dtype.is_float else _INTEGER_NOTE for dtype in NARROWED if dtype in carried]
        notes += [note for note in dict.fromkeys(lost) if note not in notes]
    return apply_rules(carry(graph, checked), [drop_idle_move, merge_reshapes]) if carried else graph


def runnable(graph: Graph) -> Graph:
    legal = legalize(graph)
    verify(legal)
    return legal


def pure_tosa(graph: Graph, runnable: Graph) -> Graph:
    return runnable


def file_notes(graph: Graph) -> list[str]:
    dtypes = {value.dtype for value in _values(graph)}
    lost = [_FLOAT_NOTE if dtype.is_float else _INTEGER_NOTE for dtype in NARROWED if dtype in dtypes]
    return list(dict.fromkeys(lost))


def _values(graph: Graph) -> Iterator[Value]:
    yield from graph.arguments
    yield from graph.uses
    for node in graph.nodes:
        yield from node.outputs
        for subgraph in node.subgraphs.values():
            yield from _values(subgraph)
