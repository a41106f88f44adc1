"""Nodes of an older opset, rewritten for the model's.

ONNX's converter works on whole models, and changes what Hardmax computes.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from tosmith.author.graph import Array, Node
from tosmith.author.mistakes import InferenceError
from tosmith.author.schemas import Operator, find_operator
from tosmith.author.types import schema_text

# In these opsets an attribute became an input: its name, and its position.
_BECAME_INPUTS = {
    "DFT": (20, "axis", 2),
    "Dropout": (12, "ratio", 1),
    "ReduceSum": (13, "axes", 1),
    "Split": (13, "split", 1),
    "Squeeze": (13, "axes", 1),
    "Unsqueeze": (13, "axes", 1),
} | {
    f"Reduce{kind}": (18, "axes", 1)
    for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
}


def upgraded(node: Node, proto: NodeProto, version: int, fresh: Callable[[str], str]) -> list[NodeProto]:
    """Nodes that compute in opset `version` what `proto` computes in the node's own."""
    if node.version == version or node.schema is None:
        return [proto]
    new = find_operator(node.op_type, version, node.domain)
    assert new is not None
    if new.schema.since_version == node.schema.since_version:
        return [proto]
    return _Upgrade(node, proto, version, fresh).run(new)


class _Upgrade:
    def __init__(self, node: Node, proto: NodeProto, version: int, fresh: Callable[[str], str]) -> None:
        self.node, self.proto, self.version, self.fresh = node, proto, version, fresh
        self.parts = [proto]
        assert node.schema is not None
        declared = node.schema.attributes.items()
        self.defaults = {name: entry.default_value for name, entry in declared if entry.default_value.type}

    def run(self, new: Operator) -> list[NodeProto]:
        op, proto = self.node.op_type, self.proto
        if op in _BECAME_INPUTS and self.crosses(_BECAME_INPUTS[op][0]):
            self.move_to_input(*_BECAME_INPUTS[op][1:])
        if op == "Split" and self.crosses(18) and len(proto.input) == 1:
            self.put("num_outputs", len(proto.output))
        elif op in ("Softmax", "LogSoftmax", "Hardmax") and self.crosses(13):
            self.over_flattened_axes()
        elif op == "RoiAlign" and self.crosses(16):
            self.put("coordinate_transformation_mode", "output_half_pixel")
        elif op == "GridSample" and self.crosses(20):
            self.put("mode", self.take("mode").removeprefix(b"bi"))
        elif op == "Resize" and self.crosses(13):
            if self.node.attribute("coordinate_transformation_mode") == b"tf_half_pixel_for_nn":
                self.refuse("tf_half_pixel_for_nn is gone")
            if any(proto.input[3:]):
                proto.input[2] = ""
        elif op == "BatchNormalization" and self.crosses(14) and len(proto.output) > 1:
            self.refuse("its outputs for training changed")
        elif op == "GroupNormalization" and self.crosses(21):
            self.refuse("its scale and bias changed from one for each group to one for each channel")
        self.fit(new)
        return self.parts

    def crosses(self, version: int) -> bool:
        return self.node.version < version <= self.version

    def take(self, name: str) -> Any:
        for index, attribute in enumerate(self.proto.attribute):
            if attribute.name == name:
                return helper.get_attribute_value(self.proto.attribute.pop(index))
        return helper.get_attribute_value(self.defaults[name]) if name in self.defaults else None

    def put(self, name: str, value: object) -> None:
        self.proto.attribute.append(helper.make_attribute(name, value))

    def before(self, op_type: str, inputs: list[str], **attributes: Any) -> str:
        name = self.fresh(f"{op_type}@{self.node.place}")
        self.parts.insert(-1, helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def move_to_input(self, name: str, position: int) -> None:
        if (value := self.take(name)) is not None:
            array: Array = np.array(value, np.float32 if isinstance(value, float) else np.int64)
            self.proto.input.extend([""] * (position - len(self.proto.input)))
            self.proto.input.append(self.before("Constant", [], value=numpy_helper.from_array(array)))

    def over_flattened_axes(self) -> None:
        """Before opset 13, these work on all axes from `axis` on, as one."""
        axis, shape = self.take("axis"), self.node.operand(0).shape
        self.put("axis", -1)
        if axis == -1 or (shape is not None and axis == len(shape) - 1):
            return
        source, result = self.proto.input[0], self.proto.output[0]
        original = self.before("Shape", [source])
        self.proto.input[0] = self.before("Flatten", [source], axis=axis)
        self.proto.output[0] = self.fresh(self.node.name)
        self.parts.append(helper.make_node("Reshape", [self.proto.output[0], original], [result]))

    def fit(self, new: Operator) -> None:
        """Keep the old defaults, and refuse what the new schema has no place for."""
        if new.schema.deprecated:
            self.refuse("it is deprecated")
        given = [attribute.name for attribute in self.proto.attribute]
        for name in given:
            if name not in new.attributes:
                self.refuse(f"its attribute {name} is gone")
        for name, default in sorted(self.defaults.items()):
            if name not in given and name in new.attributes and new.attributes[name].default_value != default:
                self.proto.attribute.append(default)
        for index, var in enumerate(self.node.inputs):
            if var is not None and schema_text(var.type) not in new.input(index).allowed:
                self.refuse(f"{new.input_name(index)} can no longer be {var.type}")

    def refuse(self, reason: str) -> NoReturn:
        raise InferenceError(
            f"build: {self.node.name} is of opset {self.node.version}, and has no form in the model's opset "
            f"{self.version}: {reason}; write the rest of the model in opset {self.node.version}"
        )
