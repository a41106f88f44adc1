"""From OpenCL C to a built program, with a cache on disk."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tosmith.engines import caching
from tosmith.engines.opencl.driver import reporting

# PoCL has a cache on disk of its own, and asking it for a binary compiles every kernel a second time.
CACHING_PLATFORMS = ("Portable Computing Language",)


def _entry_for(handle: Any, source: str, options: Sequence[str]) -> Path:
    added = os.environ.get("PYOPENCL_BUILD_OPTIONS", "")  # pyopencl appends these to every build's
    device = (handle.name, handle.version, handle.driver_version, handle.platform.version)
    return caching.entry_for((source, options, added, device), ".clbin")


def build_program(context: Any, source: str, options: Sequence[str]) -> Any:
    (handle,) = context.devices
    with reporting(f"build the kernels for {handle.name}") as cl, warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        entry = _entry_for(handle, source, options)
        if binary := caching.read(entry):
            with suppress(cl.Error):  # a driver may refuse its own binary after an update
                return cl.Program(context, [handle], [binary]).build(list(options))
        program = cl.Program(context, source).build(list(options), cache_dir=False)
        if handle.platform.name not in CACHING_PLATFORMS:
            caching.write(entry, program.binaries[0])
        return program
