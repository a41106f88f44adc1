"""A Dask worker's side of a sweep."""

import shutil
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from distributed import Reschedule, WorkerPlugin, get_worker

from tosmith.sweep.isolation import Isolated, Job
from tosmith.sweep.results import Outcome

# A worker that serves several devices would compile for one while it times another.
_ONE_AT_A_TIME = threading.Lock()


class Station(WorkerPlugin):
    """The sweep's files and its measuring process. Dask also sets it up on workers that join later."""

    def __init__(self, contents: dict[str, bytes | None]) -> None:
        self._contents = contents
        self._is_closed = False

    def setup(self, worker: Any) -> None:
        self._copies = Path(tempfile.mkdtemp(prefix="tosmith-", dir=worker.local_directory))
        self._process = Isolated()
        while self._contents:
            name, content = self._contents.popitem()
            (self._copies / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                (self._copies / name).mkdir()
            else:
                (self._copies / name).write_bytes(content)

    def teardown(self, worker: Any) -> None:
        self._is_closed = True
        self._process.close()
        shutil.rmtree(self._copies, ignore_errors=True)

    def measure(self, job: Job) -> Outcome:
        with _ONE_AT_A_TIME:
            try:
                return self._process.measure(replace(job, copies=self._copies))
            finally:
                if self._is_closed:  # the worker is leaving, which is not the point's fault
                    self._process.close()
                    raise Reschedule


def measure(station: str, job: Job) -> Outcome:
    return cast(Station, get_worker().plugins[station]).measure(job)
