"""ONNX's element types, and what a file declares of a tensor."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, TypeProto

from tosmith.errors import require
from tosmith.frontends.source import SourceTensor
from tosmith.ir import DType

_DTYPES: dict[int, DType] = {
    TensorProto.BOOL: DType.BOOL,
    TensorProto.INT4: DType.INT4,
    TensorProto.INT8: DType.INT8,
    TensorProto.INT16: DType.INT16,
    TensorProto.INT32: DType.INT32,
    TensorProto.INT64: DType.INT64,
    TensorProto.UINT8: DType.UINT8,
    TensorProto.UINT16: DType.UINT16,
    TensorProto.UINT32: DType.UINT32,
    TensorProto.UINT64: DType.UINT64,
    TensorProto.FLOAT8E4M3FN: DType.FP8E4M3,
    TensorProto.FLOAT8E5M2: DType.FP8E5M2,
    TensorProto.FLOAT16: DType.FP16,
    TensorProto.BFLOAT16: DType.BF16,
    TensorProto.FLOAT: DType.FP32,
    TensorProto.DOUBLE: DType.FP64,
}
_TYPE_NAMES: dict[int, str] = {code: name.lower() for name, code in TensorProto.DataType.items()}
# Their lowest and highest values. The layers that quantize and dequantize hold them in int8.
SUB_BYTE_TYPES = {"int2": (-2, 1), "uint2": (0, 3), "int4": (-8, 7), "uint4": (0, 15)}


def type_name(code: int) -> str:
    return _TYPE_NAMES.get(code, f"type {code}")


def element_type(code: int) -> DType:
    """The type that an attribute such as Cast's `to` names."""
    require(code in _DTYPES, f"TOSA has no type that can carry {type_name(code)}")
    return _DTYPES[code]


def element_bits(code: int) -> int | None:
    return _DTYPES[code].bits if code in _DTYPES else None


def text(field: str | bytes) -> str:
    """Protobuf hands over bytes for an attribute's string, and for a name that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def described(code: int, shape: tuple[int | str | None, ...] | None) -> SourceTensor:
    foreign = type_name(code) if code and code not in _DTYPES else ""
    return SourceTensor(_DTYPES.get(code), shape, foreign_type=foreign)


def as_int8(tensor: SourceTensor) -> SourceTensor:
    """A stored tensor of a sub-byte type, with the same values in int8. It keeps its `foreign_type`."""
    read = tensor.read
    return replace(tensor, dtype=DType.INT8, read=read and (lambda: read().astype(np.int8)))


def declared(type: TypeProto) -> SourceTensor:
    kind = type.WhichOneof("value")
    if kind != "tensor_type":
        return SourceTensor(foreign_type=f"of kind {kind.removesuffix('_type')}" if kind else "")
    tensor = type.tensor_type
    # Exporters also write −1 and "?" for a dimension that they do not know.
    dims = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else text(dim.dim_param).strip("?") or None
        for dim in tensor.shape.dim
    )
    return described(tensor.elem_type, dims if tensor.HasField("shape") else None)
