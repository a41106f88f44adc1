"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

import numpy as np
from onnx import TensorProto

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context
from tosmith.frontends.onnx.elementwise import cast
from tosmith.frontends.onnx.registry import REGISTRY, converts
from tosmith.frontends.onnx.tensors import SUB_BYTE_TYPES, element_type
from tosmith.ir import DType, Value, constant

_F32 = DType.FP32

REGISTRY.refuses(
    "DequantizePacked",
    because="tosmith does not decode GGUF's blocks; store the weights for DequantizeLinear",
)


def _spread(parameter: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point, in a shape that broadcasts to `x`."""
    require(block_size >= 0, f"block_size must not be negative, and is {block_size}")
    if parameter.size == 1 and not block_size:
        return ops.reshape(parameter, ())
    axis = ops.normalize_axis(axis, x.rank)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if not block_size:
        require(parameter.shape == (length,), f"{parameter.type} does not fit axis {axis} of {x.type}")
        return ops.reshape(parameter, (length, *[1] * len(after)))
    blocks = -(-length // block_size)
    require(
        parameter.shape == (*before, blocks, *after),
        f"{parameter.type} does not fit blocks of {block_size} along axis {axis} of {x.type}",
    )
    if blocks == 1:
        return parameter
    repeated = ops.broadcast_to(ops.unsqueeze(parameter, [axis + 1]), (*before, blocks, block_size, *after))
    return ops.narrow(ops.reshape(repeated, (*before, blocks * block_size, *after)), axis, 0, length)


def _sub_byte_target(context: Context, zero_point: Value | None, output_dtype: int) -> str:
    """The name of the result's type, if that has less than a byte."""
    if zero_point is None:
        name = TensorProto.DataType.Name(output_dtype).lower()
    else:
        name = context.input_tensor(2).foreign_type or str(zero_point.dtype)
    return name if name in SUB_BYTE_TYPES else ""


def _is_only_dequantized(context: Context) -> bool:
    graph, name = context.scope.graph, context.node.outputs[0]
    readers = (node for node in graph.nodes if name in node.reads)
    return name not in graph.outputs and all(node.op.endswith("DequantizeLinear") for node in readers)


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
    context: Context,
) -> Value:
    """Without `precision` it divides in float32, as ONNX Runtime does for narrower floats too."""
    scale, x = ops.cast(_spread(scale, x, axis, block_size), _F32), ops.cast(x, _F32)
    if precision and (exact := element_type(precision)) is not _F32:
        require(exact.is_float and exact.bits == 16, f"it cannot divide in {exact}")
        x, scale = (ops.cast(ops.cast(operand, exact), _F32) for operand in (x, scale))
        x, scale = ops.cast(_divided(x, scale), exact), constant(1, _F32)
    sub_byte = _sub_byte_target(context, zero_point, output_dtype)
    if zero_point is None:
        zero_point = constant(0, DType.INT8 if sub_byte else element_type(output_dtype or TensorProto.UINT8))
    else:
        zero_point = _spread(zero_point, x, axis, block_size)
        if output_dtype and not sub_byte:
            wanted = element_type(output_dtype)
            require(
                wanted is zero_point.dtype, f"it gives {wanted}, and its zero point is {zero_point.dtype}"
            )
    if sub_byte:
        steps = ops.clamp(ops.quantize(x, scale, zero_point, DType.INT8), *SUB_BYTE_TYPES[sub_byte])
        if _is_only_dequantized(context):
            return steps
        require(sub_byte == "int4" and steps.data is not None, f"TOSA cannot compute a tensor of {sub_byte}")
        return ops.cast(steps, DType.INT4)
    if zero_point.dtype.is_float:
        require(zero_point.dtype.bits == 8, f"floats cannot be quantized to {zero_point.dtype}")
        code = TensorProto.FLOAT8E4M3FN if zero_point.dtype is DType.FP8E4M3 else TensorProto.FLOAT8E5M2
        return cast(_divided(x, scale) + ops.cast(zero_point, _F32), to=code, saturate=saturate)
    return ops.quantize(x, scale, zero_point, zero_point.dtype)


def _divided(a: Value, b: Value | float) -> Value:
    return ops.quotient(*ops.aligned(ops.cast(a, _F32), b), exact=True)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    dtype = element_type(output_dtype) if output_dtype else scale.dtype
    require(dtype.is_float, f"the result must be a float, and is {dtype}")
    scale = _spread(scale, x, axis, block_size)
    zero = constant(np.zeros(()), x.dtype) if zero_point is None else _spread(zero_point, x, axis, block_size)
    if x.dtype.is_float:
        return ops.cast((ops.cast(x, _F32) - ops.cast(zero, _F32)) * ops.cast(scale, _F32), dtype)
    return ops.cast(ops.dequantize(x, scale, zero), dtype)


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Value) -> list[Value]:
    """A tensor of zeros gets the scale 1, as in ONNX Runtime."""
    require(x.dtype is _F32, f"the input must be float32, and is {x.type}")
    low, high = ops.minimum(ops.reduce_min(x, None), 0), ops.maximum(ops.reduce_max(x, None), 0)
    scale = ops.where(ops.equal(low, high), 1, _divided(high - low, 255))
    zero_point = ops.quantize(-low, scale, 0, DType.UINT8)
    return [ops.quantize(x, scale, zero_point, DType.UINT8), scale, zero_point]
