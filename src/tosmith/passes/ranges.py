"""The lowest and highest number that each tensor can hold, whatever the inputs are."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tosmith import ops
from tosmith.ir import DType, Graph, Node, Op, Value, tosa
from tosmith.ir.families import COMPARISONS


@dataclass(frozen=True)
class Range:
    """Both ends are included. A float may also be NaN."""

    low: Any
    high: Any

    @staticmethod
    def of(dtype: DType) -> Range:
        return Range(dtype.lowest, dtype.highest)

    @staticmethod
    def around(numbers: Iterable[Any]) -> Range:
        listed = list(numbers)
        return Range(min(listed), max(listed))

    @property
    def ends(self) -> tuple[Any, Any]:
        return self.low, self.high

    @property
    def size(self) -> Any:
        """No number is further from 0."""
        return max(-self.low, self.high)

    def __or__(self, other: Range) -> Range:
        return Range.around([*self.ends, *other.ends])

    def within(self, other: Range) -> bool:
        return bool(other.low <= self.low and self.high <= other.high)

    def clamped(self, low: Any, high: Any) -> Range:
        return Range.around(min(max(end, low), high) for end in self.ends)


INT32 = Range.of(DType.INT32)


class Ranges:
    """Of one graph's values, without those of nested graphs. Values in `fitting` are taken to fit int32."""

    def __init__(
        self, graph: Graph, arguments: Sequence[Range] | None = None, fitting: Container[Value] = ()
    ) -> None:
        self._known = dict(zip(graph.arguments, arguments, strict=True)) if arguments else {}
        self._carried: dict[Node, list[Range]] = {}
        for node in graph.nodes:
            for y, found in zip(node.outputs, self._results(node), strict=True):
                whole = Range.of(y.dtype)
                # An integer that leaves its type wraps.
                known = found if found and found.within(whole) else whole
                self._known[y] = known.clamped(*INT32.ends) if y in fitting else known

    def __getitem__(self, x: Value) -> Range:
        if x not in self._known:
            self._known[x] = Range.of(x.dtype)
            if x.data is not None and x.size and not math.isnan(low := x.data.min().item()):
                self._known[x] = Range(low, x.data.max().item())
        return self._known[x]

    def inside(self, node: Node) -> list[Range]:
        """Of the arguments of the node's branches, or of its loop in any round."""
        return self._carried[node] if node.op is tosa.WHILE_LOOP else [self[x] for x in node.inputs[1:]]

    def _results(self, node: Node) -> Sequence[Range | None]:
        if node.op is tosa.COND_IF:
            then, otherwise = (_of_results(body, self.inside(node)) for body in node.subgraphs.values())
            return [a | b for a, b in zip(then, otherwise, strict=True)]
        if node.op is tosa.WHILE_LOOP:
            self._carried[node] = self._settled(node)
            return self._carried[node]
        if len(node.outputs) > 1 or (node.output.dtype.is_float and not _only_picks(node)):
            return [None] * len(node.outputs)
        return [self._result(node)]

    def _settled(self, loop: Node) -> list[Range]:
        """What a round can enlarge is taken to fill int32, and if that is not enough, its whole type."""
        carried = [self[x] for x in loop.inputs]
        while True:
            after = _of_results(loop.attrs["body_graph"], carried)
            grown = [k for k, later in enumerate(after) if not later.within(carried[k])]
            if not grown:
                return carried
            for k in grown:
                dtype = loop.inputs[k].dtype
                may_fit = dtype is DType.INT64 and (carried[k] | after[k]).within(INT32)
                carried[k] = INT32 if may_fit else Range.of(dtype)

    def _result(self, node: Node) -> Range | None:
        op, attrs = node.op, node.attrs
        if op is ops.checked_index:
            return Range(0, max(attrs["count"] - 1, 0))
        if op is ops.checked:
            return self[node.input]
        if op is tosa.ARGMAX:
            return Range(0, node.input.shape[attrs["axis"]] - 1)
        if op is tosa.CAST:
            return _cast(self[node.input], node.input.dtype, node.output.dtype)
        if op is tosa.CLAMP:
            return self[node.input].clamped(attrs["min_val"], attrs["max_val"])
        if op in (tosa.CEIL, tosa.FLOOR):
            return Range(self[node.input].low - 1, self[node.input].high + 1)
        if op is tosa.SELECT:
            condition, a, b = (self[x] for x in node.inputs)
            return a if condition.low else a | b if condition.high else b
        if op is tosa.PAD:
            fill = attrs["pad_const"]
            return None if math.isnan(fill) else self[node.input] | Range(fill, fill)
        if op.moves_data or op in (tosa.REDUCE_MAX, tosa.REDUCE_MIN, tosa.REDUCE_ALL, tosa.REDUCE_ANY):
            sources = node.inputs[::2] if op in (tosa.GATHER, tosa.SCATTER) else node.inputs
            return Range.around(end for x in sources for end in self[x].ends)
        if op is tosa.REDUCE_SUM:
            return Range.around(end * node.input.shape[attrs["axis"]] for end in self[node.input].ends)
        if (divisor := divisor_of_remainder(node)) is not None:
            most = max(self[divisor].size - 1, 0)
            return (self[node.input] | Range(0, 0)).clamped(-most, most)
        is_plain = not any(attrs.get(name) for name in ("shift", "round", "input1_zp", "output_zp"))
        if op in _RULES and is_plain and not (op in COMPARISONS and node.input.dtype.is_float):
            return _RULES[op](*(self[x] for x in node.inputs))
        return None


def divisor_of_remainder(node: Node) -> Value | None:
    """The b of a − (a ÷ b) × b."""
    multiple = node.inputs[1].made_by(tosa.MUL) if node.op is tosa.SUB else None
    whole = multiple.input.made_by(tosa.INTDIV) if multiple and not multiple.attrs["shift"] else None
    if not (multiple and whole) or whole.input is not node.input:
        return None
    a, b = whole.inputs[1], multiple.inputs[1]
    are_equal = a.data is not None and b.data is not None and a.data.tolist() == b.data.tolist()
    return b if a is b or are_equal else None


def _of_results(graph: Graph, arguments: Sequence[Range]) -> list[Range]:
    ranges = Ranges(graph, arguments)
    return [ranges[y] for y in graph.results]


def _only_picks(node: Node) -> bool:
    """The operators through which floats are followed. None of them rounds, or turns NaN into a number."""
    bounding = (tosa.CEIL, tosa.CLAMP, tosa.FLOOR, tosa.MAXIMUM, tosa.MINIMUM, tosa.SELECT)
    return (node.op.moves_data or node.op in bounding) and node.attrs.get("nan_mode") != "IGNORE"


def _cast(x: Range, source: DType, target: DType) -> Range | None:
    if target is DType.BOOL:
        return None
    if not source.is_float:
        return Range(int(x.low), int(x.high))
    low, high = (x | Range(0, 0)).clamped(target.lowest, target.highest).ends  # NaN gives 0
    return Range(math.floor(low), math.ceil(high))


def _corners(function: Callable[[Any, Any], Any]) -> Callable[[Range, Range], Range]:
    """For a function that only rises or only falls along each operand."""
    return lambda a, b: Range.around(function(x, y) for x in a.ends for y in b.ends)


def _quotient(a: Range, b: Range) -> Range:
    divisors = [d for d in (*b.ends, -1, 1) if d and b.low <= d <= b.high] or [1]
    return Range.around(abs(x) // abs(d) * (-1 if x * d < 0 else 1) for x in a.ends for d in divisors)


def _bits(a: Range, b: Range) -> Range:
    """AND, OR and XOR set no bit above those of their operands, but for copies of the sign."""
    both = a | b
    top = 1 << int(max(both.high, ~both.low)).bit_length()
    return Range(-top if both.low < 0 else 0, top - 1)


def _masked(a: Range, b: Range) -> Range:
    masks = [x.high for x in (a, b) if x.low >= 0]
    return Range(0, min(masks)) if masks else _bits(a, b)


def _shifted(function: Callable[[Any, Any], Any]) -> Callable[[Range, Range], Range]:
    return lambda x, count: _corners(function)(x, count.clamped(0, 63))


_right_shift = _shifted(lambda x, count: x >> count)
_RULES: dict[Op, Callable[..., Range | None]] = {
    tosa.ABS: lambda x: Range(max(x.low, -x.high, 0), x.size),
    tosa.NEGATE: lambda x: Range(-x.high, -x.low),
    tosa.ADD: _corners(lambda a, b: a + b),
    tosa.SUB: _corners(lambda a, b: a - b),
    tosa.MUL: _corners(lambda a, b: a * b),
    tosa.INTDIV: _quotient,
    tosa.MAXIMUM: _corners(max),
    tosa.MINIMUM: _corners(min),
    tosa.BITWISE_AND: _masked,
    tosa.BITWISE_OR: _bits,
    tosa.BITWISE_XOR: _bits,
    tosa.LOGICAL_LEFT_SHIFT: _shifted(lambda x, count: x << count),
    tosa.ARITHMETIC_RIGHT_SHIFT: _right_shift,
    tosa.LOGICAL_RIGHT_SHIFT: lambda x, count: _right_shift(x, count) if x.low >= 0 else None,
    tosa.GREATER: _corners(lambda a, b: a > b),
    tosa.GREATER_EQUAL: _corners(lambda a, b: a >= b),
    tosa.EQUAL: lambda a, b: Range(False, a.low <= b.high and b.low <= a.high),
    tosa.LOGICAL_AND: _corners(min),
    tosa.LOGICAL_OR: _corners(max),
    tosa.LOGICAL_NOT: lambda x: Range(not x.high, not x.low),
}
