"""The types of a Var, their printed forms, and their ONNX forms."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper

from tosmith.author.mistakes import InferenceError, at_users_line

Dim = int | str | None
Shape = tuple[Dim, ...] | None


class Type:
    """A Tensor, a Sequence, an Optional or a Map."""


@dataclass(frozen=True, init=False, repr=False)
class Tensor(Type):
    """A dimension is a length, a name, or None if unknown. With no shape, the rank is unknown too."""

    dtype: np.dtype[Any]
    shape: Shape

    @at_users_line
    def __init__(self, dtype: npt.DTypeLike, shape: Iterable[Dim] | None = None) -> None:
        if isinstance(shape, str) or not isinstance(shape, Iterable | None):
            raise InferenceError(f"a shape is a tuple of dimensions, such as ('N', 3), but got {shape!r}")
        object.__setattr__(self, "dtype", element_type(dtype))
        object.__setattr__(self, "shape", None if shape is None else tuple(map(_dimension, shape)))

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.dtype.name}[...]"
        return self.dtype.name + "".join(f"[{'?' if dim is None else dim}]" for dim in self.shape)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype.name}, {self.shape})"


@dataclass(frozen=True)
class Sequence(Type):
    """Any number of values of one type."""

    elem_type: Type

    def __post_init__(self) -> None:
        if not isinstance(self.elem_type, Tensor | Map):
            raise InferenceError(f"a Sequence holds a Tensor type, but got {self.elem_type!r}")

    def __str__(self) -> str:
        return f"[{self.elem_type}]"


@dataclass(frozen=True)
class Optional(Type):
    """One value, or none."""

    elem_type: Type

    def __post_init__(self) -> None:
        if not isinstance(self.elem_type, Tensor | Sequence):
            raise InferenceError(f"an Optional holds a Tensor or Sequence type, but got {self.elem_type!r}")

    def __str__(self) -> str:
        return f"{self.elem_type}?"


@dataclass(frozen=True, init=False)
class Map(Type):
    """What ZipMap gives, and DictVectorizer and CastMap take."""

    key_type: np.dtype[Any]
    elem_type: Type

    def __init__(self, key_type: npt.DTypeLike, elem_type: Type) -> None:
        if not isinstance(elem_type, Tensor):
            raise InferenceError(f"a Map holds a Tensor type, but got {elem_type!r}")
        object.__setattr__(self, "key_type", element_type(key_type))
        object.__setattr__(self, "elem_type", elem_type)

    def __str__(self) -> str:
        return f"{{{self.key_type.name}: {self.elem_type}}}"


def element_type(dtype: npt.DTypeLike | None) -> np.dtype[Any]:
    """The NumPy type that stands for an ONNX element type. All kinds of text are `str`."""
    try:
        if dtype is not None:
            return dtype_of(code_of(np.dtype(dtype)))
    except (TypeError, ValueError, KeyError):
        pass
    raise InferenceError(f"{dtype!r} is no element type of ONNX; use a NumPy type, such as np.float32")


@functools.cache
def code_of(dtype: np.dtype[Any]) -> int:
    return onnx.TensorProto.STRING if dtype.kind in "OSUT" else helper.np_dtype_to_tensor_dtype(dtype)


@functools.cache
def dtype_of(code: int) -> np.dtype[Any]:
    return np.dtype(str) if code == onnx.TensorProto.STRING else helper.tensor_dtype_to_np_dtype(code)


def _dimension(dim: object) -> Dim:
    if dim is None or (isinstance(dim, str) and dim):
        return dim
    if isinstance(dim, int | np.integer) and not isinstance(dim, bool) and 0 <= dim < 2**63:
        return int(dim)
    raise InferenceError(f"a dimension is a length of 0 or more, a name, or None if unknown, but got {dim!r}")


@functools.lru_cache(maxsize=4096)
def to_proto(type_: Type) -> onnx.TypeProto:
    """The result is shared: copy it before changing it."""
    if isinstance(type_, Tensor):
        return helper.make_tensor_type_proto(code_of(type_.dtype), type_.shape)
    if isinstance(type_, Map):
        return helper.make_map_type_proto(code_of(type_.key_type), to_proto(type_.elem_type))
    if isinstance(type_, Sequence):
        return helper.make_sequence_type_proto(to_proto(type_.elem_type))
    assert isinstance(type_, Optional)
    return helper.make_optional_type_proto(to_proto(type_.elem_type))


def from_proto(proto: onnx.TypeProto) -> Type | None:
    """None if not even the element type is given."""
    kind = proto.WhichOneof("value")
    if kind == "tensor_type" and proto.tensor_type.elem_type:
        tensor = proto.tensor_type
        shape = [_read_dimension(dim) for dim in tensor.shape.dim] if tensor.HasField("shape") else None
        return Tensor(dtype_of(tensor.elem_type), shape)
    if kind == "sequence_type" and (element := from_proto(proto.sequence_type.elem_type)):
        return Sequence(element)
    if kind == "optional_type" and (element := from_proto(proto.optional_type.elem_type)):
        return Optional(element)
    if kind == "map_type" and (element := from_proto(proto.map_type.value_type)):
        return Map(dtype_of(proto.map_type.key_type), element)
    return None


def _read_dimension(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None


def schema_text(type_: Type) -> str:
    """The type as ONNX's schemas spell it, such as `seq(tensor(float))`."""
    if isinstance(type_, Tensor):
        return f"tensor({_schema_element(type_.dtype)})"
    if isinstance(type_, Map):
        assert isinstance(type_.elem_type, Tensor)
        return f"map({_schema_element(type_.key_type)},{_schema_element(type_.elem_type.dtype)})"
    assert isinstance(type_, Sequence | Optional)
    return f"{'seq' if isinstance(type_, Sequence) else 'optional'}({schema_text(type_.elem_type)})"


@functools.cache
def _schema_element(dtype: np.dtype[Any]) -> str:
    return str(onnx.TensorProto.DataType.Name(code_of(dtype))).lower()


def either(a: Type, b: Type) -> Type | None:
    """The narrowest type that holds both, or None if they differ in more than shape."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.dtype == b.dtype:
        if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
            return Tensor(a.dtype)
        return Tensor(a.dtype, [x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)])
    if isinstance(a, Sequence | Optional) and isinstance(b, Sequence | Optional) and type(a) is type(b):
        element = either(a.elem_type, b.elem_type)
        return element and type(a)(element)
    return a if a == b else None


def differ(a: Dim, b: Dim) -> bool:
    """Whether two dimensions cannot be equal."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def compatible(a: Type, b: Type) -> bool:
    """Whether one value could have both types."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.shape is not None and b.shape is not None:
        return a.dtype == b.dtype and len(a.shape) == len(b.shape) and not any(map(differ, a.shape, b.shape))
    return schema_text(a) == schema_text(b)
