"""How often a loop runs at least, read off its source where the condition is `counter < limit`.

This only hastens the refusal of a loop that is too long to unroll, so any other loop counts as 0.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tosmith.frontends.source import SourceGraph
from tosmith.ir import DType, Value, constant

_DEEPEST_LOOK = 6


class Counter(NamedTuple):
    """A constant is one whose stride is 0."""

    first: int
    stride: int


def fixed(x: Any) -> Counter | None:
    is_known = isinstance(x, Value) and x.data is not None and x.size == 1
    return Counter(x.data.item(), 0) if is_known and x.dtype in (DType.INT32, DType.INT64) else None


def counters(body: SourceGraph, initial: Sequence[Any], skipped: int = 0) -> list[Counter | None]:
    """For each value that the body carries, after `skipped` inputs that have no output."""

    def counter(x: Any, before: str, after: str) -> Counter | None:
        start = fixed(x)
        step = start and _Reading(body, {before: Counter(0, 1)}).counter(after)
        return Counter(start.first, step.first) if start and step and step.stride == 1 else None

    return list(map(counter, initial, body.inputs[skipped:], body.outputs))


def rounds_while(graph: SourceGraph, known: Mapping[str, Counter | None]) -> int:
    """For how many rounds the graph's first output is surely true."""
    return _Reading(graph, known).rounds(graph.outputs[0]) if graph.outputs else 0


def least_rounds(cond: SourceGraph, body: SourceGraph, initial: Sequence[Any]) -> int:
    return rounds_while(cond, dict(zip(cond.inputs, counters(body, initial), strict=False)))


class _Reading:
    def __init__(self, graph: SourceGraph, known: Mapping[str, Counter | None]) -> None:
        self._graph, self._known = graph, known
        self._makers = {node.outputs[0]: node for node in graph.nodes if node.outputs}

    def _made(self, name: str, depth: int) -> tuple[str, list[str]]:
        """The operator, spelled alike for all frameworks, and its operands."""
        node = self._makers.get(name) if depth else None
        if node is None or node.attrs.get("fused_activation_function", "NONE") != "NONE":
            return "", []
        return node.op.lower().replace("_", "").removesuffix("v2"), list(filter(None, node.inputs))

    def counter(self, name: str, depth: int = _DEEPEST_LOOK) -> Counter | None:
        if name in self._known or name in self._graph.inputs:
            return self._known.get(name)
        if (tensor := self._graph.tensor(name)).read:
            return fixed(constant(tensor.read())) if tensor.shape in ((), (1,)) else None
        match self._made(name, depth):
            case "identity", [x]:
                return self.counter(x, depth - 1)
            case "add", [x, y] if (a := self.counter(x, depth - 1)) and (b := self.counter(y, depth - 1)):
                return Counter(a.first + b.first, a.stride + b.stride)
        return None

    def rounds(self, name: str, depth: int = _DEEPEST_LOOK) -> int:
        match self._made(name, depth):
            case "identity", [x]:
                return self.rounds(x, depth - 1)
            case "logicaland" | "and", [x, y]:
                return min(self.rounds(x, depth - 1), self.rounds(y, depth - 1))
            case "less", [x, y] if (a := self.counter(x)) and (b := self.counter(y)) and a.stride > b.stride:
                return max((b.first - a.first) // (a.stride - b.stride), 0)
        return 0
