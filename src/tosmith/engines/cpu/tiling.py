"""Which register tile a contraction gets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tosmith.engines.cpu.target import Target

# What we count on having of the caches.
_LEVEL_1 = 24 << 10
_LEVEL_2 = 256 << 10


@dataclass(frozen=True)
class ContractionChoices:
    """The tile is `height` × `width` positions by `vectors` of channels.

    A last tile that would stick out moves back over its neighbour instead, so all tiles share one code.
    """

    height: int
    width: int
    vectors: int
    block: int  # how many tiles pass one panel of weights before the next panel comes


@dataclass(frozen=True)
class Problem:
    rows: int
    columns: int
    channels: int
    steps: int  # multiply-adds for each vector of results
    epilogue: int  # instructions after them
    registers: int
    input_pitch: int  # bytes from one column's inputs to the next's
    input_run: int  # bytes that each position reads in one go
    by_rows: bool  # tiles must be one row high, and go row by row


def _candidates(problem: Problem, target: Target) -> Iterator[tuple[int, int, int]]:
    tallest = 1 if problem.by_rows else problem.rows
    for vectors in range(1, min(-(-problem.channels // target.lanes), 8) + 1):
        most = min((problem.registers - vectors - 1) // vectors, 16)
        for width in range(1, min(problem.columns, most) + 1):
            yield from ((height, width, vectors) for height in range(1, min(tallest, most // width) + 1))


def _cycles(problem: Problem, target: Target, height: int, width: int, vectors: int) -> float:
    """A model of a core that starts two multiply-adds and two loads a cycle."""
    positions, panel = height * width, vectors * target.lanes
    sizes = zip((problem.rows, problem.columns, problem.channels), (height, width, panel), strict=True)
    tiles = math.prod(-(-size // part) for size, part in sizes)
    loads = (positions + vectors) / 2
    from_level_2 = panel * 4 / 32 if problem.steps * problem.channels * 4 > _LEVEL_1 else 0
    step = max(positions * vectors / 2, loads, 4.5, from_level_2) + 0.2 * (loads + from_level_2)
    if positions > 8 and problem.input_pitch % 2048 == 0:
        step *= 1.2  # so many rows at this distance evict each other from the cache
    return tiles * (problem.steps * step + positions * vectors * problem.epilogue / 2 + 20)


def cycles(problem: Problem, target: Target) -> float:
    return min(_cycles(problem, target, *tile) for tile in _candidates(problem, target))


def choose(problem: Problem, target: Target) -> ContractionChoices:
    height, width, vectors = min(
        _candidates(problem, target), key=lambda tile: _cycles(problem, target, *tile)
    )
    weights_fit = problem.steps * problem.channels * 4 <= _LEVEL_2
    block = 1 if weights_fit or problem.by_rows else max(1, _LEVEL_2 // (height * width * problem.input_run))
    return ContractionChoices(height, width, vectors, block)
