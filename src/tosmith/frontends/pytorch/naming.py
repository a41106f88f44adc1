"""Names the exporter's layers and tensors after the modules that they came from.

A module's result is `layer1.0.conv1`, and at its second call `layer1.0.conv1@1`. Another tensor inside it
is `layer1.0.conv1/add_3`. A layer has the name of its result.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from tosmith.frontends.pytorch.lowering import Lowered
from tosmith.frontends.pytorch.ports import input_ports, output_ports


@dataclass(frozen=True)
class Names:
    inputs: list[str]  # in the order of `input_ports`
    outputs: list[str]  # and of `output_ports`
    nodes: dict[str, str] = field(default_factory=dict)  # a tensor's node in the decomposed program
    aliases: dict[str, str] = field(default_factory=dict)  # a container's result is also its last layer's
    state: dict[str, str] = field(default_factory=dict)  # for a buffer's tensor, that of its new value


class _Namespace:
    def __init__(self) -> None:
        self.taken: set[str] = set()

    def claim(self, wanted: str) -> str:
        name, count = wanted, 0
        while name in self.taken:
            count += 1
            name = f"{wanted}_{count}"
        self.taken.add(name)
        return name


def rename(lowered: Lowered) -> Names:
    """Changes the ONNX graph in place. Its outputs become the program's own, without the state."""
    graph, space = lowered.exported.model.graph, _Namespace()
    names = Names(
        [space.claim(port.name) for port in input_ports(lowered.original)],
        [space.claim(port.name) for port in output_ports(lowered.original)],
    )
    for inner in graph.subgraphs():
        space.taken.update(value.name for node in inner for value in node.outputs)
    buffers = [graph.initializers.get(name) for name in lowered.state]
    for value in list(graph.initializers.values()):
        value.name = space.claim(value.name)
    for value, name, port in zip(graph.inputs, names.inputs, input_ports(lowered.decomposed), strict=True):
        value.name, names.nodes[name] = name, port.node
    _name_layers(graph, lowered, space, names)

    stored, results = graph.outputs[: len(buffers)], graph.outputs[len(buffers) :]
    # A buffer that nothing reads is gone from the graph, and what is stored in it cannot be seen.
    names.state.update(
        {old.name: new.name for old, new in zip(buffers, stored, strict=True) if old is not None}
    )
    nodes = [port.node for port in output_ports(lowered.decomposed)][len(buffers) :]
    names.nodes.update(zip(names.outputs, nodes, strict=True))
    _name_outputs(graph, results, names.outputs)
    return names


def _name_layers(graph: Any, lowered: Lowered, space: _Namespace, names: Names) -> None:
    nodes = {node.name: node for node in lowered.decomposed.graph.nodes if node.op == "call_function"}
    calls = _module_calls(list(nodes.values()))
    values = {value.name: value for layer in graph for value in layer.outputs if value.name}
    results: dict[str, str] = {}
    for call, result in _results(calls, lowered).items():
        if result in values and result not in results:
            results[result] = space.claim(call)
        elif result in values:
            names.aliases[call] = results[result]
    for layer in graph:
        # The exporter's note reads "%name : [num_users=1] = call_function[...".
        source = layer.metadata_props.get("pkg.torch.onnx.fx_node", "").partition(" ")[0].removeprefix("%")
        scope = calls.get(nodes.get(source), [])[-1:]
        for value in (value for value in layer.outputs if value.name):
            old = value.name
            own = old if old in nodes or not source else f"{source}/{layer.op_type}"
            value.name = results.get(old) or space.claim("/".join([*scope, own]))
            if old in nodes:
                names.nodes[value.name] = old
        layer.name = next(value.name for value in layer.outputs if value.name)


def _module_calls(nodes: list[Any]) -> dict[Any, list[str]]:
    """For each node, the calls of submodules that it lies in, outermost first."""
    counts: Counter[str] = Counter()
    labels: dict[str, str] = {}
    calls: dict[Any, list[str]] = {}
    for node in nodes:
        stack = {key: path for key, (path, _) in node.meta.get("nn_module_stack", {}).items() if path}
        stack = {
            key: path for key, path in stack.items() if path != "_empty_nn_module_stack_from_metadata_hook"
        }
        for key, path in stack.items():
            if key not in labels:
                labels[key] = f"{path}@{counts[path]}" if counts[path] else path
                counts[path] += 1
        calls[node] = [labels[key] for key in stack]
    return calls


def _results(calls: dict[Any, list[str]], lowered: Lowered) -> dict[str, str]:
    """The node whose tensor leaves each call, where just one does. Inner calls come first."""
    output = lowered.decomposed.graph.output_node()
    returned = {port.node for port in output_ports(lowered.decomposed)[len(lowered.state) :]}
    leaving: dict[str, list[str]] = defaultdict(list)
    for node, inside in calls.items():
        if hasattr(node.meta.get("val"), "shape"):
            users = [user for user in node.users if user is not output or node.name in returned]
            for call in reversed(inside):
                if any(call not in calls.get(user, ()) for user in users):
                    leaving[call].append(node.name)
    return {call: nodes[0] for call, nodes in leaving.items() if len(nodes) == 1}


def _name_outputs(graph: Any, results: list[Any], names: list[str]) -> None:
    """A layer for each, so that the tensor before it keeps its module's name."""
    import onnx_ir

    graph.outputs.clear()
    for result, name in zip(results, names, strict=True):
        output = onnx_ir.Value(name=name, type=result.type, shape=result.shape)
        graph.append(onnx_ir.node("Identity", [result], outputs=[output], name=name))
        graph.outputs.append(output)
