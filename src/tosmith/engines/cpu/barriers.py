"""Where threads have to wait for each other."""

from collections.abc import Sequence
from dataclasses import dataclass

from tosmith.engines.schedule.memory import Arena
from tosmith.engines.schedule.views import Buffer, View

_MOST_PENDING = 256  # comparing with more would take quadratic time


@dataclass(frozen=True)
class _Access:
    buffer: Buffer
    writes: bool
    shared: bool  # by all threads, rather than by the first alone


class Hazards:
    """What the steps since the last barrier have read and written."""

    def __init__(self, arena: Arena) -> None:
        self._offsets = arena.offsets
        self._pending: set[_Access] = set()

    def clear(self) -> None:
        self._pending.clear()

    def must_wait(self, reads: Sequence[View], output: View, shared: bool) -> bool:
        """Whether the next step needs a barrier before it. The caller then writes one."""
        accesses = {_Access(output.buffer, True, shared)}
        accesses |= {_Access(view.buffer, False, shared) for view in reads if not view.is_constant}
        waits = len(self._pending) > _MOST_PENDING or any(
            self._conflict(a, b) for a in accesses for b in self._pending
        )
        self._pending = accesses if waits else self._pending | accesses
        return waits

    def _conflict(self, a: _Access, b: _Access) -> bool:
        if not (a.shared or b.shared) or not (a.writes or b.writes):
            return False
        if a.buffer is b.buffer:
            return a.writes != b.writes  # two writers of one buffer have a part each
        if not (a.buffer.in_arena and b.buffer.in_arena):
            return False
        first, second = sorted((a.buffer, b.buffer), key=self._offsets.__getitem__)
        return self._offsets[second] < self._offsets[first] + first.type.nbytes
