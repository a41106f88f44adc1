"""A scatter plot as SVG. Its horizontal axis is logarithmic."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape

_WIDTH, _HEIGHT = 1040, 440
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 1020, 14, 392
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_SHAPES = ("M-4,0a4,4 0 1,0 8,0a4,4 0 1,0 -8,0", "M-4,-4h8v8h-8z", "M0,-5l5,9h-10z", "M0,-5l5,5l-5,5l-5,-5z")
_MOST_TICKS = 12
_LEAST = 1e-6  # where a logarithmic axis shows a time that the clock took for 0


@dataclass(frozen=True)
class Mark:
    """Marks with the same `colour` or `shape`, each a name, look alike."""

    x: float
    y: float
    colour: str
    shape: str
    title: str


@dataclass(frozen=True)
class _Axis:
    place: Callable[[float], float]
    ticks: list[float]


def scatter(
    marks: Sequence[Mark], x_name: str, y_name: str, *, log_y: bool, line: Sequence[Mark] = ()
) -> str:
    """`line` is a staircase through some of the marks, from left to right."""
    x = _logarithmic([mark.x for mark in marks], _LEFT, _RIGHT)
    y = (_logarithmic if log_y else _linear)([mark.y for mark in marks], _BOTTOM, _TOP)
    colours = {name: _COLOURS[k % len(_COLOURS)] for k, name in _numbered([mark.colour for mark in marks])}
    shapes = {name: _SHAPES[k % len(_SHAPES)] for k, name in _numbered([mark.shape for mark in marks])}
    parts = list(_frame(x, y, x_name, y_name))
    if line:
        steps = "".join(f"H{x.place(mark.x):.1f}V{y.place(mark.y):.1f}" for mark in line[1:])
        parts.append(f'<path class="front" d="M{x.place(line[0].x):.1f},{y.place(line[0].y):.1f}{steps}"/>')
    for mark in marks:
        parts.append(
            f'<path class="mark" transform="translate({x.place(mark.x):.1f},{y.place(mark.y):.1f})" '
            f'd="{shapes[mark.shape]}" fill="{colours[mark.colour]}">'
            f"<title>{escape(mark.title)}</title></path>"
        )
    keys = [_key(name, "M-7,-2h14v4h-14z", colour) for name, colour in colours.items() if name]
    keys += [_key(name, shape, "#555555") for name, shape in shapes.items() if name]
    description = escape(f"{y_name} against {x_name}")
    return (
        f'<p class="legend">{"".join(keys)}</p>'
        f'<svg role="img" aria-label="{description}" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>'
    )


def _numbered(names: list[str]) -> Iterator[tuple[int, str]]:
    return enumerate(dict.fromkeys(names))


def _key(name: str, shape: str, colour: str) -> str:
    return f'<span><svg viewBox="-7 -7 14 14"><path d="{shape}" fill="{colour}"/></svg>{escape(name)}</span>'


def _frame(x: _Axis, y: _Axis, x_name: str, y_name: str) -> Iterator[str]:
    for tick in x.ticks:
        yield f'<path class="grid" d="M{x.place(tick):.1f},{_TOP}V{_BOTTOM}"/>'
        yield f'<text x="{x.place(tick):.1f}" y="{_BOTTOM + 18}" text-anchor="middle">{tick:g}</text>'
    for tick in y.ticks:
        yield f'<path class="grid" d="M{_LEFT},{y.place(tick):.1f}H{_RIGHT}"/>'
        yield f'<text x="{_LEFT - 8}" y="{y.place(tick) + 4:.1f}" text-anchor="end">{tick:g}</text>'
    yield f'<path class="axes" d="M{_LEFT},{_TOP}V{_BOTTOM}H{_RIGHT}"/>'
    yield f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 6}" text-anchor="middle">{x_name}</text>'
    yield f'<text transform="translate(14,{_BOTTOM / 2}) rotate(-90)" text-anchor="middle">{y_name}</text>'


def _logarithmic(values: list[float], start: float, end: float) -> _Axis:
    low, high = _logarithm(min(values)), _logarithm(max(values))
    margin = max(0.04 * (high - low), (0.7 - (high - low)) / 2)  # wide enough for two ticks
    low, high = low - margin, high + margin
    powers = range(math.floor(low), math.ceil(high) + 1)
    steps = (1, 2, 5) if 3 * (high - low) <= _MOST_TICKS else (1,)
    ticks = [step * 10.0**power for power in powers for step in steps]
    return _Axis(
        lambda value: start + (end - start) * (_logarithm(value) - low) / (high - low),
        [tick for tick in ticks if low <= math.log10(tick) <= high],
    )


def _logarithm(value: float) -> float:
    return math.log10(max(value, _LEAST))


def _linear(values: list[float], start: float, end: float) -> _Axis:
    margin = max(0.06 * (max(values) - min(values)), 0.5)
    low, high = min(values) - margin, max(values) + margin
    step = next(step for step in (0.2, 0.5, 1, 2, 5, 10, 20) if (high - low) / step <= _MOST_TICKS)
    ticks = [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return _Axis(lambda value: start + (end - start) * (value - low) / (high - low), ticks)
