"""Names a program's tensors after the modules that they came from.

A module's result is `layer1.0.conv1`, and at its second call `layer1.0.conv1@1`. Another tensor inside it
is `layer1.0.conv1/add_3`. A layer has the name of its result.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from tosmith.frontends.pytorch.lowering import Lowered
from tosmith.frontends.pytorch.ports import input_nodes, output_nodes, port_name


@dataclass(frozen=True)
class Names:
    inputs: list[str]
    outputs: list[str]
    tensors: dict[str, str] = field(default_factory=dict)  # by node of the decomposed program
    nodes: dict[str, str] = field(default_factory=dict)  # the other way round, and for the outputs too
    aliases: dict[str, str] = field(default_factory=dict)  # a container's result is also its last layer's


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


def named(lowered: Lowered) -> Names:
    program, decomposed, space = lowered.program, lowered.decomposed, _Namespace()
    inputs = [space.claim(port_name(keys)) for keys in program.inputs]
    names = Names(inputs, [space.claim(port_name(keys)) for keys in program.outputs])
    tensors = names.tensors
    tensors.update(zip(input_nodes(decomposed), names.inputs, strict=True))
    for spec in decomposed.graph_signature.input_specs:
        if spec.arg.name not in tensors:
            tensors[spec.arg.name] = space.claim(program.stored_name(spec.target or spec.arg.name))
    calls = _module_calls(lowered)
    for call, result in _results(calls, decomposed).items():
        if result in tensors:
            names.aliases[call] = tensors[result]
        else:
            tensors[result] = space.claim(call)
    for node, inside in calls.items():
        if node.name not in tensors:
            tensors[node.name] = space.claim("/".join([*inside[-1:], node.name]))
    names.nodes.update({name: node for node, name in tensors.items()})
    names.nodes.update(zip(names.outputs, output_nodes(decomposed), strict=True))
    return names


def _module_calls(lowered: Lowered) -> dict[Any, list[str]]:
    """For each node, the calls of submodules that it lies in, outermost first."""
    counts: Counter[str] = Counter()
    labels: dict[str, str] = {}
    calls: dict[Any, list[str]] = {}
    for node in lowered.decomposed.graph.nodes:
        if node.op == "call_function":
            stack = lowered.program.place(node).modules
            for key, path in stack.items():
                if key not in labels:
                    labels[key] = f"{path}@{counts[path]}" if counts[path] else path
                    counts[path] += 1
            calls[node] = [labels[key] for key in stack]
    return calls


def _results(calls: dict[Any, list[str]], decomposed: Any) -> dict[str, str]:
    """The node whose tensor leaves each call, where just one does. Inner calls come first."""
    output, returned = decomposed.graph.output_node(), set(output_nodes(decomposed))
    leaving: dict[str, list[str]] = defaultdict(list)
    for node, inside in calls.items():
        if hasattr(node.meta.get("val"), "shape"):
            users = [user for user in node.users if user is not output or node.name in returned]
            for call in reversed(inside):
                if any(call not in calls.get(user, ()) for user in users):
                    leaving[call].append(node.name)
    return {call: nodes[0] for call, nodes in leaving.items() if len(nodes) == 1}
