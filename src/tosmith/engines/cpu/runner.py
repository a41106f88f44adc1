"""Calls a compiled model: one native call for each inference."""

import _ctypes
import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosmith.engines.cpu.program import Program, aligned_bytes
from tosmith.engines.schedule import Schedule
from tosmith.errors import ExecutionError
from tosmith.ir import Array
from tosmith.ir.operators.control import MOST_ITERATIONS

# NumPy's stable ABI keeps an array's data pointer right after the object's header. Reading it there takes a
# fifth of the time of `array.ctypes.data`, which counts for the smallest models.
_DATA_FIELD = object.__basicsize__
_pointer_at = ctypes.c_void_p.from_address


class NativeRunner:
    def __init__(self, library: ctypes.CDLL, schedule: Schedule, program: Program, threads: int) -> None:
        pointer = ctypes.c_void_p
        library.tosmith_open.argtypes, library.tosmith_open.restype = (
            [pointer, pointer, ctypes.c_int],
            pointer,
        )
        library.tosmith_close.argtypes, library.tosmith_close.restype = [pointer], None
        self._library = library
        self._run = library.tosmith_run
        self._threads = threads
        self._loops = program.loops
        self._results = [(type.shape, type.dtype.numpy) for type in schedule.results]
        # One more than is needed: to the workers, no slots at all means that the session ends.
        self._slots: Any = (pointer * (len(schedule.arguments) + len(schedule.results) + 1))()
        self._weights = program.weights
        self._arena = aligned_bytes(program.memory_size(threads))
        self.arena_bytes, self.weight_bytes = self._arena.size, self._weights.size
        self._lock = threading.Lock()
        self._session = pointer()  # null until the first call, and again in a forked child
        # At exit another thread may still be inside the library.
        weakref.finalize(self, _release, library, self._session).atexit = False
        _runners.add(self)

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        results = [np.empty(shape, dtype) for shape, dtype in self._results]
        with self._lock:
            if not self._session:
                self._start()
            slots = self._slots
            for k, array in enumerate([*arguments, *results]):
                slots[k] = _pointer_at(id(array) + _DATA_FIELD)
            status = self._run(self._session, slots)
        if status:
            raise ExecutionError(
                f"{self._loops[status - 1]}: the loop has not ended after {MOST_ITERATIONS:,} iterations"
            )
        return results

    def _start(self) -> None:
        self._session.value = self._library.tosmith_open(
            self._weights.ctypes.data, self._arena.ctypes.data, self._threads
        )
        if not self._session:
            raise ExecutionError(f"the system refuses to start {self._threads} threads; ask for fewer")

    def forget_threads(self) -> None:
        """A forked child has none of its parent's threads, nor whichever of them held the lock."""
        self._session.value = None
        self._lock = threading.Lock()


def _release(library: ctypes.CDLL, session: ctypes.c_void_p) -> None:
    if session:
        library.tosmith_close(session)
    _ctypes.dlclose(library._handle)


def _after_fork() -> None:
    for runner in _runners:
        runner.forget_threads()


_runners: weakref.WeakSet[NativeRunner] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
