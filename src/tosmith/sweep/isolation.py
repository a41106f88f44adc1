"""Points run in a process of their own, so that a crash or a hang costs only one point."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

from tosmith.sweep.points import Point
from tosmith.sweep.results import Outcome

_LAST_WORDS = 400
_TIDYING_SECONDS = 10


@dataclass(frozen=True)
class Job:
    """`copies` is where a worker keeps the sweep's files."""

    point: Point
    with_accuracy: bool
    copies: Path | None = None


class Isolated:
    """The process lasts from point to point, and with it the loaded model. A failure gets a new one."""

    def __init__(self) -> None:
        self._child: _Child | None = None

    def measure(self, job: Job) -> Outcome:
        start = time.monotonic()
        child = self._child = self._child or _Child()
        outcome = child.ask(job)
        if outcome.status == "failed":
            self.close()
        return replace(outcome, seconds=time.monotonic() - start)

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.end()


class _Child:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`end` closes it)
        self._scratch = tempfile.TemporaryDirectory(prefix="tosmith-", ignore_cleanup_errors=True)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tosmith.sweep.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "TMPDIR": self._scratch.name},  # once killed, it cannot remove its own files
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._jobs = self._process.stdin
        self._is_on_a_board = False
        self._answers: SimpleQueue[Outcome | None] = SimpleQueue()
        threading.Thread(target=forward, args=(self._process.stdout, self._answers), daemon=True).start()

    def ask(self, job: Job) -> Outcome:
        logged, timeout = self._log.seek(0, os.SEEK_END), job.point.timing.timeout
        self._is_on_a_board = job.point.remote is not None
        with suppress(OSError):  # its end is reported below
            pickle.dump(job, self._jobs)
            self._jobs.flush()
        try:
            if outcome := self._answers.get(timeout=timeout):
                self._is_on_a_board = False
                return outcome
        except Empty:
            return Outcome("failed", f"no result after {timeout:g} s; to wait longer, raise timing.timeout")
        self._kill()
        status = self._process.wait()
        cause = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
        self._log.seek(max(logged, self._log.seek(0, os.SEEK_END) - _LAST_WORDS))
        words = " ".join(self._log.read().decode(errors="replace").split())
        return Outcome("failed", f"its process ended with {cause}" + (f": {words}" if words else ""))

    def end(self) -> None:
        if self._is_on_a_board and sys.platform != "win32":
            self._process.send_signal(signal.SIGINT)  # so that it removes what it put there
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_TIDYING_SECONDS)
        self._kill()
        self._process.wait()
        with suppress(OSError):
            self._jobs.close()
        self._log.close()
        self._scratch.cleanup()

    def _kill(self) -> None:
        if self._process.returncode is None:
            kill_with_children(self._process.pid)


def kill_with_children(leader: int) -> None:
    """A compiler or an ssh that it started would disturb the next point."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


def forward(pipe: IO[bytes], queue: SimpleQueue[Any]) -> None:
    """Each object from the pipe, and None once its other end is gone."""
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            queue.put(pickle.load(pipe))
    queue.put(None)
