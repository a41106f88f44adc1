"""NumPy's indexing, from Slice, Unsqueeze, Gather and Transpose."""

import operator
import reprlib
from typing import Any, NamedTuple

import numpy as np

from tosmith.author.graph import Var
from tosmith.author.mistakes import InferenceError
from tosmith.author.python_operands import Emitter
from tosmith.author.types import Dim, Sequence

_END = 2**63 - 1


class _Cut(NamedTuple):
    start: int
    stop: int
    axis: int
    step: int


def transposed(x: Var) -> Var:
    if x.shape is None:
        return Emitter(x)("Transpose", x)
    return x if len(x.shape) < 2 else Emitter(x)("Transpose", x, perm=range(len(x.shape))[::-1])


def index(x: Var, key: Any) -> Var:
    items = list(key) if isinstance(key, tuple) else [key]
    bounds = [bound for item in items if isinstance(item, slice) for bound in (item.start, item.stop)]
    emit = Emitter(x, *items, *bounds)
    if isinstance(x.type, Sequence):
        if isinstance(key, slice) or (position := _indices(emit, key, None, 0)).shape != ():
            raise InferenceError(f"a sequence takes one integer as its index, but got {reprlib.repr(key)}")
        return emit("SequenceAt", x, position)
    shape = _shape(x, "indexing")
    # NumPy puts an array's axes first if anything, even an empty ellipsis, parts it from an integer.
    picking = [place for place, item in enumerate(items) if _picks(item)]
    is_parted = bool(picking) and picking[-1] - picking[0] >= len(picking)
    items = _one_for_each_axis(x, items, len(shape))

    old_axes = [item for item in items if item is not None]
    x = _sliced(emit, x, {axis: item for axis, item in enumerate(old_axes) if isinstance(item, slice)})
    picks = {
        axis: _indices(emit, item, shape[axis], axis) for axis, item in enumerate(old_axes) if _picks(item)
    }
    ranks = {axis: len(_shape(indices, "an index")) for axis, indices in picks.items()}
    if sum(rank > 0 for rank in ranks.values()) > 1:
        raise InferenceError("only one index may be an array; for several, use op.gather_nd")
    for axis in reversed(picks):
        x = emit("Gather", x, picks[axis], axis=axis)

    new_axes: list[int] = []
    array_axes: list[int] = []
    rank = 0
    old = iter(range(len(shape)))
    for item in items:
        count = 1 if item is None else ranks.get(next(old), 1)
        if not isinstance(item, slice):
            (new_axes if item is None else array_axes).extend(range(rank, rank + count))
        rank += count
    if new_axes:
        x = emit.unsqueeze(x, new_axes)
    if is_parted and array_axes and array_axes[0] > 0:
        x = emit(
            "Transpose", x, perm=[*array_axes, *(axis for axis in range(rank) if axis not in array_axes)]
        )
    return x


def _shape(x: Var, role: str) -> tuple[Dim, ...]:
    if x.shape is None:
        raise InferenceError(f"{role} needs a known rank, but got {x.type}; use op.slice or op.gather")
    return x.shape


def _picks(item: object) -> bool:
    return not (item is None or item is ... or isinstance(item, slice))


def _one_for_each_axis(x: Var, items: list[Any], rank: int) -> list[Any]:
    """Without an ellipsis. Nones stay."""
    ellipses = [place for place, item in enumerate(items) if item is ...]
    count = sum(item is not None and item is not ... for item in items)
    if len(ellipses) > 1:
        raise InferenceError("an index may hold only one ellipsis")
    if count > rank:
        raise InferenceError(f"{x.type} has {rank} axes, but got indices for {count}")
    place = ellipses[0] if ellipses else len(items)
    return [*items[:place], *[slice(None)] * (rank - count), *items[place + 1 :]]


def _indices(emit: Emitter, item: Any, length: Dim, axis: int) -> Var:
    given = item if isinstance(item, Var) else _array(item)
    if given.dtype.kind not in "iu":
        advice = "; for a mask, use op.compress or op.where" if given.dtype.kind == "b" else ""
        raise InferenceError(f"an index must be of integers, but got {given.dtype.name}{advice}")
    values = given.value if isinstance(given, Var) else given
    limit = length if isinstance(length, int) else _END
    for value in () if values is None or not values.size else (int(values.min()), int(values.max())):
        if not -limit <= value < limit:
            raise InferenceError(f"index {value} is outside axis {axis}, whose length is {length}")
    if isinstance(given, Var):
        return given if given.dtype == np.int32 else emit.cast(given, np.int64)
    return emit.const(given)


def _array(item: object) -> np.ndarray[Any, Any]:
    try:
        array = np.asarray(item)
    except ValueError:
        raise InferenceError(f"the index {reprlib.repr(item)} is not an array") from None
    return array if array.size else array.astype(np.int64)


def _sliced(emit: Emitter, x: Var, slices: dict[int, slice]) -> Var:
    shape = _shape(x, "indexing")
    reversals, cuts, computed = [], [], []
    for axis, item in slices.items():
        start, stop, step = (_bound(emit, bound) for bound in (item.start, item.stop, item.step))
        step = 1 if step is None else step
        if isinstance(step, Var) or step == 0:
            raise InferenceError(f"a slice's step must be an integer other than 0, but got {item.step!r}")
        length, is_fixed = shape[axis], not (isinstance(start, Var) or isinstance(stop, Var))
        if isinstance(length, int) and is_fixed:
            if (kept := range(length)[start:stop:step]) != range(length):
                cuts.append(_cut_of(kept, axis))
            continue
        if step < 0:
            # Going backwards, ONNX clamps otherwise than NumPy. So reverse the axis, then go forwards.
            reversals.append(_Cut(-1, -_END, axis, -1))
            start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
        cut = _Cut(0 if start is None else start, _END if stop is None else stop, axis, abs(step))
        if not is_fixed:
            computed.append(cut)
        elif cut != (0, _END, axis, 1):
            cuts.append(cut)
    for group in filter(None, (reversals, cuts)):
        x = emit("Slice", x, *(emit.const(column) for column in zip(*group, strict=True)))
    for cut in computed:
        x = emit(
            "Slice", x, *(emit.unsqueeze(n, [0]) if isinstance(n, Var) else emit.const([n]) for n in cut)
        )
    return x


def _cut_of(kept: range, axis: int) -> _Cut:
    if not kept:
        return _Cut(0, 0, axis, 1)
    return _Cut(kept.start, kept.stop if kept.stop >= 0 else -_END, axis, kept.step)


def _bound(emit: Emitter, bound: Any) -> Any:
    """None, an integer, or a scalar Var of int64."""
    if bound is None:
        return None
    if isinstance(bound, Var):
        if bound.shape != () or bound.dtype.kind not in "iu":
            raise InferenceError(f"a slice's bound must be a scalar integer, but got {bound.type}")
        return emit.cast(bound, np.int64) if bound.value is None else _bound(emit, int(bound.value))
    try:
        return min(max(operator.index(bound), -_END), _END)
    except TypeError:
        raise InferenceError(f"a slice's bounds must be integers, but got {bound!r}") from None
