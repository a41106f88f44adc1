"""One arena for every intermediate tensor. Buffers that are never alive together share their bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tosmith.engines.schedule.steps import Branch, Loop, Step
from tosmith.engines.schedule.views import Buffer, View

ALIGNMENT = 64


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class Arena:
    size: int
    offsets: Mapping[Buffer, int]


class Lifetimes:
    """The first and the last moment at which each buffer is touched."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.first: dict[Buffer, int] = {}
        self.last: dict[Buffer, int] = {}
        self._now = 0
        self._visit(steps)

    def _touch(self, views: Sequence[View]) -> set[Buffer]:
        self._now += 1
        buffers = [view.buffer for view in views if view.buffer.in_arena]
        for buffer in buffers:
            self.first.setdefault(buffer, self._now)
            self.last[buffer] = self._now
        return set(buffers)

    def _visit(self, steps: Sequence[Step]) -> set[Buffer]:
        touched: set[Buffer] = set()
        for step in steps:
            if isinstance(step, Branch):
                touched |= (
                    self._touch([step.condition])
                    | self._visit(step.then_steps)
                    | self._visit(step.else_steps)
                )
            elif isinstance(step, Loop):
                start = self._now
                inside = self._visit(step.test) | self._touch([step.condition]) | self._visit(step.body)
                # What was there before the loop is needed again in its next round.
                self.last |= {buffer: self._now for buffer in inside if self.first[buffer] <= start}
                touched |= inside
            else:
                touched |= self._touch([*step.reads, step.output])
        return touched


def plan_arena(steps: Sequence[Step]) -> Arena:
    """Largest first, each into the lowest gap that its contemporaries leave."""
    lifetimes = Lifetimes(steps)
    buffers = sorted(lifetimes.first, key=lambda buffer: -buffer.type.nbytes)
    first, last = (np.array([times[b] for b in buffers]) for times in (lifetimes.first, lifetimes.last))
    sizes = np.array([aligned(buffer.type.nbytes) for buffer in buffers], np.int64)
    starts = np.zeros_like(sizes)
    for k, size in enumerate(sizes):
        rivals = np.flatnonzero((first[:k] <= last[k]) & (last[:k] >= first[k]))
        rivals = rivals[np.argsort(starts[rivals])]
        free_from = np.maximum.accumulate(np.r_[0, starts[rivals] + sizes[rivals]])
        fits = np.r_[starts[rivals] - free_from[:-1] >= size, True]
        starts[k] = free_from[np.argmax(fits)]
    return Arena(int((starts + sizes).max(initial=0)), dict(zip(buffers, starts.tolist(), strict=True)))
