"""Sparse constants. A file lists their stored values, and one level of coordinates for each dimension."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosmith.frontends.tflite.schema import Fields, enum_name, expect, union
from tosmith.ir import Array, Level, Shape, TensorType, reserve

# Zeros take no room in the file, so this many elements cost one unit of the file's allowance.
_ELEMENTS_PER_CHARGE = 64


@dataclass(frozen=True)
class _Level:
    """Under each entry of the level before come all `size` coordinates, or `counts` of the `indices`."""

    size: int
    counts: Array | None = None
    indices: Array | None = None


def sparse_reader(
    fields: Fields, table: Any, name: str, type: TensorType, data: Array
) -> Callable[[], Array]:
    """Checks the whole description now. The dense array is made only when it is needed."""
    what = f"the sparse constant {name!r}"
    expect(min(type.shape, default=0) > 0 and type.nbytes <= Level.BYTES, f"{what} is {type}")
    fields.charge(type.size // _ELEMENTS_PER_CHARGE)
    order, blocked = fields.numbers(table, "TraversalOrder"), fields.numbers(table, "BlockMap")
    tables = fields.tables(table, "DimMetadata")
    expect(
        sorted(order) == list(range(type.rank + len(blocked))) and len(tables) == len(order),
        f"{what} is {type} with {len(blocked)} block axes, and has {len(tables)} levels "
        f"in the order {list(order[:16])}",
    )
    blocks = [tables[order.index(type.rank + k)].DenseSize() for k in range(len(blocked))]
    sizes, strides = _axes(what, type.shape, blocked, blocks)

    levels, entries = [], 1
    for axis, level_table in zip(order, tables, strict=True):
        levels.append(level := _level(fields, level_table, what, sizes[axis], entries))
        entries = entries * level.size if level.indices is None else level.indices.size
    needed = entries * type.dtype.numpy.itemsize
    expect(
        data.size == needed, f"{what} lists {entries} values, which is {needed} bytes, and has {data.size}"
    )

    def read() -> Array:
        reserve(what, type.nbytes, stored_bytes=data.size)
        dense = np.zeros(type.size, type.dtype.numpy)
        if entries:
            dense[_places(levels, [strides[axis] for axis in order])] = data.view(type.dtype.numpy)
        return dense.reshape(type.shape)

    return read


def _axes(what: str, shape: Shape, blocked: Sequence[int], blocks: Sequence[int]) -> tuple[Shape, Shape]:
    """The size and the stride of each axis in whole blocks, and then of each axis inside a block."""
    block_of = dict(zip(blocked, blocks, strict=True))
    expect(
        len(block_of) == len(blocked)
        and all(0 <= k < len(shape) and size > 0 and shape[k] % size == 0 for k, size in block_of.items()),
        f"{what} of shape {list(shape)} has blocks of {list(blocks[:16])} along axes {list(blocked[:16])}",
    )
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return (
        (*(dim // block_of.get(axis, 1) for axis, dim in enumerate(shape)), *blocks),
        (
            *(step * block_of.get(axis, 1) for axis, step in enumerate(strides)),
            *(strides[k] for k in blocked),
        ),
    )


def _level(fields: Fields, table: Any, what: str, size: int, entries: int) -> _Level:
    kind = enum_name("DimensionType", table.Format())
    if kind == "DENSE":
        expect(table.DenseSize() == size, f"{what} has a level of {table.DenseSize()} for an axis of {size}")
        return _Level(size)
    expect(kind == "SPARSE_CSR", f"{what} has a level of {kind}")

    def vector(tag: int, content: Any) -> Array:
        expect(tag and content is not None, f"{what} has a compressed level without segments or indices")
        numbers = fields.view(union("SparseIndexVector", tag, content), "Values")
        fields.charge(numbers.size)
        return numbers.astype(np.int64)

    segments = vector(table.ArraySegmentsType(), table.ArraySegments())
    indices = vector(table.ArrayIndicesType(), table.ArrayIndices())
    counts = np.diff(segments)
    expect(
        segments.size == entries + 1
        and (segments[0], segments[-1]) == (0, indices.size)
        and all(counts >= 0),
        f"{what} has segments that do not divide {indices.size} indices among {entries} rows",
    )
    expect(np.all((indices >= 0) & (indices < size)), f"{what} has an index outside an axis of {size}")
    return _Level(size, counts, indices)


def _places(levels: Sequence[_Level], strides: Sequence[int]) -> Array:
    """Where each stored value stands in the flat dense array."""
    places = np.zeros(1, np.int64)
    for level, stride in zip(levels, strides, strict=True):
        if level.counts is None or level.indices is None:
            places = (places[:, None] + np.arange(level.size) * stride).ravel()
        else:
            places = np.repeat(places, level.counts) + level.indices * stride
    return places
