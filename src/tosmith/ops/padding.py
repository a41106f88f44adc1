"""Padding with a tensor's own elements."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from tosmith.errors import require
from tosmith.ir import Array, DType, Value, constant, reserve
from tosmith.ops.checks import check_choice
from tosmith.ops.indexing import gather
from tosmith.ops.shaping import concat, narrow, pad, reverse, tile

__all__ = ["pad_with"]

_MODES = ("reflect", "symmetric", "edge", "wrap")


def pad_with(x: Value, widths: Sequence[tuple[int, int]], mode: str) -> Value:
    """NumPy's `pad` in one of its modes reflect, symmetric, edge and wrap. Negative widths crop first."""
    check_choice("the mode", mode, _MODES)
    x = pad(x, [(min(before, 0), min(after, 0)) for before, after in widths])
    for axis, pair in enumerate(widths):
        size, before, after = x.shape[axis], max(pair[0], 0), max(pair[1], 0)
        if before or after:
            require(size, f"axis {axis} has no elements to pad with")
            reserve(f"the indices for the pads {list(pair)}", 8 * (before + after))
            reach = max(before, after) + 1  # the middle of a long axis is never read
            ends = np.r_[:reach, size - reach : size] if 2 * reach < size else np.arange(size)
            sources = np.pad(ends.astype(np.int32), (before, after), cast(Any, mode))
            head = [_picked(x, axis, sources[:before])] if before else []
            tail = [_picked(x, axis, sources[-after:])] if after else []
            x = concat([*head, x, *tail], axis)
    return x


def _picked(x: Value, axis: int, indices: Array) -> Value:
    """A gather, but as a slice wherever it is one: more targets take that, and it is faster."""
    steps = set(np.unique(np.diff(indices)).tolist())
    if steps == {0}:
        multiples = [len(indices) if k == axis else 1 for k in range(x.rank)]
        return tile(narrow(x, axis, int(indices[0]), 1), multiples)
    if steps in (set(), {1}, {-1}):
        run = narrow(x, axis, int(indices.min()), len(indices))
        return reverse(run, axis) if steps == {-1} else run
    return gather(x, constant(indices, DType.INT32), axis)
