"""TensorFlow's types, shapes and stored tensors."""

import math

import ml_dtypes  # noqa: F401  (gives NumPy the names of the narrow floats)
import numpy as np

from tosmith.errors import require
from tosmith.frontends.source import SourceTensor
from tosmith.frontends.tensorflow.schema import DATA_TYPES, REFERENCE, Message
from tosmith.ir import Array, DType, Level, format_shape, reserve
from tosmith.ir.limits import LARGEST_RANK

_NUMPY_NAMES = {"float": "float32", "double": "float64", "half": "float16"}
_FOREIGN = ("invalid", "string", "resource", "variant", "complex", "q")
_LISTS = {
    "float32": "float_val", "float64": "double_val", "float16": "half_val", "bfloat16": "half_val",
    "int64": "int64_val", "uint32": "uint32_val", "uint64": "uint64_val", "bool": "bool_val",
    "complex64": "scomplex_val", "complex128": "dcomplex_val",
}  # fmt: skip


def element_type(code: int) -> DType | str:
    """TensorFlow's own word where no `DType` can carry the type."""
    if not 0 <= code % REFERENCE < len(DATA_TYPES):
        return f"type {code}"
    name = DATA_TYPES[code % REFERENCE]
    return name if name.startswith(_FOREIGN) else DType.of(np.dtype(_NUMPY_NAMES.get(name, name)))


def dimensions(shape: Message) -> tuple[int | None, ...] | None:
    return None if shape.unknown_rank else tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)


def described(type: DType | str | None, shape: tuple[int | None, ...] | None) -> SourceTensor:
    return (
        SourceTensor(None, shape, foreign_type=type) if isinstance(type, str) else SourceTensor(type, shape)
    )


def stored_array(tensor: Message) -> Array:
    """A list that is too short is filled with its last element, and an empty one with zeros."""
    type, shape = element_type(tensor.dtype), tuple(dim.size for dim in tensor.tensor_shape.dim)
    is_number = isinstance(type, DType) or type.startswith("complex")
    require(is_number, f"it reads a constant of {type}, which TOSA cannot carry")
    dtype, count = np.dtype(type if isinstance(type, str) else type.numpy), math.prod(shape)
    require(
        min(shape, default=0) >= 0 and len(shape) <= LARGEST_RANK,
        f"it reads a constant of shape {format_shape(shape)}, which no tensor can have",
    )
    require(
        math.prod(filter(None, shape)) * dtype.itemsize <= Level.BYTES,
        f"it reads a constant of shape {format_shape(shape)}, and TOSA's tensors end at 2 GiB",
    )
    if content := tensor.tensor_content or tensor.float8_val:
        require(
            len(content) == count * dtype.itemsize,
            f"it reads a constant of {dtype}{format_shape(shape)} that holds {len(content)} bytes",
        )
        flat = np.frombuffer(content, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(content, dtype)
        return flat.reshape(shape)
    listed = _listed(tensor, dtype)
    require(listed.size <= count, f"it reads a constant of {count} elements that lists {listed.size}")
    if listed.size < count:
        reserve(f"filling a constant of {dtype}{format_shape(shape)}", count * dtype.itemsize, listed.nbytes)
    filled = np.full(count, listed[-1] if listed.size else 0, dtype)
    filled[: listed.size] = listed
    return filled.reshape(shape)


def _listed(tensor: Message, dtype: np.dtype[np.generic]) -> Array:
    field = _LISTS.get(dtype.name, "int_val")
    items = list(getattr(tensor, field))
    if field == "half_val":
        return np.array(items, np.int32).astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        return np.array(items[: len(items) // 2 * 2], f"f{dtype.itemsize // 2}").view(dtype)
    return np.array(items, np.int32 if field == "int_val" else dtype).astype(dtype)
