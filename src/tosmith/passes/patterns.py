"""Matching a few nodes against a tree.

A pattern is a name, which stands for the same value wherever it occurs; a number, for a constant of about
that value; a tuple of an operator and the patterns of its operands; a list of alternatives; or `Clamped`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tosmith.ir import DType, Node, Value, tosa
from tosmith.passes.simplification import scalar

# A few of float32's last bits, by which exporters' constants differ, and a few of float64's.
_TOLERANCE, _FLOAT64_TOLERANCE = 5e-7, 1e-15


@dataclass(frozen=True)
class Clamped:
    operand: Pattern
    low: float
    high: float


Pattern: TypeAlias = str | float | tuple[Any, ...] | list[Any] | Clamped


@dataclass(frozen=True)
class Match:
    """The values by name, and the nodes that were matched, earliest first."""

    values: Mapping[str, Value] = field(default_factory=dict)
    nodes: tuple[Node, ...] = ()

    def __getitem__(self, name: str) -> Value:
        return self.values[name]


_NOTHING_YET = Match()


def is_about(x: Value, number: float) -> bool:
    found, tolerance = scalar(x), _FLOAT64_TOLERANCE if x.dtype is DType.FP64 else _TOLERANCE
    return found is not None and math.isclose(found, x.dtype.numpy.type(number).item(), rel_tol=tolerance)


def matches(pattern: Pattern, value: Value, so_far: Match = _NOTHING_YET) -> Iterator[Match]:
    """Every way in which `value` fits `pattern`. ADD and MUL fit with their operands in either order."""
    if isinstance(pattern, tuple):
        if node := value.made_by(pattern[0]):
            so_far = Match(so_far.values, (node, *so_far.nodes))
            yield from _all_match(pattern[1:], node.inputs, so_far)
            if node.op in (tosa.ADD, tosa.MUL):
                yield from _all_match(pattern[1:], node.inputs[::-1], so_far)
    elif isinstance(pattern, list):
        for alternative in pattern:
            yield from matches(alternative, value, so_far)
    elif isinstance(pattern, str):
        if so_far.values.get(pattern, value) is value:
            yield Match({**so_far.values, pattern: value}, so_far.nodes)
    elif isinstance(pattern, Clamped):
        node = value.made_by(tosa.CLAMP)
        if node and node.attrs == {"min_val": pattern.low, "max_val": pattern.high, "nan_mode": "PROPAGATE"}:
            yield from matches((tosa.CLAMP, pattern.operand), value, so_far)
    elif is_about(value, pattern):
        yield so_far


def _all_match(patterns: tuple[Pattern, ...], values: tuple[Value, ...], so_far: Match) -> Iterator[Match]:
    if not patterns:
        yield so_far
        return
    for match in matches(patterns[0], values[0], so_far):
        yield from _all_match(patterns[1:], values[1:], match)
