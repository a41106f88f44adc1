"""Named rewrites on one rewrite engine."""

from collections.abc import Collection

from tosmith.ir import Composite, Graph, Node, Op, Value
from tosmith.passes.engine import apply_rules, rewrite


def optimize(graph: Graph) -> Graph:
    return apply_rules(graph, [])


def legalize(graph: Graph, keep: Collection[Op] = (), notes: list[str] | None = None) -> Graph:
    @rewrite(where=lambda op: isinstance(op, Composite))
    def dissolve(node: Node) -> Value:
        assert isinstance(node.op, Composite)
        return node.op.dissolve(node)

    return apply_rules(graph, [dissolve])
