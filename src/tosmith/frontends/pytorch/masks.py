"""`x[mask] = f(x[mask])` has a static shape, though x[mask] has none: f is computed for every element."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosmith.errors import require
from tosmith.ir import Value

DEPENDS_ON_MASK = (
    "how many elements a mask picks depends on the data, and TOSA shapes are static; use torch.where"
)
_DEEPEST_COMPARISON = 6


@dataclass(frozen=True)
class Masked:
    """Stands for the elements of `whole` at which `mask` is true along one axis, counted from the end."""

    whole: Value
    mask: Value
    axis: int

    def is_picked_by(self, mask: Value, axis: int) -> bool:
        return axis == self.axis and _are_alike(mask, self.mask, _DEEPEST_COMPARISON)


def is_elementwise(traced: Any) -> bool:
    tags = [tag.name for tag in getattr(traced.target, "tags", ())]
    return "pointwise" in tags or str(traced.target) == "aten._to_copy.default"


def is_written_back(traced: Any) -> bool:
    """Whether a result reaches an assignment by index through elementwise operators alone."""
    reached = [traced]
    for node in reached:
        reached += [user for user in node.users if is_elementwise(user) and user not in reached]
    return any(str(user.target) == "aten.index_put.default" for node in reached for user in node.users)


def unmasked(traced: Any, inputs: Sequence[Any], first: Masked) -> list[Any]:
    """The operands on which an elementwise operator gives the `whole` of its masked result."""

    def fits(x: Any) -> bool:
        if isinstance(x, Masked):
            return x.is_picked_by(first.mask, first.axis)
        return not isinstance(x, Value) or x.rank < -first.axis or x.shape[first.axis] == 1

    require(is_elementwise(traced) and all(map(fits, inputs)), DEPENDS_ON_MASK)
    return [x.whole if isinstance(x, Masked) else x for x in inputs]


def _are_alike(a: Value, b: Value, depth: int) -> bool:
    """Also where the user's line spells one mask out twice."""
    if a is b or a.type != b.type:
        return a is b
    if a.data is not None and b.data is not None:
        return np.array_equal(a.data, b.data)
    if not (a.node and b.node and depth) or (a.node.op, a.node.attrs) != (b.node.op, b.node.attrs):
        return False
    operands = a.node.inputs, b.node.inputs
    return (
        len(a.node.outputs) == 1
        and len(operands[0]) == len(operands[1])
        and all(_are_alike(x, y, depth - 1) for x, y in zip(*operands, strict=True))
    )
