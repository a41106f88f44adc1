"""Two builds of one model in alternating runs, and what counts as a win or as the same answer."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tosmith.engines.choosing import Decision
from tosmith.ir import Array, DType, Origin

_MARGIN = 0.03  # that a kernel, and the whole model, must gain: less does not outlast other memory or load


@dataclass(frozen=True)
class Build:
    """`run` gives the results, and the seconds that each call took; `origins` say whose the calls are."""

    decisions: Mapping[str, Decision]
    origins: Sequence[Origin]
    run: Callable[[], tuple[list[Array], Array]]

    def calls_of(self, origins: Iterable[Origin]) -> list[int]:
        wanted = set(origins)
        return [index for index, origin in enumerate(self.origins) if origin in wanted]

    def fastest(self, runs: int) -> Array:
        """Noise only ever slows a call, and the first run finds the caches cold."""
        return np.asarray(np.min([self.run()[1] for _ in range(runs)], axis=0))


@dataclass(frozen=True)
class Score:
    """The seconds of two rivals, turn by turn."""

    holder: Array
    challenger: Array

    @property
    def ratio(self) -> float:
        """Below 1, the challenger is the faster."""
        return float(np.median((self.challenger + 1e-12) / (self.holder + 1e-12)))

    @property
    def is_promising(self) -> bool:
        return self.ratio < 1 - _MARGIN

    @property
    def is_decisive(self) -> bool:
        return self.is_promising and _beyond_chance(self.challenger < self.holder)

    @property
    def is_clear_loss(self) -> bool:
        return _beyond_chance(self.challenger > self.holder)


def _beyond_chance(wins: Array) -> bool:
    """A sign test, at two standard deviations above what a coin would win."""
    return bool(wins.sum() >= len(wins) / 2 + math.sqrt(len(wins)))


class Race:
    def __init__(self, holder: Build, challenger: Build, turns: int, runs: int) -> None:
        self._builds = holder, challenger
        self._seconds: tuple[list[Array], list[Array]] = [], []
        for turn in range(turns):
            for side in (turn % 2, 1 - turn % 2):  # neither is always the first
                self._seconds[side].append(self._builds[side].fastest(runs))

    def score(self, origins: Sequence[Origin] | None = None) -> Score:
        """Over the calls of these origins, or over all."""
        holder, challenger = (
            np.array(seconds)[:, slice(None) if origins is None else build.calls_of(origins)].sum(axis=1)
            for build, seconds in zip(self._builds, self._seconds, strict=True)
        )
        return Score(holder, challenger)


def agrees(results: Sequence[Array], wanted: Sequence[Array], tolerance: float) -> bool:
    """Integers exactly. Floats within `tolerance` of the tensor's largest, and the rounding of their type."""
    for got, want in zip(results, wanted, strict=True):
        dtype = DType.of(want.dtype)
        if not dtype.is_float:
            if not np.array_equal(got, want):
                return False
            continue
        got, want = got.astype(np.float64), want.astype(np.float64)
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        step = {16: 2**-7, 8: 2**-2}.get(dtype.bits, 0)
        if not np.allclose(got, want, rtol=step, atol=tolerance * scale, equal_nan=True):
            return False
    return True
