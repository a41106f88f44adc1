"""Python in a child process, for what concerns a whole process: signals, forks, leaks and its environment."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

_TESTS = Path(__file__).parents[1]
_PATIENCE = 300  # seconds, after which a child is taken to hang


@contextmanager
def started(arguments, **environment):
    """A variable that is None is unset. The child hears SIGINT, even where a shell has it ignored."""
    variables = os.environ | {"PYTHONPATH": _TESTS, "OPENBLAS_NUM_THREADS": "1"} | environment
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={name: str(value) for name, value in variables.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def finished(child):
    """Its status, its output and its errors."""
    out, err = child.communicate(timeout=_PATIENCE)
    return child.returncode, out, err


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def living_members(group):
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_bytes().rpartition(b")")[2].split()
            if int(fields[2]) == group and fields[0] not in b"ZX":
                found.add(int(stat.parent.name))
    return found


def processor_seconds(child):
    """Unlike the time on the wall, it does not depend on what else the machine does."""
    fields = Path(f"/proc/{child.pid}/stat").read_bytes().rpartition(b")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
