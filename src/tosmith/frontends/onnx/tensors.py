"""ONNX's types and stored tensors: dense, sparse, or in a file beside the model."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, TypeProto, numpy_helper

from tosmith.errors import ConversionError, FileError, require
from tosmith.frontends.source import SourceTensor
from tosmith.ir import Array, DType, Level, format_shape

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


def _type_name(code: int) -> str:
    return _TYPE_NAMES.get(code, f"type {code}")


def element_type(code: int) -> DType:
    """The type that an attribute such as Cast's `to` names."""
    require(code in _DTYPES, f"TOSA has no type that can carry {_type_name(code)}")
    return _DTYPES[code]


def text(field: str | bytes) -> str:
    """Protobuf hands over bytes for an attribute's string, and for a name that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def _foreign_type(code: int) -> str:
    return _type_name(code) if code and code not in _DTYPES else ""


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
    shape = dims if tensor.HasField("shape") else None
    return SourceTensor(_DTYPES.get(tensor.elem_type), shape, foreign_type=_foreign_type(tensor.elem_type))


@dataclass(frozen=True)
class Storage:
    """Reads the tensors of one model. `path` is None for a model in memory."""

    path: Path | None

    @property
    def label(self) -> str:
        return f"'{self.path}'" if self.path else "the model"

    def lazy(self, tensor: TensorProto | SparseTensorProto) -> SourceTensor:
        """Missing external data is reported now; the numbers are read when a layer needs them."""
        values = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
        if values.data_location == TensorProto.EXTERNAL:
            self._locate(values)
        code, read = values.data_type, partial(self.array, tensor)
        return SourceTensor(_DTYPES.get(code), tuple(tensor.dims), read, foreign_type=_foreign_type(code))

    def array(self, tensor: TensorProto | SparseTensorProto) -> Array:
        values = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a dimension is negative")
            return self._sparse(tensor) if isinstance(tensor, SparseTensorProto) else self._dense(tensor)
        except (LookupError, TypeError, ValueError) as error:
            described = f"{_type_name(values.data_type)}{format_shape(tuple(tensor.dims))}"
            raise FileError(
                f"{self.label} is damaged: tensor {values.name!r} is no {described} ({error})"
            ) from None

    def _dense(self, tensor: TensorProto) -> Array:
        if tensor.data_location == TensorProto.EXTERNAL:
            file, offset, length = self._locate(tensor)
            try:
                with file.open("rb") as stream:
                    stream.seek(offset)
                    data = stream.read(length)
            except OSError as error:
                raise FileError(f"cannot read '{file}': {error.strerror}") from None
            tensor = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
        return numpy_helper.to_array(tensor)

    def _sparse(self, tensor: SparseTensorProto) -> Array:
        values, indices, shape = self._dense(tensor.values), self._dense(tensor.indices), tuple(tensor.dims)
        if math.prod(shape) * values.itemsize > Level.BYTES:
            raise ConversionError(
                f"sparse tensor {tensor.values.name!r} is {format_shape(shape)}, "
                "and TOSA's tensors end at 2 GiB"
            )
        dense = np.zeros(shape, values.dtype)
        # An index is either one coordinate for each axis, or a place in the flattened tensor.
        dense[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, shape)] = values
        return dense

    def _locate(self, tensor: TensorProto) -> tuple[Path, int, int]:
        """The file, offset and length of a tensor's external data."""
        entries = {entry.key: text(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        where = f"{self.label} keeps tensor {tensor.name!r} in {location!r}"
        if self.path is None:
            raise FileError(f"{where}, which is not loaded; pass the model's path, or onnx.load it whole")
        try:
            file = Path(os.path.realpath(self.path.parent / location))
            offset = int(entries.get("offset", 0))
            length = int(entries["length"]) if "length" in entries else None
            if offset < 0 or (length or 0) < 0:
                raise ValueError("its offset or length is negative")
            # Model caches link both files into one store, which is then the model's folder too.
            folders = (self.path.parent.resolve(), self.path.resolve().parent)
            if not any(file.is_relative_to(folder) for folder in folders):
                raise FileError(f"{where}, which is outside the model's folder")
            if not file.is_file():
                raise FileError(f"{where}, which is missing; put that file beside the model")
            size = file.stat().st_size
        except (OSError, ValueError) as error:
            raise FileError(f"{where}, which cannot be read: {error}") from None
        if length is None:
            dtype = _DTYPES.get(tensor.data_type)
            length = (math.prod(tensor.dims) * dtype.bits + 7) // 8 if dtype else max(size - offset, 0)
        if offset + length > size:
            raise FileError(f"{where}, which is truncated: it has {size} bytes, and needs {offset + length}")
        return file, offset, length
