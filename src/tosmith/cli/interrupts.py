"""Python hears Ctrl-C only between its own steps, so a long call into a driver would delay it."""

import _thread
import atexit
import math
import os
import signal
import threading
import time

_PATIENCE = 0.5  # seconds
_INTERRUPTED = 130


def exit_promptly_on_ctrl_c() -> None:
    """Ctrl-C still raises KeyboardInterrupt. Only if that cannot happen soon does another thread exit."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler or os.name != "posix":
        return
    heard = -math.inf

    def hear(number: int, frame: object) -> None:
        nonlocal heard
        heard = time.monotonic()
        raise KeyboardInterrupt

    def watch() -> None:
        while True:
            if signal.SIGINT in os.read(reader, 64):
                arrived = time.monotonic()
                time.sleep(_PATIENCE)
                if heard < arrived - 2 * _PATIENCE:  # this thread may have seen the signal late
                    _exit()

    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGINT, hear)
    _thread.start_new_thread(watch, ())  # unlisted, since `verify` forks only while it sees no other thread


def _exit() -> None:
    """The exit functions remove temporary folders. One of them may wait for the call that is stuck."""
    threading.Timer(_PATIENCE, os._exit, [_INTERRUPTED]).start()
    atexit._run_exitfuncs()
    os._exit(_INTERRUPTED)
