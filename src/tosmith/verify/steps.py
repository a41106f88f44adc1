"""The step of a quantized tensor: the least by which two of its values can differ."""

from collections.abc import Iterable

import numpy as np

from tosmith import ops
from tosmith.frontends.source import SourceNode
from tosmith.ir import DType, TensorSpec, Value, tosa

_ROUNDING_OPERATORS = ("QuantizeLinear", "QLinear", "QGemm", ".quantize_", "fake_quant", "_obs_fq_")


def count_roundings(layers: Iterable[SourceNode]) -> int:
    """The layers of ONNX and PyTorch that quantize. Both compute in floats, so integers round otherwise."""
    return sum(any(word in layer.op for word in _ROUNDING_OPERATORS) for layer in layers)


def step_of(value: Value, spec: TensorSpec, all_quantized: bool = False) -> float | None:
    """In the tensor's own units. With `all_quantized`, a narrow integer needs no scale to count."""
    if spec.quantization and spec.dtype.kind == "f":  # a float that is computed in integers
        return max(spec.quantization.scale)
    if value.dtype.is_float:
        return _dequantized_step(value)
    return 1.0 if spec.quantization or (all_quantized and _is_narrow(value.dtype)) else None


def _is_narrow(dtype: DType) -> bool:
    return dtype.is_integer and dtype.bits <= 16


def _dequantized_step(value: Value) -> float | None:
    """The largest scale of a dequantize, whole or dissolved, that the value comes straight from."""
    while (node := value.node) and node.op.moves_data and len(node.inputs) == 1:
        value = node.input
    if node := value.made_by(ops.dequantized):
        scale = node.inputs[1].data
    elif node := value.made_by(tosa.MUL):
        scale, shift = node.inputs[1].data, node.input.made_by(tosa.SUB, tosa.ADD)
        cast = (shift.input if shift and shift.inputs[1].data is not None else node.input).made_by(tosa.CAST)
        if not (cast and _is_narrow(cast.input.dtype)):
            return None
    else:
        return None
    return None if scale is None else float(np.abs(scale).max()) or None
