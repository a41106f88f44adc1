"""Which subgraphs the layers of a file call."""

from collections.abc import Iterator, Sequence

from tosmith.frontends.scope import DEEPEST_CALL
from tosmith.frontends.source import SourceGraph, SourceNode


def called_indices(node: SourceNode) -> Iterator[int]:
    for name, value in node.attrs.items():
        if name.endswith("subgraph_index"):
            yield value
        elif name.endswith("subgraph_indices"):
            yield from value


def written_out_sizes(graphs: Sequence[SourceGraph]) -> list[int]:
    """How many layers each subgraph has, with those of the largest subgraph that each layer calls."""
    sizes: dict[int, int] = {}

    def size(index: int, depth: int) -> int:
        if index not in sizes and 0 <= index < len(graphs) and depth <= DEEPEST_CALL:
            sizes[index] = 0  # recursion is for the driver to refuse
            sizes[index] = sum(
                1 + max((size(inner, depth + 1) for inner in called_indices(node)), default=0)
                for node in graphs[index].nodes
            )
        return sizes.get(index, 0)

    return [size(index, 0) for index in range(len(graphs))]
