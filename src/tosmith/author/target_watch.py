"""A target's verdicts on nodes, one at a time, as they are made."""

import warnings
from typing import Any

from onnx import TensorProto, helper, numpy_helper
from onnx.defs import OpSchema

from tosmith.author.graph import ARGUMENT, Node, Var
from tosmith.author.types import Tensor
from tosmith.errors import InputError, TosmithWarning
from tosmith.targets.judging import Judgement, judge, model_faults
from tosmith.targets.layers import LayerFacts, Operand
from tosmith.targets.patterns import with_patterns
from tosmith.targets.report import LayerVerdict
from tosmith.targets.source_facts import describe
from tosmith.targets.target import Target

_OPTIONAL = OpSchema.FormalParameterOption.Optional
_STORAGE = ("QuantizeLinear", "DequantizeLinear")  # of constants, these give a constant
# What may turn out to be a piece of a GELU or a LayerNorm, which some targets take whole.
_PIECES = ("Erf", "ReduceMean", "Sqrt", "Pow", "Reciprocal", "Sub", "Div")
# Only the opset is known yet. The rest is as no rule minds.
_FAULTLESS_MODEL = {
    "format": "onnx", "ir_version": 0, "unsorted": 0, "unshaped": 0, "dynamic_inputs": (),
    "custom_operators": (), "subgraphs": 1, "host_layers": 0, "largest_subgraph": 1, "quantized": False,
}  # fmt: skip


class _AnyReaders(tuple[str, ...]):
    """A node's readers are not written yet, so they are taken to be those that a rule asks for."""

    def __eq__(self, other: object) -> bool:
        return True

    __hash__ = tuple.__hash__


class Warner:
    """Warns at a node's line, once for each thing that it has to say."""

    def __init__(self, target: Target) -> None:
        self._name = target.name
        self._said: set[object] = set()

    def verdict(self, node: Node, found: Judgement | LayerVerdict) -> None:
        if _is_refusal(found):
            fault = f"{'would' if found.verdict == 'host' else 'may'} leave this {node.op_type} on the host"
            self.warn(
                node, (node.place, node.op_type, found.reason), f"{fault}: {found.reason}", found.remedy
            )

    def warn(self, node: Node, key: object, fault: str, remedy: str) -> None:
        if key not in self._said:
            self._said.add(key)
            message = f"{self._name} {fault}\n  remedy: {remedy}"
            warnings.warn_explicit(message, TosmithWarning, node.place.file, node.place.line)


def _is_refusal(found: Judgement | LayerVerdict) -> bool:
    """A rule that waits for an open size is no refusal yet, and the subgraph limit is the whole model's."""
    return found.verdict != "accelerated" and found.rule not in ("unknown", "subgraph-limit")


class Watch:
    """For a target that judges the ONNX file as it stands."""

    def __init__(self, target: Target) -> None:
        if target.operators and "onnx" not in target.operators:
            raise InputError(f"{target.name} judges TFLite files, and author writes ONNX")
        self._target, self._warner = target, Warner(target)
        self._layers: dict[Node, LayerFacts] = {}
        self._doubtful: list[Node] = []
        self._opsets: set[int] = set()

    def judge(self, node: Node) -> None:
        if not node.domain and node.version not in self._opsets:
            self._opsets.add(node.version)
            self._judge_opset(node)
        if _is_constant(node):
            return
        self._layers[node] = layer = self._described(node)
        if self._target.patterns and node.op_type in _PIECES:
            if _is_refusal(judge(self._target, layer)):
                self._doubtful.append(node)
        else:
            self._judge_layer(node, layer)

    def finish(self) -> None:
        if self._doubtful:
            layers = dict(zip(self._layers, with_patterns(list(self._layers.values()), ()), strict=True))
            for node in self._doubtful:
                self._judge_layer(node, layers[node])

    def _judge_opset(self, node: Node) -> None:
        facts: dict[str, Any] = {
            **_FAULTLESS_MODEL,
            "opset": node.version,
            "limit": self._target.max_subgraphs,
        }
        for fault in model_faults(self._target, facts):
            if fault.rejects:
                self._warner.warn(node, fault.rule, f"would reject the model: {fault.reason}", fault.remedy)

    def _judge_layer(self, node: Node, layer: LayerFacts) -> None:
        self._warner.verdict(node, judge(self._target, layer))

    def _described(self, node: Node) -> LayerFacts:
        producers = [x.node for x in node.inputs if x is not None and not _is_constant(x.node)]
        previous = self._layers.get(producers[0]) if producers else None
        is_scatter = node.op_type.startswith("Scatter")
        data = node.operand(0).value if is_scatter else None
        return describe(
            "onnx",
            node.name,
            f"{node.domain}.{node.op_type}" if node.domain else node.op_type,
            [None if x is None else _operand(x) for x in node.inputs],
            [_operand(y) for y in required_outputs(node)],
            {name: _plain(helper.get_attribute_value(value)) for name, value in node.attributes.items()},
            node.version,
            after=tuple("" if other.op_type == ARGUMENT else other.op_type for other in producers),
            before=_AnyReaders(),
            at_edge=True,
            quantized="QLinear" in node.op_type or node.op_type.endswith(("uantizeLinear", "Integer")),
            custom=node.schema is None,
            strides_before=previous.facts.get("strides") if previous else None,
            zero_data=data is not None and not data.any(),
        )


def _is_constant(node: Node) -> bool:
    if node.op_type in _STORAGE:
        return all(x is None or _is_constant(x.node) for x in node.inputs)
    return node.op_type == "Constant"


def required_outputs(node: Node) -> list[Var]:
    """`build` drops the optional ones that nothing reads."""
    formals = node.schema.outputs if node.schema else []
    optional = {index for index, formal in enumerate(formals) if index and formal.option == _OPTIONAL}
    return [y for index, y in enumerate(node.outputs) if index not in optional]


def _operand(var: Var) -> Operand:
    number = next(index for index, y in enumerate(var.node.outputs) if y is var)
    name, is_constant = f"{var.node.name}#{var.node.serial}.{number}", _is_constant(var.node)
    if not isinstance(var.type, Tensor):
        return Operand(name)
    if is_constant and var.value is not None:
        return Operand.of(name, var.value)
    shape = None if var.shape is None else tuple(dim if isinstance(dim, int) else None for dim in var.shape)
    return Operand(name, var.dtype.name, shape, is_constant)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
