"""Tells which tensors are channels-first images, by following their axes to the spatial operators."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto

from tosmith.ir import Composite, Graph, Node, Value, tosa
from tosmith.passes.axes import matching_axes

_Axis = tuple[Value, int]


class _Role(Enum):
    BATCH = auto()
    SPACE = auto()
    CHANNELS = auto()


_NHWC = (_Role.BATCH, _Role.SPACE, _Role.SPACE, _Role.CHANNELS)
_SPATIAL = (
    tosa.AVG_POOL2D, tosa.CONV2D, tosa.DEPTHWISE_CONV2D, tosa.MAX_POOL2D, tosa.RESIZE, tosa.TRANSPOSE_CONV2D,
)  # fmt: skip
_KEEPING_AXES = (tosa.CONCAT, tosa.GATHER, tosa.IDENTITY, tosa.PAD, tosa.REVERSE, tosa.SLICE, tosa.TILE)


class ImageAxes:
    """An axis has the role that it plays in the nearest convolution, pool or resize."""

    def __init__(self, graph: Graph) -> None:
        self._roles: dict[_Axis, set[_Role]] = defaultdict(set)
        self._same: dict[_Axis, list[_Axis]] = defaultdict(list)
        for node in graph.walk():
            if node.op in _SPATIAL:
                for value in (node.input, node.output):
                    for axis, role in enumerate(_NHWC):
                        self._roles[value, axis].add(role)
            for a, b in _same_axes(node):
                if a[0].data is None and b[0].data is None:
                    self._same[a].append(b)
                    self._same[b].append(a)

    def is_channels_first(self, value: Value) -> bool:
        if value.rank != 4:
            return False
        channels, height, width = (self._role((value, axis)) for axis in (1, 2, 3))
        if channels is _Role.SPACE:
            return False
        if height is width is _Role.SPACE and min(value.shape[2:]) > 1:
            return True
        # An axis of size 1 loses its role in a reshape, so a single row or column needs its channels.
        wide = [role for role, size in zip((height, width), value.shape[2:], strict=True) if size > 1]
        return channels is _Role.CHANNELS and wide == [_Role.SPACE]

    def _role(self, start: _Axis) -> _Role | None:
        """None if it has none, or two that are equally near."""
        seen, ring = {start}, {start}
        while ring:
            if roles := {role for axis in ring for role in self._roles.get(axis, ())}:
                return roles.pop() if len(roles) == 1 else None
            ring = {other for axis in ring for other in self._same.get(axis, ())} - seen
            seen |= ring
        return None


def _same_axes(node: Node) -> Iterator[tuple[_Axis, _Axis]]:
    for body in node.subgraphs.values():
        operands = zip(reversed(node.inputs), reversed([*body.inputs.values()]), strict=False)
        for outer, inner in (*operands, *zip(node.outputs, body.outputs.values(), strict=False)):
            if outer.shape == inner.shape:
                yield from (((outer, axis), (inner, axis)) for axis in range(outer.rank))
    if not node.subgraphs:
        for x in node.inputs:
            yield from (((x, old), (node.output, new)) for old, new in _carried(node, x))


def _carried(node: Node, x: Value) -> list[tuple[int, int]]:
    """Axes of the operand `x`, each with the axis of the result that it becomes."""
    y = node.output
    if node.op is tosa.TRANSPOSE:
        return [(old, new) for new, old in enumerate(node.attrs["perms"])]
    if node.op is tosa.RESHAPE:
        # Where axes merge or split, as in a pixel shuffle, the outermost carries the meaning.
        return [(old[0], new[0]) for old, new in matching_axes(x.shape, y.shape)] if x.size else []
    if node.op is tosa.ARGMAX:
        return [(axis + (axis >= node.attrs["axis"]), axis) for axis in range(y.rank)]
    if x.rank != y.rank:
        return []
    if node.op is tosa.MATMUL:
        if any(operand.data is not None for operand in node.inputs):
            return [(axis, axis) for axis in range(x.rank)]
        return [(0, 0), (1, 1) if x is node.input else (2, 2)]
    if node.op in _KEEPING_AXES:
        return [(axis, axis) for axis in range(x.rank)]
    if node.op.elementwise or isinstance(node.op, Composite) or "axis" in node.attrs:
        return [(axis, axis) for axis in range(x.rank) if x.shape[axis] == y.shape[axis]]
    return []
