"""Which operators use state that lasts between runs, found before any is converted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote

from tosmith.frontends.source import SourceGraph, SourceNode, SourceTensor
from tosmith.frontends.tflite.calls import called_indices
from tosmith.frontends.tflite.source import TfliteNode

# The inputs that each operator overwrites. The basic LSTM has five inputs, and the full one 20 or 24.
_STATE_INPUTS = {
    "RNN": (4,), "UNIDIRECTIONAL_SEQUENCE_RNN": (4,), "BIDIRECTIONAL_SEQUENCE_RNN": (4, 8), "SVDF": (4,),
    "LSTM": (18, 19), "UNIDIRECTIONAL_SEQUENCE_LSTM": (18, 19),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (35, 36, 37, 38),
}  # fmt: skip
_BASIC_LSTM_STATE_INPUTS = (1, 4)
_HASH_TABLES = "HASHTABLE"


def variable_name(container: str, shared_name: str) -> str:
    return f"variable/{quote(container, safe='')}/{shared_name}"


def state_name(tensor: str) -> str:
    return f"state/{tensor}"


def state_positions(node: SourceNode) -> list[int]:
    basic = node.op == "LSTM" and node.attrs.get("kernel_type") == "BASIC"
    positions = _BASIC_LSTM_STATE_INPUTS if basic else _STATE_INPUTS.get(node.op, ())
    return [k for k in positions if k < len(node.inputs)]


def with_state_inputs(
    nodes: Sequence[TfliteNode], tensors: Mapping[str, SourceTensor], inputs: Sequence[str]
) -> list[TfliteNode]:
    """Moves state from `inputs` to `state_inputs`, so that no other layer can take it for a plain tensor."""
    valued = {*inputs, *(name for node in nodes for name in node.outputs)}

    def moved(node: TfliteNode) -> TfliteNode:
        named = {k: name for k in state_positions(node) if (name := node.inputs[k])}
        kept = {k: name for k, name in named.items() if name not in valued and not tensors[name].read}
        if not kept:
            return node
        others = [None if k in kept else name for k, name in enumerate(node.inputs)]
        return replace(node, inputs=others, state_inputs=kept, has_effects=True)

    return [moved(node) for node in nodes]


def _variable_of(node: SourceNode) -> str:
    return variable_name(node.attrs.get("container", ""), node.attrs.get("shared_name", ""))


def variables_inside(node: SourceNode, graphs: Sequence[SourceGraph]) -> list[str]:
    """The variables named in the subgraphs that a layer calls, at any depth."""
    seen: set[int] = set()
    names: dict[str, None] = {}
    waiting = list(called_indices(node))
    while waiting:
        index = waiting.pop()
        if index in seen or not 0 <= index < len(graphs):
            continue
        seen.add(index)
        for inner in graphs[index].nodes:
            waiting += called_indices(inner)
            if inner.op == "VAR_HANDLE":
                names[_variable_of(inner)] = None
    return list(names)


def _handles(node: SourceNode, graph: SourceGraph) -> list[str]:
    if node.op.startswith(_HASH_TABLES):  # no lookup converts, so filling a table changes nothing
        return []
    return [name for name in node.reads if graph.tensor(name).foreign_type == "resource"]


def with_effects(graph: SourceGraph) -> SourceGraph:
    """Inside a subgraph, whatever might write a variable is kept, because the caller may read it."""

    def marked(node: SourceNode) -> SourceNode:
        calls = list(called_indices(node))
        may_write = node.op != "READ_VARIABLE" and bool(calls or _handles(node, graph))
        return replace(node, has_effects=True) if may_write else node

    return replace(graph, nodes=[marked(node) for node in graph.nodes])


def as_entry(graph: SourceGraph, graphs: Sequence[SourceGraph]) -> SourceGraph:
    """Names each layer's state. A cut then keeps just the writes that the rest of it can see."""
    named = {
        name: _variable_of(node) for node in graph.nodes if node.op == "VAR_HANDLE" for name in node.outputs
    }
    every = list(
        dict.fromkeys(_variable_of(n) for other in graphs for n in other.nodes if n.op == "VAR_HANDLE")
    )

    def marked(node: SourceNode) -> SourceNode:
        handles = _handles(node, graph)
        if not (handles or node.has_effects):
            return node
        state = [named[name] for name in handles] if named.keys() >= set(handles) else list(every)
        state += variables_inside(node, graphs) if every else []
        state += map(state_name, node.state_inputs.values()) if isinstance(node, TfliteNode) else []
        read = () if node.op in ("ASSIGN_VARIABLE", "CALL_ONCE") else tuple(state)
        written = tuple(state) if node.has_effects else ()
        return replace(node, state_read=read, state_written=written, has_effects=bool(written))

    return replace(graph, nodes=[marked(node) for node in graph.nodes])
