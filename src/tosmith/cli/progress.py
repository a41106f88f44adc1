"""Progress bars, on standard error. They are drawn only for a terminal, and vanish at the end."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tosmith.cli import console

_Item = TypeVar("_Item")


@contextmanager
def bar(title: str, total: float, *, redraws: bool = True) -> Iterator[Callable[..., None]]:
    """Gives a function of the amount done, and optionally of the state in words.

    Without `redraws`, the bar changes only then, and no thread of its own disturbs a timing.
    """
    if not sys.stderr.isatty():
        yield lambda done, state="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    words = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), words
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=redraws) as shown:
        task = shown.add_task("", total=total)
        yield lambda done, state="": shown.update(
            task, completed=done, description=state, refresh=not redraws
        )


def tracked(items: Iterable[_Item], title: str, count: int) -> Iterator[_Item]:
    with bar(title, count) as advance:
        for done, item in enumerate(items, 1):
            yield item
            advance(done)


def announce_builds(*devices: str | None) -> None:
    from tosmith.deploy import is_remote

    for device in filter(is_remote, devices):
        console.progress(
            f"building for {device}; the first time for each architecture takes a minute or more"
        )
