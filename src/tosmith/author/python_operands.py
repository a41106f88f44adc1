"""The opset that a Python operator works in, and numbers and arrays as its operands."""

import functools
import reprlib
from typing import Any

import numpy as np

from tosmith.author import nodes
from tosmith.author.graph import Array, Var
from tosmith.author.mistakes import InferenceError
from tosmith.author.schemas import VERSIONS, find_operator
from tosmith.author.types import Tensor, schema_text


class Emitter:
    """Makes nodes in the newest opset among some operands.

    Arguments have none. With only those, each node is of the oldest opset that has it, so that it does not
    raise the model's.
    """

    def __init__(self, *operands: object) -> None:
        self.opset = max(_opset_of(x) for x in operands if isinstance(x, Var))

    def __call__(self, op_type: str, *inputs: Var, **attributes: object) -> Var:
        oldest = _oldest_opset(op_type, inputs[0])
        if 0 < self.opset < oldest:
            raise InferenceError(
                f"{op_type} of {inputs[0].type} needs opset {oldest}, and its operands are of opset "
                f"{self.opset}; make them with author.opset({oldest})"
            )
        return self._marked(nodes.make_node(op_type, inputs, attributes, version=self.opset or oldest)[0])

    def const(self, value: Any, dtype: Any = np.int64) -> Var:
        return self._marked(nodes.const(value, dtype, version=self.opset or VERSIONS[""][0]))

    def cast(self, x: Var, dtype: Any) -> Var:
        return x if x.dtype == dtype else self("Cast", x, to=dtype)

    def unsqueeze(self, x: Var, axes: list[int]) -> Var:
        if self.opset < 13:
            return self("Unsqueeze", x, axes=axes)
        return self("Unsqueeze", x, self.const(axes))

    def operand(self, value: object, dtype: np.dtype[Any]) -> Var:
        return (
            self.cast(value, dtype) if isinstance(value, Var) else self.const(_exactly(value, dtype), dtype)
        )

    def _marked(self, var: Var) -> Var:
        var._chosen_opset = self.opset
        return var


def _opset_of(var: Var) -> int:
    if var._chosen_opset is not None:
        return var._chosen_opset
    return 0 if var.node.domain else var.node.version


def _oldest_opset(op_type: str, first: Var) -> int:
    return _oldest_taking(op_type, first.dtype) if isinstance(first.type, Tensor) else VERSIONS[""][0]


@functools.cache
def _oldest_taking(op_type: str, dtype: np.dtype[Any]) -> int:
    """If none takes this type, the oldest that has the operator, whose inference then says so."""
    wanted = schema_text(Tensor(dtype))
    having = {version: found for version in VERSIONS[""] if (found := find_operator(op_type, version, ""))}
    taking = (version for version, found in having.items() if wanted in found.schema.inputs[0].types)
    return next(taking, min(having))


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name  # bfloat16 too


def _exactly(value: object, dtype: np.dtype[Any]) -> Array:
    """A float may round to a narrower float, though not to zero or infinity. Nothing else may change."""
    shown = reprlib.repr(value)
    try:
        given = np.asarray(value)
    except ValueError:
        raise InferenceError(f"{shown} is not an array") from None
    if given.dtype.kind == dtype.kind == "U":
        return given
    if dtype.kind == "U" or not (given.dtype.kind in "biu" or is_float(given.dtype)):
        raise InferenceError(f"{shown} cannot be an operand beside a Var of {dtype.name}")
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
        if is_float(given.dtype) and is_float(dtype):
            lost = (np.isinf(converted) != np.isinf(given)) | ((converted == 0) != (given == 0))
            advice = "cast the Var to a wider type with op.cast"
        else:
            lost = converted.astype(object) != given.astype(object)  # Python compares its numbers exactly
            advice = "write it as a float, to round it" if is_float(dtype) else "cast the Var with op.cast"
    if np.any(lost):
        raise InferenceError(f"{given[lost].flat[0]} would lose its value as {dtype.name}; {advice}")
    return converted
