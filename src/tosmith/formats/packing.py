"""Tensors as the little-endian bytes that files hold."""

import numpy as np

from tosmith.errors import require
from tosmith.ir import Array, DType, TensorType

# Producers pad data to a multiple of 8 bytes.
_MOST_PADDING = 8


def packed_size(type: TensorType) -> int:
    return (type.size * type.dtype.bits + 7) // 8


def pack(array: Array, dtype: DType) -> bytes:
    """int4 takes half a byte, the low half first, and int48 six bytes."""
    if dtype is DType.INT4:
        halves = np.pad(array.astype(np.int8).ravel().view(np.uint8) & 15, (0, array.size % 2))
        return bytes(halves[::2] | halves[1::2] << 4)
    if dtype is DType.INT48:
        return array.astype("<i8").reshape(-1, 1).view(np.uint8)[:, :6].tobytes()
    size = dtype.numpy.itemsize
    return array.view(f"u{size}").astype(f"<u{size}", copy=False).tobytes()


def unpack(data: memoryview, type: TensorType) -> Array:
    """Shares the memory of `data` where it can. A refusal reads on from the name of what `data` is."""
    needed = packed_size(type)
    require(0 <= len(data) - needed <= _MOST_PADDING, f"has {len(data)} bytes, and {type} takes {needed}")
    raw, dtype = np.frombuffer(data, np.uint8, needed), type.dtype
    if dtype is DType.BOOL:
        flat = raw != 0
    elif dtype is DType.INT4:
        flat = (np.stack([raw << 4, raw], -1).view(np.int8) >> 4).ravel()[: type.size].astype(dtype.numpy)
    elif dtype is DType.INT48:
        flat = np.pad(raw.reshape(-1, 6), [(0, 0), (2, 0)]).view("<i8") >> 16
    else:
        size = dtype.numpy.itemsize
        flat = np.require(raw.view(f"<u{size}"), f"u{size}", "A").view(dtype.numpy)
    return np.asarray(flat.reshape(type.shape))
