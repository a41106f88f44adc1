"""Calling PyTorch without its chatter, and with its failures cut down to their cause."""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from tosmith.errors import TosmithError


@contextmanager
def quietly(
    kind: type[TosmithError], failure: str, way_out: str = ""
) -> Iterator[list[warnings.WarningMessage]]:
    """`explained`, and silent. Yields the warnings so far."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            explained(kind, failure, way_out),
            warnings.catch_warnings(record=True) as caught,
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            warnings.simplefilter("always")
            yield caught
    finally:
        logging.disable(disabled)


@contextmanager
def explained(kind: type[TosmithError], failure: str, way_out: str = "") -> Iterator[None]:
    """Any error becomes a `kind` that starts with `failure`."""
    try:
        yield
    except TosmithError:
        raise
    except Exception as error:  # PyTorch's errors have no common base, and forward() may raise anything
        lines = [failure, f"PyTorch says: {_root_cause(error)}", way_out]
        raise kind("\n  ".join(filter(None, lines))) from error


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    paragraph = str(error).strip().split("\n\n")[0]
    return textwrap.shorten(f"{type(error).__name__}: {paragraph}", 300, placeholder=" …")
