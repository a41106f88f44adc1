"""A loop of a known length that reads and writes tensors one row at a time."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tosmith.errors import ConversionError, require
from tosmith.ir import DType, TensorType, Value, constant, placeholder, tosa
from tosmith.ops.control import UNROLLED_NODES, Budget, check_unrolled, rolled_loop
from tosmith.ops.elementwise import cast, less, minimum
from tosmith.ops.shaping import full, narrow, reshape, stack

__all__ = ["scan"]

# (int32 index, state, one row of each sequence) → (next state, one row of each output)
Step: TypeAlias = Callable[[Value, list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]
Results: TypeAlias = tuple[list[Value], list[Value]]
_IndexedStep: TypeAlias = Callable[[Value, list[Value]], Results]

# SCATTER copies its whole tensor. Past this length, rows are collected in blocks of √length by an inner
# loop, so that the copying does not grow with the square of the length.
_LONGEST_SINGLE_LOOP = 256


def scan(step: Step, state: Sequence[Value], sequences: Sequence[Value], length: int) -> Results:
    """The last state, and the outputs stacked on a new first axis. Short scans are unrolled."""
    require(length <= DType.INT32.highest, f"the loop runs {length} times, and TOSA counts in int32")
    for x in sequences:
        require(x.shape[:1] == (length,), f"the loop runs {length} times, and scans {x.type}")

    def at(index: Value, state: list[Value]) -> Results:
        after, rows = step(index, state, [_row(x, index) for x in sequences])
        require(len(after) == len(state), f"the loop carries {len(state)} values, and gives {len(after)}")
        return list(after), list(rows)

    if not length:
        rows = [placeholder(TensorType(x.dtype, x.shape[1:])) for x in sequences]
        _, outputs = step(constant(0, DType.INT32), list(state), rows)
        return list(state), [full((0, *y.shape), 0, y.dtype) for y in outputs]

    budget = Budget()
    current, first = at(constant(0, DType.INT32), list(state))
    obstacle = None
    if length > 1 and budget.spent() * length > UNROLLED_NODES:
        try:
            return _rolled(at, list(state), [y.type for y in first], length)
        except ConversionError as error:
            obstacle = error
    steps, budget = [first], Budget()
    for index in range(1, length):
        current, rows = at(constant(index, DType.INT32), current)
        _check_rows(rows, [y.type for y in first])
        steps.append(rows)
        check_unrolled(budget.spent() * (length - 1) // index, obstacle)
    return current, [stack(column, 0) for column in zip(*steps, strict=True)]


def _check_rows(rows: Sequence[Value], types: Sequence[TensorType]) -> None:
    for row, type in zip(rows, types, strict=True):
        require(row.type == type, f"an output of the loop is {type} at one step and {row.type} at another")


def _as_rows(x: Value, count: int) -> Value:
    """The [1, rows, elements] that GATHER and SCATTER take, which know no bool."""
    return reshape(cast(x, DType.INT8) if x.dtype is DType.BOOL else x, (1, count, x.size // count))


def _row(x: Value, index: Value) -> Value:
    if index.data is not None:
        return reshape(narrow(x, 0, int(index.data), 1), x.shape[1:])
    row = tosa.GATHER(_as_rows(x, x.shape[0]), reshape(index, (1, 1)))
    return cast(reshape(row, x.shape[1:]), x.dtype)


def _rolled(step: _IndexedStep, state: list[Value], types: Sequence[TensorType], length: int) -> Results:
    zero, end = constant(0, DType.INT32), constant(length, DType.INT32)
    if length <= _LONGEST_SINGLE_LOOP or not types:
        return _collect(step, state, types, zero, end, length)
    size = math.isqrt(length)
    count = -(-length // size)

    def block(index: Value, state: list[Value]) -> Results:
        start = index * size
        return _collect(step, state, types, start, minimum(end - start, size), size)

    block_types = [TensorType(type.dtype, (size, *type.shape)) for type in types]
    state, blocks = _collect(block, state, block_types, zero, constant(count, DType.INT32), count)
    return state, [narrow(reshape(y, (count * size, *y.shape[2:])), 0, 0, length) for y in blocks]


def _collect(
    step: _IndexedStep, state: list[Value], types: Sequence[TensorType], start: Value, count: Value, room: int
) -> Results:
    """`count` steps from index `start` as one WHILE_LOOP, with outputs of `room` rows."""

    def body(carried: list[Value]) -> list[Value]:
        done, stores = carried[0], carried[1 + len(state) :]
        after, rows = step(start + done, carried[1 : 1 + len(state)])
        _check_rows(rows, types)
        place = reshape(done, (1, 1))
        stores = [tosa.SCATTER(s, place, _as_rows(row, 1)) for s, row in zip(stores, rows, strict=True)]
        return [done + 1, *after, *stores]

    stores = [_as_rows(full((room, *type.shape), 0, type.dtype), room) for type in types]
    initial = [constant(0, DType.INT32), *state, *stores]
    _, *final = rolled_loop(lambda carried: [less(carried[0], count)], body, initial, varying=[0])
    outputs = zip(final[len(state) :], types, strict=True)
    return final[: len(state)], [cast(reshape(y, (room, *type.shape)), type.dtype) for y, type in outputs]
