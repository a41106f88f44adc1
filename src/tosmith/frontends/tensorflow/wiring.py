"""Looking up and down the edges of a source graph, control edges ("^node") included."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from tosmith.frontends.cutting import needed_nodes
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.frontends.tensorflow.layers import Function, may_write, without_controls

ENTERS = ("Enter", "RefEnter")
EXITS = ("Exit", "RefExit")
MERGES = ("Merge", "RefMerge")
SWITCHES = ("Switch", "RefSwitch")
NEXT_ITERATIONS = ("NextIteration", "RefNextIteration")
IDENTITIES = ("Identity", "RefIdentity")


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A part of a version-1 graph, in the place of a function."""

    graph: SourceGraph


Callee: TypeAlias = Function | Subgraph


class Wiring:
    def __init__(self, nodes: Sequence[SourceNode]) -> None:
        self.nodes = nodes
        self.position = {node: k for k, node in enumerate(nodes)}
        self.producers = {name: node for node in nodes for name in node.outputs if name}
        # A layer that stands for others has their tensors, and so answers to their names.
        self.producers |= {f"^{name}": node for name, node in self.producers.items()}
        self.producers |= {f"^{node.name}": node for node in nodes}
        self.readers: dict[str, list[SourceNode]] = defaultdict(list)
        self.followers: dict[SourceNode, list[SourceNode]] = defaultdict(list)
        for node in nodes:
            for name in edges(node):
                self.readers[name].append(node)
                if name in self.producers:
                    self.followers[self.producers[name]].append(node)

    def made_by(self, name: str | None, ops: Container[str]) -> SourceNode | None:
        node = self.producers.get(name or "")
        return node if node and node.op in ops and node.inputs else None

    def origin(self, name: str | None, through: Container[str] = IDENTITIES) -> str:
        """The tensor that `name` is a copy of."""
        seen = set()
        while (node := self.made_by(name, through)) and node not in seen:
            seen.add(node)
            name = node.inputs[0]
        return name or ""

    def sources(self, node: SourceNode) -> list[SourceNode]:
        return [self.producers[name] for name in edges(node) if name in self.producers]

    def upstream(self, names: Iterable[str], within: Callable[[SourceNode], bool]) -> list[SourceNode]:
        """In the graph's order."""
        found: set[SourceNode] = set()
        pending = [self.producers[name] for name in names if name in self.producers]
        while pending:
            if (node := pending.pop()) not in found and within(node):
                found.add(node)
                pending += self.sources(node)
        return sorted(found, key=self.position.__getitem__)

    def in_order(self) -> list[SourceNode]:
        """Producers first. What is in a cycle or after one is left out."""
        waiting = {node: len(self.sources(node)) for node in self.nodes}
        ordered = [node for node, count in waiting.items() if not count]
        for node in ordered:
            for follower in self.followers[node]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    ordered.append(follower)
        return ordered


def edges(node: SourceNode) -> list[str]:
    """Its inputs in the file. Captures without a "^" are not: they only order the uses of a variable."""
    return [*filter(None, node.inputs), *(name for name in node.captures if name.startswith("^"))]


def port(node: SourceNode, index: int) -> str:
    given = node.outputs[index] if index < len(node.outputs) else None
    return given or (f"{node.name}:{index}" if index else node.name)


def copying(node: SourceNode, source: str | None, index: int = 0) -> SourceNode:
    """An Identity in place of `node`, that gives one of its outputs."""
    return replace(node, op="Identity", inputs=[source], outputs=[port(node, index)], attrs={})


def free_tensors(*graphs: SourceGraph) -> list[str]:
    """What the graphs need from elsewhere, constants apart."""
    free = []
    for graph in graphs:
        made = {name for node in graph.nodes for name in node.outputs}
        read = [*(name for node in graph.nodes for name in node.reads), *graph.outputs]
        free += [name for name in read if name not in made and not graph.tensor(name).read]
    return list(dict.fromkeys(free))


def with_constant_nodes(graph: SourceGraph) -> SourceGraph:
    """Only its control inputs tell which branch or loop a constant is in, so it needs a node to hold them."""
    controls = graph.metadata.get("constant_controls", {})
    constants = [SourceNode(name, "Const", [], [name], captures=list(controls[name])) for name in controls]
    return replace(graph, nodes=[*constants, *graph.nodes])


def without_constant_nodes(graph: SourceGraph) -> SourceGraph:
    controls = {node.name: node.captures for node in graph.nodes if node.op == "Const"}
    nodes = [node for node in graph.nodes if node.op != "Const"]
    return replace(graph, nodes=nodes, metadata={**graph.metadata, "constant_controls": controls})


def needed_part(graph: SourceGraph) -> SourceGraph:
    """As in a function, only the outputs and the writes to variables count, and control inputs do not."""
    nodes = [replace(x, has_effects=_writes(x)) for x in graph.nodes if x.op != "Const"]
    plain = without_controls(replace(graph, nodes=nodes))
    return replace(plain, nodes=needed_nodes(plain, (), plain.outputs))


def _writes(node: SourceNode) -> bool:
    inner = [x.graph for x in node.attrs.values() if isinstance(x, Subgraph)]
    return may_write(node) or any(other.has_effects for graph in inner for other in graph.nodes)


def standing_for(layer: SourceNode, nodes: Sequence[SourceNode], wiring: Wiring) -> SourceNode:
    """`layer`, with what `nodes` wait for."""
    inside = set(nodes)
    names = dict.fromkeys(name for node in nodes for name in node.captures)
    return replace(
        layer,
        captures=[name for name in names if wiring.producers.get(name) not in inside],
    )
