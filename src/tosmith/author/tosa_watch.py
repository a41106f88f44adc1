"""The verdicts of a target that judges TOSA: each layer is converted alone, as it is made."""

import dataclasses
import warnings
from collections.abc import Iterable

import onnx

from tosmith.author.building import build, reachable
from tosmith.author.checks import size
from tosmith.author.graph import ARGUMENT, Node, Var, open_scopes, parameter
from tosmith.author.nodes import const
from tosmith.author.schemas import VERSIONS
from tosmith.author.target_watch import Warner, required_outputs
from tosmith.author.types import Tensor
from tosmith.errors import TosmithError
from tosmith.targets.checking import check
from tosmith.targets.target import Target


class TosaWatch:
    """Layers between DequantizeLinear and QuantizeLinear are integer only together, so they wait."""

    def __init__(self, target: Target) -> None:
        self._target, self._warner = target, Warner(target)
        self._varying: set[Node] = set()
        self._dequantized: set[Node] = set()
        self._waiting: list[Node] = []

    def judge(self, node: Node) -> None:
        operands = [x for x in node.inputs if x is not None]
        if (
            node.bodies
            or all(map(self._is_fixed, operands))
            or all(y.value is not None for y in node.outputs)
        ):
            return
        self._varying.add(node)
        if not all(isinstance(x.type, Tensor) and size(x.shape) is not None for x in operands):
            fault = f"cannot judge this {node.op_type}, or other layers whose sizes are open"
            self._warner.warn(node, "open", fault, "give the arguments fixed sizes, or use check --shape")
        elif node.op_type == "DequantizeLinear" or any(x.node in self._dequantized for x in operands):
            self._waiting.append(node)
            if node.op_type != "QuantizeLinear":
                self._dequantized.add(node)
        else:
            self._judge_together([node])

    def finish(self) -> None:
        if self._waiting:
            self._judge_together(self._waiting)

    def _is_fixed(self, var: Var) -> bool:
        if var.value is not None or var.node in self._varying:
            return var.value is not None
        return all(node.op_type != ARGUMENT for node in reachable([var])[0])

    def _judge_together(self, nodes: list[Node]) -> None:
        token = open_scopes.set(())
        try:
            with warnings.catch_warnings(action="ignore"):
                layers = check(self._excerpt(nodes), self._target).layers
        except TosmithError as error:
            fault = f"cannot judge this {nodes[0].op_type} alone: {error}"
            self._warner.warn(nodes[0], nodes[0].place, fault, "build the model, then check it")
            return
        finally:
            open_scopes.reset(token)
        by_label = {_label(node): node for node in nodes}
        for layer in layers:
            if node := by_label.get(layer.name.partition("@")[0]):
                self._warner.verdict(node, layer)

    def _excerpt(self, nodes: list[Node]) -> onnx.ModelProto:
        """A model of these nodes and their constants. What else they read is an input."""
        read = [x for node in nodes for x in node.inputs if x is not None]
        computed = reachable(x for x in read if x.value is None and self._is_fixed(x))[0]
        copies: dict[int, Var] = {}
        inputs: dict[str, Var] = {}

        def copy_of(var: Var) -> Var:
            if id(var) not in copies and var.value is not None:
                copies[id(var)] = const(var.value, version=VERSIONS[""][0])
            elif id(var) not in copies:
                copies[id(var)] = inputs[f"x{len(inputs)}"] = parameter(var.type, None)
            return copies[id(var)]

        for node in (*computed, *nodes):
            copy = _copied(node, [None if x is None else copy_of(x) for x in node.inputs])
            copies.update(zip(map(id, node.outputs), copy.outputs, strict=True))
        inner = set(map(id, read))
        last = [y for node in nodes for y in required_outputs(node) if id(y) not in inner]
        return build(inputs, {f"y{index}": copies[id(y)] for index, y in enumerate(last)})


def _label(node: Node) -> str:
    return f"{node.op_type}{node.serial}"


def _copied(node: Node, inputs: Iterable[Var | None]) -> Node:
    newest = Node(ARGUMENT).serial  # so that it comes after its new operands
    copy = dataclasses.replace(node, inputs=tuple(inputs), label=_label(node), scope=None, serial=newest)
    copy.outputs = tuple(Var(copy, y.type, y.value) for y in node.outputs)
    return copy
