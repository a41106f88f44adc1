"""Between floats and the integers that stand for them: real = (stored − zero point) × scale.

The scale and the zero point are operands that broadcast, so one form serves a whole tensor, an axis or a
block. `passes.integer` folds what lies between a dequantize and a quantize into integer operators.
"""

from dataclasses import dataclass

import numpy as np

from tosmith.errors import require
from tosmith.ir import Array, Composite, DType, Graph, Node, Operand, Value, composite, constant, tosa
from tosmith.ir.arithmetic import aligned
from tosmith.ops.division import quotient
from tosmith.ops.elementwise import cast

__all__ = ["dequantize", "dequantized", "evaluated", "quantize", "quantized"]


def _quantized(x: Array, scale: Array, zero_point: Array, *, inverse: float) -> Array:
    dtype = DType.of(zero_point.dtype)
    steps = np.rint(x * np.float32(inverse) if inverse else x / scale).astype(np.float64) + zero_point
    return np.asarray(np.minimum(np.fmax(steps, dtype.lowest), dtype.highest))


@composite(_quantized, elementwise=True)
def quantized(x: Value, scale: Value, zero_point: Value, *, inverse: float = 0.0) -> Value:
    dtype, zero = zero_point.dtype, cast(zero_point, DType.FP32)
    steps = x * inverse if inverse else quotient(x, scale, exact=True)
    steps = tosa.MAXIMUM(steps, dtype.lowest - zero, nan_mode="IGNORE")
    rounded = tosa.CAST(tosa.MINIMUM(steps, dtype.highest - zero), dtype=DType.INT32)
    return cast(rounded + cast(zero_point, DType.INT32), dtype)


def quantize(x: Value, scale: Operand, zero_point: Operand, dtype: DType, *, inverse: float = 0.0) -> Value:
    """x / scale in float32, rounded half to even, plus the zero point, saturated. NaN gives the lowest.

    For a source that multiplies by the `inverse` of a single scale instead, which breaks some ties otherwise.
    """
    require(x.dtype.is_float, f"only floats can be quantized, and the input is {x.type}")
    require(dtype.is_integer and 8 <= dtype.bits <= 32, f"floats cannot be quantized to {dtype}")
    operands = aligned(cast(x, DType.FP32), _typed(scale, DType.FP32), _typed(zero_point, dtype))
    return quantized(*operands, inverse=inverse)


@composite(
    lambda q, scale, zero_point: (q.astype(np.float64) - zero_point).astype(np.float32) * scale,
    elementwise=True,
)
def _dequantized(q: Value, scale: Value, zero_point: Value) -> Value:
    return (cast(q, DType.FP32) - cast(zero_point, DType.FP32)) * scale


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _KeepsWeights(Composite):
    """Folding a narrow constant would lose the integers that a convolution can use as they are."""

    def _fold(self, node: Node) -> tuple[Value, ...] | None:
        may_be_weights = node.input.rank and node.input.size and node.input.dtype.bits <= 16
        return None if may_be_weights else super()._fold(node)


dequantized: Composite = _KeepsWeights(**{**vars(_dequantized), "name": "dequantized"})


def dequantize(q: Value, scale: Operand, zero_point: Operand = 0) -> Value:
    """The float32 (q − zero point) × scale. Constant weights stay a node: `evaluated` gives their array."""
    require(q.dtype.is_integer and q.dtype.bits <= 32, f"{q.type} cannot be dequantized")
    q = cast(q, DType.INT8) if q.dtype is DType.INT4 else q
    return dequantized(*aligned(q, _typed(scale, DType.FP32), _typed(zero_point, q.dtype)))


def _typed(operand: Operand, dtype: DType) -> Value:
    return cast(operand, dtype) if isinstance(operand, Value) else constant(operand, dtype)


def evaluated(value: Value) -> Value:
    """A constant in place of a value that is computed from dequantized constants alone; else the value."""
    nodes = Graph.of([], [value]).nodes
    if any(x.node is None and x.data is None for node in nodes for x in node.inputs):
        return value
    known: dict[Value, Value] = {}
    for node in nodes:
        op = _dequantized if node.op is dequantized else node.op
        results = op.apply([known.get(x, x) for x in node.inputs], node.attrs)
        known.update(zip(node.outputs, results, strict=True))
    return known.get(value, value)
