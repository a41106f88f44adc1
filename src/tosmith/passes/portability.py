"""What TOSA 1.0 allows but other tools refuse is spelled another way in the files that we write."""

from tosmith.ir import DType, Graph, Node, Value, tosa
from tosmith.passes.engine import apply_rules, rewrite


def _joins_int16(node: Node) -> bool:
    return node.op is tosa.CONCAT and node.output.dtype is DType.INT16


@rewrite(tosa.CONCAT)
def widen_concat(node: Node) -> Value | None:
    """concat(int16s) → cast(concat(int32s)), because `tosa-opt` takes the first for TOSA 1.1"""
    if not _joins_int16(node):
        return None
    (joined,) = node.remake(*(tosa.CAST(x, dtype=DType.INT32) for x in node.inputs))
    return tosa.CAST(joined, dtype=DType.INT16)


def for_validators(graph: Graph) -> Graph:
    return apply_rules(graph, [widen_concat]) if any(map(_joins_int16, graph.walk())) else graph
