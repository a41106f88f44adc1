"""From Vars to an onnx.ModelProto."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import onnx
from onnx import helper

from tosmith.author.graph import ARGUMENT, Body, Node, Scope, Var, usable
from tosmith.author.mistakes import InferenceError, at_users_line
from tosmith.author.schemas import Option
from tosmith.author.types import Optional, Sequence, Tensor, to_proto
from tosmith.author.versions import upgraded

_OPSET_WITHOUT_NODES = 17
_FIRST_IDENTITY = {Sequence: 14, Optional: 16}


@at_users_line
def build(inputs: Mapping[str, Var], outputs: Mapping[str, Var]) -> onnx.ModelProto:
    """The model that computes `outputs` from the arguments in `inputs`, in the newest opset that it uses.

    Nodes that no output needs are left out, and constants become initializers.
    """
    _check_interface(inputs, outputs)
    nodes, needed = reachable(outputs.values())
    listed = {var.node for var in inputs.values()}
    for node in nodes:
        if node.op_type == ARGUMENT and node.scope is None and node not in listed:
            raise InferenceError(
                f"build: the outputs need the argument of {node.outputs[0].type} made at {node.place}, "
                "which is not among the inputs; add it, with a name"
            )
    versions = _versions(nodes, outputs.values())
    opsets = [helper.make_opsetid(domain, version) for domain, version in sorted(versions.items())]
    ir_version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    model = onnx.ModelProto(ir_version=ir_version, opset_import=opsets, producer_name="tosmith")
    model.graph.name = "main"
    writer = _Writer(nodes, needed, versions, {*inputs, *outputs})
    writer.write(model.graph, None, inputs, outputs)
    return model


def _check_interface(inputs: Mapping[str, Var], outputs: Mapping[str, Var]) -> None:
    for role, named in (("input", inputs), ("output", outputs)):
        if not isinstance(named, Mapping) or not all(isinstance(name, str) and name for name in named):
            raise InferenceError(f"build: the {role}s must be a dict from names to Vars")
        for name, var in named.items():
            if usable(var, f"build: the {role} {name!r}").node.scope is not None:
                raise InferenceError(f"build: the {role} {name!r} belongs to a body; build outside it")
            if isinstance(var.type, Tensor) and var.shape is None:
                way = "give its Tensor a shape" if role == "input" else "reshape it to a known rank"
                raise InferenceError(
                    f"build: ONNX needs the rank of each {role}, but {name!r} is {var.type}; {way}"
                )
    if not outputs:
        raise InferenceError("build: a model needs at least one output")
    first_names: dict[Node, str] = {}
    for name, var in inputs.items():
        if var.node.op_type != ARGUMENT:
            raise InferenceError(
                f"build: the input {name!r} must be an argument, but is from {var.node.name}"
            )
        if first_names.setdefault(var.node, name) != name:
            raise InferenceError(f"build: the inputs {first_names[var.node]!r} and {name!r} are one argument")
        if outputs.get(name, var) is not var:
            raise InferenceError(f"build: {name!r} names both an input and a different output; rename one")


def reachable(outputs: Iterable[Var]) -> tuple[list[Node], set[int]]:
    """The nodes that the outputs need, in the order of their making, and the ids of the Vars in use."""
    nodes: set[Node] = set()
    needed: set[int] = set()
    waiting = list(outputs)
    while waiting:
        var = waiting.pop()
        needed.add(id(var))
        if var.node not in nodes:
            nodes.add(var.node)
            waiting.extend(operand for operand in var.node.inputs if operand is not None)
            for body in var.node.bodies.values():
                waiting.extend(body.results)
    return sorted(nodes, key=lambda node: node.serial), needed


def _versions(nodes: list[Node], outputs: Iterable[Var]) -> dict[str, int]:
    versions = {"": 0}
    results = list(outputs)
    for node in nodes:
        versions[node.domain] = max(node.version, versions.get(node.domain, 0))
        results.extend(var for body in node.bodies.values() for var in body.results)
    # An argument that is handed straight back goes through an Identity, which must take its type.
    floors = [_FIRST_IDENTITY.get(type(var.type), 0) for var in results if var.node.op_type == ARGUMENT]
    versions[""] = max([versions[""] or _OPSET_WITHOUT_NODES, *floors])
    return versions


class _Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._uses: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}#{self._uses[stem] + 1}"
        self._taken.add(name)
        return name


class _Writer:
    def __init__(self, nodes: list[Node], needed: set[int], versions: dict[str, int], taken: set[str]):
        self._nodes: dict[Scope | None, list[Node]] = defaultdict(list)
        for node in nodes:
            if node.op_type != ARGUMENT:
                self._nodes[node.scope].append(node)
        self._needed = needed
        self._versions = versions
        self._value_names = _Names(taken)
        self._node_names = _Names()
        self._names: dict[int, str] = {}  # by id, as == on Vars is an operator

    def write(
        self,
        graph: onnx.GraphProto,
        scope: Scope | None,
        inputs: Mapping[str, Var],
        outputs: Mapping[str, Var],
    ) -> None:
        for name, var in inputs.items():
            self._names[id(var)] = name
            graph.input.add(name=name, type=to_proto(var.type))
        for name, var in outputs.items():
            if var.node.scope is scope:
                self._names.setdefault(id(var), name)
            graph.output.add(name=name, type=to_proto(var.type))
        for node in self._nodes[scope]:
            written = self._output_names(node)
            if node.op_type == "Constant" and "value" in node.attributes and written[0] not in outputs:
                graph.initializer.append(node.attributes["value"].t)
                graph.initializer[-1].name = written[0]
            else:
                self._write_node(graph, node, written)
        for name, var in outputs.items():
            if self._names[id(var)] != name:
                node_name = self._node_names.fresh(f"Identity@{var.node.place}")
                graph.node.append(helper.make_node("Identity", [self._names[id(var)]], [name], node_name))

    def _output_names(self, node: Node) -> list[str]:
        outputs = list(node.outputs)
        # Unused optional outputs cost time, and some runtimes refuse them. BatchNormalization's set its mode.
        if len(outputs) > 1 and node.schema and node.op_type != "BatchNormalization":
            formals = node.schema.outputs
            while (
                id(outputs[-1]) not in self._needed and formals[: len(outputs)][-1].option == Option.Optional
            ):
                outputs.pop()
        for var in outputs:
            if id(var) not in self._names:
                self._names[id(var)] = self._value_names.fresh(node.name)
        return [self._names[id(var)] for var in outputs]

    def _write_node(self, graph: onnx.GraphProto, node: Node, outputs: list[str]) -> None:
        inputs = ["" if var is None else self._names[id(var)] for var in node.inputs]
        proto = node.to_proto(inputs, outputs)
        for name, body in sorted(node.bodies.items()):
            self._write_body(proto.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g, name, body)
        for part in upgraded(node, proto, self._versions[node.domain], self._value_names.fresh):
            part.name = self._node_names.fresh(f"{node.label or part.op_type}@{node.place}")
            graph.node.append(part)

    def _write_body(self, graph: onnx.GraphProto, name: str, body: Body) -> None:
        graph.name = name
        inputs = {self._value_names.fresh(f"{name}_input"): var for var in body.arguments}
        outputs = {self._value_names.fresh(f"{name}_output"): var for var in body.results}
        self.write(graph, body.scope, inputs, outputs)
