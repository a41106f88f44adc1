"""Finding DepthToSpace and SpaceToDepth in a run of reshapes and transposes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tosmith.formats.onnx.draft import Tensor
from tosmith.ir import Array, Shape


def as_shuffle(result: Tensor) -> tuple[str, Tensor, dict[str, Any]] | None:
    """The one operator, with its input and attributes, that moves elements as the run up to `result` does."""
    if len(result.shape) != 4:
        return None
    source, run = result, []
    while (step := source.step) and step.op in ("Reshape", "Transpose") and step.inputs[0]:
        run.append(step)
        source = step.inputs[0]
        for op, attrs, split, perm in _candidates(source.shape, result.shape):
            places = np.arange(math.prod(source.shape), dtype=np.int32)
            moved: Array = places.reshape(source.shape)
            for move in reversed(run):
                is_reshape = move.op == "Reshape"
                moved = (
                    moved.reshape(move.outputs[0].shape)
                    if is_reshape
                    else moved.transpose(move.attrs["perm"])
                )
            if np.array_equal(moved.ravel(), places.reshape(split).transpose(perm).ravel()):
                return op, source, attrs
    return None


def _candidates(before: Shape, after: Shape) -> Iterator[tuple[str, dict[str, Any], Shape, Shape]]:
    if len(before) != 4:
        return
    n, c, h, w = before
    if (b := after[2] // h) > 1 and after == (n, c // b**2, h * b, w * b):
        yield "DepthToSpace", {"blocksize": b, "mode": "DCR"}, (n, b, b, -1, h, w), (0, 3, 4, 1, 5, 2)
        yield "DepthToSpace", {"blocksize": b, "mode": "CRD"}, (n, -1, b, b, h, w), (0, 1, 4, 2, 5, 3)
    if (b := h // after[2]) > 1 and after == (n, c * b**2, h // b, w // b):
        yield "SpaceToDepth", {"blocksize": b}, (n, c, h // b, b, w // b, b), (0, 3, 5, 1, 2, 4)
