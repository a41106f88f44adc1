"""One way to run a model, here or on a remote device."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tosmith.deploy.remote.address import is_remote
from tosmith.ir import Array
from tosmith.model import Model, Session


class StreamingSession(Session):
    def run_many(self, feeds: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Array]]:
        """What `run` gives for each of `feeds`, in order. A remote device reads a batch ahead."""
        return map(self.run, feeds)


@contextmanager
def open_session(
    model: Model, engine: str = "cpu", threads: int = 1, **choices: Any
) -> Iterator[StreamingSession]:
    """Like `tosmith.compile`, but `device` may also be "ssh://[user@]host[:port]" or "adb://serial".

    What was put on such a device is removed when the block ends, however it ends.
    """
    if not is_remote(choices.get("device")):
        yield StreamingSession(model, engine, threads, **choices)
        return
    from tosmith.deploy.remote.session import open_remote

    with open_remote(model, engine=engine, threads=threads, **choices) as session:
        yield session
