"""The general kernel: one vector of results for each work item. It serves whatever has no tuned kernel."""

from collections.abc import Callable

from tosmith.engines.opencl.function import Emission, Function
from tosmith.engines.rendering.body import Position
from tosmith.engines.rendering.code import Index
from tosmith.engines.rendering.expressions import finish
from tosmith.engines.rendering.lookup import look_up
from tosmith.engines.rendering.reduction import reduce_in_lanes
from tosmith.engines.schedule.steps import Anchor, Kernel, Lookup, Reduction


def emit_loops(emission: Emission, kernel: Kernel) -> None:
    """Neighbouring work items write neighbouring vectors."""
    kernel = kernel.in_memory_order()
    function = emission.function(kernel.output)
    *outer, length = kernel.shape
    counts = {f"i{k}": size for k, size in enumerate(outer)}
    *indices, vector = function.grid({**counts, "v": -(-length // function.lanes)}, dimensions=1)

    def body(first: Index, lanes: int) -> None:
        at = Position((*indices, first), len(outer), lanes)
        values = {y: _anchor(function, anchor, at) for y, anchor in kernel.anchors.items()}
        finish(function, kernel, at, values)

    for_vector(function, vector, length, body)


def for_vector(function: Function, vector: Index, length: int, body: Callable[[Index, int], None]) -> None:
    """`body(first element, lanes)` for vector number `vector` of an axis, whose last may be partial."""
    whole, rest = divmod(length, function.lanes)
    first = vector * function.lanes if isinstance(vector, int) else f"{vector} * {function.lanes}"
    if not (whole and rest):
        body(first, rest or function.lanes)
        return
    with function.block(f"if ({vector} < {whole})"):
        body(first, function.lanes)
    with function.block("else"):
        body(length - rest, rest)


def _anchor(function: Function, anchor: Anchor, at: Position) -> str:
    if isinstance(anchor, Lookup):
        return look_up(function, anchor, at)
    assert isinstance(anchor, Reduction)
    return reduce_in_lanes(function, anchor, at)
