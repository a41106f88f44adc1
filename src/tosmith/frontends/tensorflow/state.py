"""Finds the variables that a run of the network writes, and puts their reads and writes in order."""

from dataclasses import replace

from tosmith.frontends.cutting import needed_nodes
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.frontends.tensorflow.layers import functions_of, may_write, writes_variable
from tosmith.frontends.tensorflow.network import Edges
from tosmith.frontends.tensorflow.variables import VARIABLES
from tosmith.frontends.tensorflow.wiring import Callee, Subgraph

_DEEPEST_FUNCTION = 32
_HAND_ON = ("RefIdentity", "Assign", "AssignAdd", "AssignSub")


def identity_of(variable: SourceNode) -> str:
    """Several nodes may name one variable."""
    return str(variable.attrs.get("shared_name") or variable.name)


def variable_behind(tensor: str | None, edges: Edges) -> SourceNode | None:
    """A version-1 assignment hands its variable on."""
    node = edges.writer.get(edges.past_identities(tensor, also=_HAND_ON))
    return node if node and node.op in VARIABLES else None


def with_state(graph: SourceGraph) -> SourceGraph:
    """A write belongs to a run if the outputs wait for it. The others initialise, restore or train."""
    edges, writes = Edges(graph), _Writes()
    in_run = edges.before(graph.outputs, controls=True)
    written: dict[SourceNode, list[str]] = {}
    changed: dict[SourceNode, SourceNode] = {}
    for node in in_run:
        variables = [variable_behind(node.inputs[k], edges) for k in writes.inputs(node, graph, edges)]
        if variables and all(variables):
            written[node] = [identity_of(variable) for variable in variables if variable]
        elif variables or may_write(node):  # converting it refuses any write that it comes to
            changed[node] = replace(node, has_effects=True)
    state = {name for names in written.values() for name in names}
    latest_use: dict[str, str] = {}
    latest_value: dict[str, str | None] = {}  # of version-1 variables, which change in place
    for node in _in_order(graph, edges, in_run) if state else ():
        behind = [variable_behind(x, edges) for x in node.inputs]
        used = [node] if node.op in VARIABLES else filter(None, behind)
        if touched := [name for name in map(identity_of, used) if name in state]:
            is_write = node in written and writes_variable(node.op)
            changed[node] = replace(
                changed.get(node, node),
                inputs=[
                    latest_value.get(identity_of(variable), name) if variable else name
                    for variable, name in zip(behind, node.inputs, strict=True)
                ],
                attrs={**node.attrs, "state": touched[0]} if is_write or node.op in VARIABLES else node.attrs,
                captures=[*node.captures, *(latest_use[name] for name in touched if name in latest_use)],
                state_read=touched,
                state_written=written.get(node, ()),
            )
            if result := next(filter(None, node.outputs), None):
                latest_use |= dict.fromkeys(touched, result)
            if is_write and node.op in _HAND_ON:
                latest_value[touched[0]] = result
    nodes = [changed.get(node, node) for node in graph.nodes]
    notes = [*graph.metadata.get("notes", ()), *_state_notes(graph, state)]
    return replace(graph, nodes=nodes, metadata={**graph.metadata, "notes": notes})


def _state_notes(graph: SourceGraph, state: set[str]) -> list[str]:
    """With several likely outputs, TensorFlow would skip a write that the fetched ones do not wait for."""
    if not (state and graph.is_guessed and len(graph.outputs) > 1):
        return []
    return [
        f"each run writes {', '.join(map(repr, sorted(state)))}, as if all of "
        f"{', '.join(map(repr, graph.outputs))} were fetched, whatever --end-at says"
    ]


class _Writes:
    """Which inputs a layer writes, itself or in its branches and bodies. Each of those is searched once."""

    def __init__(self) -> None:
        self._arguments: dict[Callee, list[int]] = {}

    def inputs(self, node: SourceNode, graph: SourceGraph, edges: Edges, depth: int = 0) -> list[int]:
        if writes_variable(node.op):
            return [0] if node.inputs else []
        places = []
        for callee in _live_callees(node, graph, edges) if depth < _DEEPEST_FUNCTION else ():
            first = len(node.inputs) - len(callee.graph.inputs)  # a branch's arguments are the last inputs
            places += [first + k for k in self._arguments_of(callee, depth + 1) if first + k >= 0]
        return places

    def _arguments_of(self, callee: Callee, depth: int) -> list[int]:
        if callee not in self._arguments:
            self._arguments[callee] = []  # a function that calls itself adds nothing
            graph, edges = callee.graph, Edges(callee.graph)
            targets = [node.inputs[k] for node in graph.nodes for k in self.inputs(node, graph, edges, depth)]
            tensors = {edges.past_identities(name, also=_HAND_ON) for name in targets}
            self._arguments[callee] = [k for k, name in enumerate(graph.inputs) if name in tensors]
        return self._arguments[callee]


def _live_callees(node: SourceNode, graph: SourceGraph, edges: Edges) -> list[Callee]:
    """Without the branch that a constant condition rules out."""
    callees: list[Callee] = [
        *functions_of(node),
        *(x for x in node.attrs.values() if isinstance(x, Subgraph)),
    ]
    if node.op == "If" and node.inputs:
        condition = graph.tensor(edges.past_identities(node.inputs[0], also=("Squeeze",)))
        if condition.read and condition.shape == ():
            taken = node.attrs.get("then_branch" if condition.read() else "else_branch")
            return [callee for callee in callees if callee is taken]
    return callees


def _in_order(graph: SourceGraph, edges: Edges, nodes: set[SourceNode]) -> list[SourceNode]:
    """Sorted by data and control inputs alike, without the edges that close version-1 loops."""
    stand_ins = {
        replace(
            node,
            inputs=() if "NextIteration" in node.op else node.inputs,
            captures=[f"^{source.name}" for name in node.captures if (source := edges.source_of(name))],
            outputs=[*node.outputs, f"^{node.name}"],
        ): node
        for node in graph.nodes
        if node in nodes
    }
    wanted = [f"^{node.name}" for node in stand_ins]
    return [stand_ins[x] for x in needed_nodes(replace(graph, nodes=list(stand_ins)), (), wanted)]
