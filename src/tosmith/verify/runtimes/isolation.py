"""Runs native code in a forked child, where a crash ends only the child and nothing that it prints shows."""

import faulthandler
import os
import pickle
import signal
import warnings
from collections.abc import Generator, Iterator
from typing import Any, BinaryIO, NoReturn, TypeVar

Item = TypeVar("Item")


class Crash(Exception):
    """Says how the child ended."""


def isolated(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, made in a child. An error there arrives as a `RuntimeError` with its text."""
    if not hasattr(os, "fork"):
        yield from items
        return
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        with open(writing, "wb") as own_end, warnings.catch_warnings(action="ignore"):  # of other threads
            if not (child := os.fork()):
                pipe.close()
                _serve(items, own_end)
        try:
            while (message := _received(pipe)) and message[0] == "item":
                yield message[1]
        except BaseException:  # such as Ctrl-C
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if message is None:
        raise Crash(
            (signal.strsignal(-status) or "a signal").lower() if status < 0 else f"exit status {status}"
        )
    if message[0] == "error":
        raise RuntimeError(message[1])


def _received(pipe: BinaryIO) -> Any:
    try:
        return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return None


def _serve(items: Iterator[Any], pipe: BinaryIO) -> NoReturn:
    def send(kind: str, content: Any = None) -> None:
        pickle.dump((kind, content), pipe, pickle.HIGHEST_PROTOCOL)
        pipe.flush()

    try:
        faulthandler.disable()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        for item in items:
            send("item", item)
        send("end")
    except Exception as error:  # the runtimes' errors have no common base, and some cannot be pickled
        send("error", str(error) or type(error).__name__)
    finally:
        os._exit(0)
