"""Sequences and optionals whose structure is known at conversion time. TOSA sees only their tensors."""

from dataclasses import dataclass
from typing import Any

from tosmith import ops
from tosmith.errors import ConversionError, require
from tosmith.frontends.context import Context, static_ints, static_number
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.source import SourceGraph, SourceTensor
from tosmith.ir import DType, Value, constant


@dataclass(frozen=True)
class TensorSequence:
    items: tuple[Value, ...]


@dataclass(frozen=True)
class Absent:
    """An empty optional. One that holds something is that thing itself."""


def _items(sequence: object) -> tuple[Value, ...]:
    if isinstance(sequence, TensorSequence):
        return sequence.items
    raise ConversionError("its input must be a sequence")


def _check_alike(*items: Value) -> None:
    require(all(isinstance(x, Value) for x in items), "a sequence can only hold tensors")
    require(len({x.dtype for x in items}) <= 1, "the tensors of a sequence must be of one element type")


def _sequence(*items: Value) -> TensorSequence:
    _check_alike(*items)
    return TensorSequence(items)


def _place(position: Value, count: int, last: int) -> int:
    place = int(static_number(position, "position"))
    require(-count <= place <= last, f"position {place} is outside a sequence of {count}")
    return place + count if place < 0 else place


@converts("SequenceEmpty")
def empty(*, dtype: int = 1) -> TensorSequence:
    return _sequence()


@converts("SequenceConstruct")
def construct(first: Value, *rest: Value) -> TensorSequence:
    return _sequence(first, *rest)


@converts("SequenceLength")
def length(sequence: TensorSequence) -> Value:
    return constant(len(_items(sequence)), DType.INT64)


@converts("SequenceAt")
def at(sequence: TensorSequence, position: Value) -> Value:
    items = _items(sequence)
    if position.data is None and len({x.type for x in items}) == 1:
        return ops.gather(ops.stack(items, 0), ops.reshape(position, ()), 0)
    return items[_place(position, len(items), len(items) - 1)]


@converts("SequenceInsert")
def insert(sequence: TensorSequence, x: Value, position: Value | None = None) -> TensorSequence:
    items = _items(sequence)
    place = _place(position, len(items), len(items)) if position else len(items)
    _check_alike(x, *items[:1])
    return TensorSequence((*items[:place], x, *items[place:]))


@converts("SequenceErase")
def erase(sequence: TensorSequence, position: Value | None = None) -> TensorSequence:
    items = _items(sequence)
    place = _place(position or constant(-1), len(items), len(items) - 1)
    return TensorSequence(items[:place] + items[place + 1 :])


@converts("SplitToSequence")
def split(x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> TensorSequence:
    if not (split or keepdims):
        return _sequence(*ops.unstack(x, axis))
    sizes = static_ints(split, "split") if split else [1]
    if not (split and split.rank):
        require(sizes[0] > 0, f"split must be positive, and is {sizes[0]}")
        total = x.shape[ops.normalize_axis(axis, x.rank)]
        ops.check_parts(-(-total // sizes[0]), "slices")
        sizes = [min(sizes[0], total - start) for start in range(0, total, sizes[0])]
    require(min(sizes, default=0) >= 0, f"split must not be negative, and is {sizes}")
    return _sequence(*ops.split(x, axis, sizes))


@converts("ConcatFromSequence")
def concat(sequence: TensorSequence, *, axis: int, new_axis: int = 0) -> Value:
    return (ops.stack if new_axis else ops.concat)(_items(sequence), axis)


@converts("SequenceMap")
def map_over(
    sequence: TensorSequence, *others: TensorSequence | Value, body: SourceGraph, context: Context
) -> list[TensorSequence]:
    count = len(_items(sequence))
    columns = [(x,) * count if isinstance(x, Value) else _items(x) for x in (sequence, *others)]
    lengths = [len(column) for column in columns]
    require(set(lengths) == {count}, f"its sequences must be of one length, and are {lengths}")
    rows = [context.call(body, arguments, context.captured()) for arguments in zip(*columns, strict=True)]
    return [_sequence(*(row[k] for row in rows)) for k in range(len(body.outputs))]


@converts("Optional")
def optional(x: Any = None, *, type: SourceTensor | None = None) -> Any:
    return x or Absent()


@converts("OptionalHasElement")
def has_element(x: Any = None) -> Value:
    return constant(x is not None and not isinstance(x, Absent))


@converts("OptionalGetElement")
def get_element(x: Any) -> Any:
    require(not isinstance(x, Absent), "the optional is empty")
    return x
