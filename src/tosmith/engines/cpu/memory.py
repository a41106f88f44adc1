"""Blocks of this machine's memory for a model."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from tosmith.engines.schedule.memory import ALIGNMENT
from tosmith.errors import ExecutionError
from tosmith.ir import Array

_MACHINE, _CONTAINER = Path("/proc/meminfo"), Path("/sys/fs/cgroup/memory.max")
_REMEDY = "use smaller shapes, or a part of the model (--start-at, --end-at)"


def check_room(count: int) -> None:
    """Linux may grant memory that it does not have, and kill the process when the model first runs."""
    kibibytes = dict(re.findall(r"(\w+Total): *(\d+)", _MACHINE.read_text()))
    memory, swap = (1024 * int(kibibytes[name]) for name in ("MemTotal", "SwapTotal"))
    with suppress(OSError, ValueError):  # no container, or no limit
        memory = min(memory, int(_CONTAINER.read_text()))
    if count > memory + swap:
        raise ExecutionError(
            f"the model needs {count:,} bytes of memory, and this machine has {memory + swap:,}; {_REMEDY}"
        )


def refused(count: int) -> ExecutionError:
    return ExecutionError(
        f"the model needs {count:,} more bytes of memory, which the system refuses; {_REMEDY}"
    )


def aligned_bytes(count: int) -> Array:
    try:
        spare = np.zeros(count + ALIGNMENT, np.uint8)
    except MemoryError:
        raise refused(count) from None
    return spare[-spare.ctypes.data % ALIGNMENT :][:count]
