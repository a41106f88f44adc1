"""Operators that move elements without changing them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tosmith.errors import require
from tosmith.ir.operator import AXIS, Kind, Op, Param, Signature
from tosmith.ir.operators.rules import (
    BOOLS,
    FLOATS,
    FP8,
    I4,
    I16,
    I32,
    I48,
    INTEGERS,
    check_axis,
    check_counts,
    check_ranks,
    expect,
    same_dtype,
    uniform,
)  # fmt: skip
from tosmith.ir.types import Array, Shape, TensorType, format_shape

_NUMBERS = {**INTEGERS, **FP8, **FLOATS}
_MOVABLE = uniform(2, {**BOOLS, **_NUMBERS})
STORABLE = {**BOOLS, **_NUMBERS, **dict.fromkeys(INTEGERS, "either"), I4: "int4", I48: "int16"}


def _declare(
    name: str,
    code: int,
    params: tuple[Param, ...],
    shape_rule: Callable[..., Shape],
    evaluate: Callable[..., Array],
    types: dict[Signature, str] = _MOVABLE,
    relabels: bool = False,
) -> Op:
    def infer(x: TensorType, **attrs: Any) -> TensorType:
        return TensorType(x.dtype, shape_rule(x, **attrs))

    return Op(name, code, ("input1",), params, infer, evaluate, types, moves_data=True, relabels=relabels)


IDENTITY = _declare("IDENTITY", 68, (), lambda x: x.shape, lambda x: x, uniform(2, STORABLE), relabels=True)


def _reshaped(x: TensorType, *, shape: Shape) -> Shape:
    fits = min(shape, default=0) >= 0 and math.prod(shape) == x.size
    require(fits, f"{format_shape(shape)} does not hold its {x.size} elements")
    return shape


RESHAPE = _declare(
    "RESHAPE",
    57,
    (Param("shape", Kind.SHAPE),),
    _reshaped,
    lambda x, *, shape: x.reshape(shape),
    relabels=True,
)


def _transposed(x: TensorType, *, perms: Shape) -> Shape:
    require(x.rank and sorted(perms) == list(range(x.rank)), f"{list(perms)} is no order of its axes")
    return tuple(x.shape[axis] for axis in perms)


TRANSPOSE = _declare(
    "TRANSPOSE", 61, (Param("perms", Kind.INTS),), _transposed, lambda x, *, perms: x.transpose(perms),
    relabels=True,
)  # fmt: skip


def _reversed(x: TensorType, *, axis: int) -> Shape:
    check_axis(x, axis)
    return x.shape


REVERSE = _declare("REVERSE", 58, (AXIS,), _reversed, lambda x, *, axis: np.flip(x, axis))


def _sliced(x: TensorType, *, start: Shape, size: Shape) -> Shape:
    require(x.rank, "the input must have an axis")
    check_counts(0, x.rank, start=start, size=size)
    inside = all(first + count <= dim for first, count, dim in zip(start, size, x.shape, strict=True))
    require(inside, f"start {list(start)} and size {list(size)} reach outside it")
    return size


def _slice(x: Array, *, start: Shape, size: Shape) -> Array:
    return x[tuple(slice(first, first + count) for first, count in zip(start, size, strict=True))]


SLICE = _declare("SLICE", 59, (Param("start", Kind.SHAPE), Param("size", Kind.SHAPE)), _sliced, _slice)


def pairs(flat: Shape) -> list[tuple[int, int]]:
    """TOSA's flat padding as (before, after) for each axis."""
    return list(zip(flat[::2], flat[1::2], strict=True))


def _padded(x: TensorType, *, padding: Shape, pad_const: float) -> Shape:
    require(x.rank, "the input must have an axis")
    check_counts(0, 2 * x.rank, padding=padding)
    return tuple(dim + sum(pair) for dim, pair in zip(x.shape, pairs(padding), strict=True))


def _pad(x: Array, *, padding: Shape, pad_const: float) -> Array:
    return np.pad(x, pairs(padding), constant_values=np.array(pad_const, x.dtype))


PAD = _declare("PAD", 56, (Param("padding", Kind.SHAPE), Param("pad_const", Kind.SCALAR, 0)), _padded, _pad)


def _tiled(x: TensorType, *, multiples: Shape) -> Shape:
    require(x.rank, "the input must have an axis")
    check_counts(0, x.rank, multiples=multiples)
    return tuple(dim * count for dim, count in zip(x.shape, multiples, strict=True))


TILE = _declare(
    "TILE", 60, (Param("multiples", Kind.SHAPE),), _tiled, lambda x, *, multiples: np.tile(x, multiples)
)


def _concat_type(*parts: TensorType, axis: int) -> TensorType:
    require(parts, "it needs an input")
    for part in parts:
        check_axis(part, axis)
    others = {(part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
    require(len(others) == 1, f"the shapes may differ only on axis {axis}")
    before, after = others.pop()
    return TensorType(same_dtype(*parts), (*before, sum(part.shape[axis] for part in parts), *after))


CONCAT = Op(
    "CONCAT", 55, ("input1",), (AXIS,), _concat_type, lambda *parts, axis: np.concatenate(parts, axis),
    {**_MOVABLE, (I16, I16): "int16"}, variadic=True, moves_data=True,
)  # fmt: skip


def _gather_type(values: TensorType, indices: TensorType) -> TensorType:
    check_ranks([values, indices], [3, 2])
    require(indices.dtype is I32, "the indices must be int32")
    require(values.shape[0] == indices.shape[0], "the first dimensions must be the same")
    return TensorType(values.dtype, (*indices.shape, values.shape[2]))


def _rows(values: Array, indices: Array) -> tuple[Array, Array]:
    count = values.shape[1]
    expect((indices >= 0) & (indices < count), f"indices must be from 0 to {count - 1}", indices)
    return np.arange(len(values))[:, None], indices


GATHER = Op(
    "GATHER", 62, ("values", "indices"), (), _gather_type,
    lambda values, indices: values[_rows(values, indices)],
    {(dtype, I32, dtype): need for dtype, need in _NUMBERS.items()}, moves_data=True,
)  # fmt: skip


def _scatter_type(values: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
    wanted = _gather_type(values, indices)
    require(updates == wanted, f"the updates must be {wanted}")
    require(indices.shape[1] <= values.shape[1], "there are more updates than places")
    return values


def _scatter(values: Array, indices: Array, updates: Array) -> Array:
    ordered = np.sort(indices, axis=1)
    expect(ordered[:, 1:] != ordered[:, :-1], "indices must not repeat", ordered[:, 1:])
    result = values.copy()
    result[_rows(values, indices)] = updates
    return result


SCATTER = Op(
    "SCATTER", 63, ("values_in", "indices", "input"), (), _scatter_type, _scatter,
    {(dtype, I32, dtype, dtype): need for dtype, need in _NUMBERS.items()}, moves_data=True,
)  # fmt: skip
