"""Finds the variables that a run of the network writes, and puts their reads and writes in order."""

from collections.abc import Iterable
from dataclasses import replace

from tosmith.frontends.cutting import needed_nodes
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.frontends.tensorflow.layers import Function, writes_variable
from tosmith.frontends.tensorflow.network import Edges
from tosmith.frontends.tensorflow.variables import VARIABLES

_DEEPEST_FUNCTION = 32


def identity_of(variable: SourceNode) -> str:
    """Several nodes may name one variable."""
    return str(variable.attrs.get("shared_name") or variable.name)


def variable_behind(tensor: str | None, edges: Edges) -> SourceNode | None:
    """A version-1 assignment hands its variable on."""
    node = edges.writer.get(edges.past_identities(tensor, also=("Assign", "AssignAdd", "AssignSub")))
    return node if node and node.op in VARIABLES else None


def with_state(graph: SourceGraph) -> SourceGraph:
    """A write belongs to a run if the outputs wait for it. The others initialise, restore or train."""
    edges = Edges(graph)
    in_run = edges.before(graph.outputs, controls=True)
    written: dict[SourceNode, list[str]] = {}
    changed: dict[SourceNode, SourceNode] = {}
    for node in in_run:
        variables = [variable_behind(node.inputs[k], edges) for k in _written_inputs(node)]
        if any(variables):
            written[node] = [identity_of(variable) for variable in variables if variable]
        elif writes_variable(node.op):
            changed[node] = replace(node, has_effects=True)
    state = {name for names in written.values() for name in names}
    latest: dict[str, str] = {}
    for node in _in_order(graph, in_run) if state else ():
        behind = [node] if node.op in VARIABLES else [variable_behind(x, edges) for x in node.inputs]
        if touched := [name for name in map(identity_of, filter(None, behind)) if name in state]:
            names_it = node.op in VARIABLES or (node in written and writes_variable(node.op))
            changed[node] = replace(
                node,
                attrs={**node.attrs, "state": touched[0]} if names_it else node.attrs,
                captures=[*node.captures, *(latest[name] for name in touched if name in latest)],
                state_read=touched,
                state_written=written.get(node, ()),
            )
            latest |= dict.fromkeys(touched, node.outputs[0] or node.name)
    return replace(graph, nodes=[changed.get(node, node) for node in graph.nodes])


def _written_inputs(node: SourceNode, depth: int = 0) -> list[int]:
    """Which inputs the layer writes, itself or in its functions. A branch's arguments are its last inputs."""
    if writes_variable(node.op):
        return [0] if node.inputs else []
    places = []
    for function in _functions(node.attrs.values()) if depth < _DEEPEST_FUNCTION else ():
        arguments = function.graph.inputs
        first = len(node.inputs) - len(arguments)
        places += [first + k for k in _written_arguments(function, depth + 1) if first + k >= 0]
    return places


def _written_arguments(function: Function, depth: int) -> list[int]:
    if "written" not in function.findings:
        function.findings["written"] = []  # a function that calls itself adds nothing
        graph, edges = function.graph, Edges(function.graph)
        tensors = {edges.past_identities(x.inputs[k]) for x in graph.nodes for k in _written_inputs(x, depth)}
        function.findings["written"] = [k for k, name in enumerate(graph.inputs) if name in tensors]
    return function.findings["written"]


def _functions(attributes: Iterable[object]) -> list[Function]:
    items = [item for value in attributes for item in (value if isinstance(value, tuple) else [value])]
    return [item for item in items if isinstance(item, Function) and item.name in item.library.definitions]


def _in_order(graph: SourceGraph, nodes: set[SourceNode]) -> list[SourceNode]:
    """Sorted by data and control inputs alike, without the edges that close version-1 loops."""
    stand_ins = {
        replace(
            node,
            inputs=() if "NextIteration" in node.op else node.inputs,
            outputs=[*node.outputs, f"^{node.name}"],
        ): node
        for node in graph.nodes
        if node in nodes
    }
    wanted = [f"^{node.name}" for node in stand_ins]
    return [stand_ins[x] for x in needed_nodes(replace(graph, nodes=list(stand_ins)), (), wanted)]
