"""Finds functions that an exporter split into pieces, so that a verdict can name the whole."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tosmith.targets.layers import LayerFacts, Operand

# A form is X, any CONSTANT, a number, an (operator, *forms) tuple, or a list of alternatives.
_X, _CONSTANT = "x", "constant"
_COMMUTATIVE = ("Add", "Mul", "Max", "Min")
_FROM_TFLITE = {
    "ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div", "NEG": "Neg", "ABS": "Abs", "RELU": "Relu",
    "RELU6": "Relu6", "MAXIMUM": "Max", "MINIMUM": "Min", "MEAN": "ReduceMean", "SQRT": "Sqrt", "POW": "Pow",
    "SQUARE": "Square", "RSQRT": "Rsqrt", "SQUARED_DIFFERENCE": "SquaredDifference",
}  # fmt: skip


def _signed(form: Any) -> list[Any]:
    return [form, ("Neg", form), ("Mul", form, _CONSTANT)]


def _product(gate: Any, factor: float) -> list[Any]:
    """x × gate × factor, in any order."""

    def scaled(form: Any) -> list[Any]:
        return [("Mul", form, factor), ("Div", form, 1 / factor)]

    return [*scaled(("Mul", _X, gate)), ("Mul", _X, scaled(gate)), ("Mul", scaled(_X), gate)]


_ABOVE = [("Relu", _X), ("Max", _X, 0)]
_BELOW = [("Relu", [("Neg", _X), ("Mul", _X, -1), ("Sub", 0, _X)]), ("Min", _X, 0), ("Sub", _X, ("Abs", _X))]
_SLOPED = _signed(("Mul", _signed(_BELOW), _CONSTANT))
_SHIFTED = ("Add", _X, 3)
_RAMP = [("Clip", _SHIFTED), ("Relu6", _SHIFTED), ("Add+RELU6", _X, 3)]
_ERF = ("Add", ("Erf", [("Div", _X, math.sqrt(2)), ("Mul", _X, math.sqrt(0.5))]), 1)
_MEAN = ("ReduceMean", _X)
_CENTERED = ("Sub", _X, _MEAN)
_SQUARED = [
    ("Pow", _CENTERED, 2), ("Mul", _CENTERED, _CENTERED), ("Square", _CENTERED),
    ("SquaredDifference", _X, _MEAN),
]  # fmt: skip
_VARIANCE = ("Add", ("ReduceMean", _SQUARED), _CONSTANT)
_INVERSE = [("Rsqrt", _VARIANCE), ("Reciprocal", ("Sqrt", _VARIANCE))]
_GAIN = [*_INVERSE, ("Mul", _INVERSE, _CONSTANT)]
_FORMS = {
    "PRelu": [("Add", _ABOVE, _SLOPED), ("Sub", _ABOVE, _SLOPED)],
    "HardSwish": [*_product(_RAMP, 1 / 6), ("Mul", _X, ("HardSigmoid", _X))],
    "GELU": _product(_ERF, 0.5),
    "LayerNorm": [
        ("Div", _CENTERED, ("Sqrt", _VARIANCE)),
        ("Mul", _CENTERED, _INVERSE),
        ("Add", ("Mul", _X, _GAIN), ("Sub", _CONSTANT, ("Mul", _MEAN, _GAIN))),
    ],
}


@dataclass(frozen=True)
class _Match:
    x: str | None = None
    pieces: tuple[LayerFacts, ...] = ()


def with_patterns(layers: Sequence[LayerFacts], outputs: Sequence[str]) -> list[LayerFacts]:
    """The same layers, where each piece has its whole's name as the fact `pattern`."""
    producers = {y.name: layer for layer in layers for y in layer.outputs}
    reads = Counter([*outputs, *(x.name for layer in layers for x in layer.varying)])
    found: dict[LayerFacts, str] = {}
    for layer in layers:
        if layer.outputs and _op(layer) in ("Add", "Sub", "Mul", "Div"):
            for name, form in _FORMS.items():
                match = next(_matches(form, layer.outputs[0], _Match(), producers), None)
                if match and _is_closed(match, reads):
                    found |= dict.fromkeys(match.pieces, name)
    return [replace(x, facts={**x.facts, "pattern": found[x]}) if x in found else x for x in layers]


def _is_closed(match: _Match, reads: Counter[str]) -> bool:
    """Whether only its last piece is read from outside."""
    inside = Counter(x.name for piece in set(match.pieces) for x in piece.varying)
    return all(reads[y.name] == inside[y.name] for piece in match.pieces[1:] for y in piece.outputs)


def _op(layer: LayerFacts) -> str:
    op, fused = _FROM_TFLITE.get(layer.op, layer.op), layer.attrs.get("fused_activation_function", "NONE")
    return op if fused == "NONE" else f"{op}+{fused}"


def _matches(
    form: Any, operand: Operand | None, match: _Match, producers: Mapping[str, LayerFacts]
) -> Iterator[_Match]:
    if operand is None:
        return
    if isinstance(form, list):
        for alternative in form:
            yield from _matches(alternative, operand, match, producers)
    elif form == _X:
        if not operand.constant and match.x in (None, operand.name):
            yield replace(match, x=operand.name)
    elif not isinstance(form, tuple):
        if operand.constant and (form == _CONSTANT or _is_number(operand, form)):
            yield match
    elif (layer := producers.get(operand.name)) and _op(layer) == form[0] and _fits(layer, len(form) - 1):
        match = replace(match, pieces=(*match.pieces, layer))
        for operands in (layer.inputs, layer.inputs[::-1])[: 1 + (form[0] in _COMMUTATIVE)]:
            for first in _matches(form[1], operands[0], match, producers):
                yield from _matches(form[2], operands[1], first, producers) if form[2:] else [first]


def _fits(layer: LayerFacts, count: int) -> bool:
    if layer.op == "Clip":
        return layer.facts.get("bounds") == (0, 6)
    if _op(layer) == "ReduceMean":
        return layer.facts.get("axes") == (-1,)
    return len(layer.inputs) == count


def _is_number(operand: Operand, number: float) -> bool:
    values = operand.values or ()
    return bool(values) and all(math.isclose(value, number, rel_tol=1e-3) for value in values)
