"""Element types, tensor types, and how a model's own interface describes a tensor."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from tosmith.errors import ConversionError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


class DType(Enum):
    """TOSA's element types, then those that a graph may hold only until it is legalized."""

    BOOL = "bool", "b", 8, np.bool_
    INT4 = "int4", "i", 4, ml_dtypes.int4
    INT8 = "int8", "i", 8, np.int8
    INT16 = "int16", "i", 16, np.int16
    INT32 = "int32", "i", 32, np.int32
    INT48 = "int48", "i", 48, np.int64
    FP8E4M3 = "float8_e4m3fn", "f", 8, ml_dtypes.float8_e4m3fn
    FP8E5M2 = "float8_e5m2", "f", 8, ml_dtypes.float8_e5m2
    FP16 = "float16", "f", 16, np.float16
    BF16 = "bfloat16", "f", 16, ml_dtypes.bfloat16
    FP32 = "float32", "f", 32, np.float32

    INT64 = "int64", "i", 64, np.int64
    UINT8 = "uint8", "u", 8, np.uint8
    UINT16 = "uint16", "u", 16, np.uint16
    UINT32 = "uint32", "u", 32, np.uint32
    UINT64 = "uint64", "u", 64, np.uint64
    FP64 = "float64", "f", 64, np.float64

    def __init__(self, label: str, kind: str, bits: int, storage: Any) -> None:
        self.label = label
        self.bits = bits
        self.numpy: np.dtype[Any] = np.dtype(storage)
        self.is_float = kind == "f"
        self.is_integer = kind in "iu"
        self.is_unsigned = kind == "u"

    def __str__(self) -> str:
        return self.label

    @staticmethod
    def of(dtype: DTypeLike) -> DType:
        try:
            return _BY_STORAGE[np.dtype(dtype)]
        except KeyError:
            raise ConversionError(f"TOSA has no type that can carry {np.dtype(dtype)}") from None

    @property
    def narrowed(self) -> DType:
        """The 32-bit type that stands for a 64-bit one in a file, or else the type itself."""
        return self if self.bits < 64 else DType.FP32 if self.is_float else DType.INT32

    @property
    def lowest(self) -> Any:
        """The value that no other is below: −∞ where the type has it."""
        if self.is_float:
            return -self.highest
        return -self.highest - 1 if self.is_integer and not self.is_unsigned else 0

    @property
    def highest(self) -> Any:
        if self.is_float:
            return 448.0 if self is DType.FP8E4M3 else math.inf
        return (1 << self.bits - (not self.is_unsigned)) - 1 if self.is_integer else 1


_BY_STORAGE = {dtype.numpy: dtype for dtype in DType if dtype is not DType.INT48}


def format_shape(shape: tuple[object, ...]) -> str:
    return f"[{','.join('?' if dim is None else str(dim) for dim in shape)}]"


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.numpy.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}{format_shape(self.shape)}"


@dataclass(frozen=True)
class Quantization:
    """real = (stored − zero_point) × scale, with one pair in all or one for each index along `axis`."""

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int = 0


@dataclass(frozen=True)
class TensorSpec:
    """A tensor as the source model declares it, and as a session takes or returns it."""

    dtype: np.dtype[Any]
    shape: Shape
    quantization: Quantization | None = None

    def __str__(self) -> str:
        return f"{self.dtype}{format_shape(self.shape)}"
