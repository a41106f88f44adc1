"""The rewrites that every imported graph gets, in their order."""

from tosmith.ir import Graph
from tosmith.passes.engine import apply_rules
from tosmith.passes.simplification import SIMPLIFICATIONS


def optimize(graph: Graph) -> Graph:
    return apply_rules(graph, SIMPLIFICATIONS)
