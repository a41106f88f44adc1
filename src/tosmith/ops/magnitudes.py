"""How large an integer tensor's elements can be, going by the few operators that made it."""

import numpy as np

from tosmith.ir import Node, Value, tosa
from tosmith.ir.families import CONVOLUTIONS

_DEEPEST_LOOK = 6


def magnitude(x: Value, depth: int = _DEEPEST_LOOK) -> float:
    """No element is further from 0."""
    if x.data is not None:
        return float(np.abs(x.data.astype(np.float64)).max(initial=0))
    widest = 2.0 ** (x.dtype.bits - 1)
    if x.node is None or not depth or not all(operand.dtype.is_integer for operand in x.node.inputs):
        return widest
    return min(_of_result(x.node, [magnitude(operand, depth - 1) for operand in x.node.inputs]), widest)


def _of_result(node: Node, operands: list[float]) -> float:
    op, attrs = node.op, node.attrs
    offsets = [abs(value) for name, value in attrs.items() if name.endswith("_zp")]
    if op in CONVOLUTIONS:
        taps = node.inputs[1].size // node.output.shape[-1]
        return float((operands[0] + offsets[0]) * (operands[1] + offsets[1]) * taps + operands[2])
    if op is tosa.MATMUL:
        return float((operands[0] + offsets[0]) * (operands[1] + offsets[1]) * node.input.shape[-1])
    if op is tosa.RESCALE and not attrs["input_unsigned"]:
        scale = np.ldexp(attrs["multiplier"], np.negative(attrs["shift"])).max()
        return float((operands[0] + abs(attrs["input_zp"])) * scale + abs(attrs["output_zp"]) + 1)
    if op in (tosa.ADD, tosa.SUB):
        return sum(operands)
    if op is tosa.MUL:
        return float(operands[0] * operands[1] / 2 ** attrs["shift"] + 1)
    if op is tosa.REDUCE_SUM:
        return float(operands[0] * node.input.shape[attrs["axis"]])
    if op is tosa.RESIZE:
        return float(operands[0] * attrs["scale"][0] * attrs["scale"][2])
    if op is tosa.TABLE:
        return 2.0**22
    if op is tosa.ARITHMETIC_RIGHT_SHIFT and (counts := node.inputs[1].data) is not None:
        return float(operands[0] / 2.0 ** counts.min() + 1)
    keeps_values = op in (tosa.RESHAPE, tosa.TRANSPOSE, tosa.SLICE, tosa.CONCAT, tosa.MAXIMUM, tosa.MINIMUM)
    if keeps_values or (op is tosa.CAST and not node.input.dtype.is_unsigned):
        return max(operands)
    return np.inf
