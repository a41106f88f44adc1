"""The outputs of a new node: ONNX's inference, then our own rules, then constants."""

import onnx
from onnx import numpy_helper

from tosmith.author.graph import Node, Var
from tosmith.author.mistakes import InferenceError
from tosmith.author.schemas import Operator
from tosmith.author.types import from_proto, to_proto


def infer(node: Node, operator: Operator, count: int) -> tuple[Var, ...]:
    given = {f"i{index}": var for index, var in enumerate(node.inputs) if var is not None}
    types = {name: to_proto(var.type) for name, var in given.items()}
    data = {n: numpy_helper.from_array(v.value) for n, v in given.items() if v.value is not None}
    try:
        found = onnx.shape_inference.infer_node_outputs(operator.schema, node.alone(count), types, data)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise InferenceError(f"{node.op_type}: {error}") from None
    return tuple(Var(node, from_proto(found[f"o{index}"])) for index in range(count))
