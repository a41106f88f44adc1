"""Runs native code in a forked child, where a crash ends only the child and nothing that it prints shows."""

import faulthandler
import gc
import os
import pickle
import select
import signal
import sys
import threading
import warnings
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NoReturn, TypeVar

Item = TypeVar("Item")


class Crash(Exception):
    """Says how the child ended."""


def isolated(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, made in a child where that is safe. An error there arrives as a `RuntimeError`."""
    if not _may_fork():
        yield from items
        return
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe:
        with open(writing, "wb") as own_end:
            if (child := _fork()) == 0:
                pipe.close()
                _serve(items, own_end)
        if child is None:
            yield from items
            return
        try:
            while (message := _received(pipe)) and message[0] == "item":
                yield message[1]
        except BaseException:  # such as Ctrl-C
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
            raise
        finally:
            ending = _wait_for(child)
    if message is None:
        raise Crash(ending)
    if message[0] == "error":
        raise RuntimeError(message[1])


def _may_fork() -> bool:
    """A fork can hang while another thread is in NumPy's BLAS, and macOS's own libraries never bear one."""
    return sys.platform == "linux" and threading.active_count() == 1


def _fork() -> int | None:
    """The child collects no garbage: a session among it would wait for threads that stayed behind."""
    child, was_collecting = None, gc.isenabled()
    gc.disable()
    try:
        with suppress(OSError), warnings.catch_warnings(action="ignore"):  # of libraries' idle threads
            child = os.fork()
    finally:
        if was_collecting and child != 0:
            gc.enable()
    return child


def _wait_for(child: int) -> str:
    try:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except ChildProcessError:  # the program ignores SIGCHLD
        return "cause unknown"
    return (signal.strsignal(-status) or "a signal").lower() if status < 0 else f"exit status {status}"


def _received(pipe: BinaryIO) -> Any:
    try:
        return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return None


def _exit_with_reader(pipe: BinaryIO) -> NoReturn:
    """A parent that is killed would else leave a model's endless loop running."""
    poll = select.poll()
    poll.register(pipe, select.POLLERR)
    poll.poll()
    os._exit(1)


def _serve(items: Iterator[Any], pipe: BinaryIO) -> NoReturn:
    def send(kind: str, content: Any = None) -> None:
        pickle.dump((kind, content), pipe, pickle.HIGHEST_PROTOCOL)
        pipe.flush()

    try:
        faulthandler.disable()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        threading.Thread(target=_exit_with_reader, args=[pipe], daemon=True).start()
        for item in items:
            send("item", item)
        send("end")
    except Exception as error:  # the runtimes' errors have no common base, and some cannot be pickled
        send("error", str(error) or type(error).__name__)
    finally:
        os._exit(0)
