"""The time that each kernel takes by the device's own clock, and the most that the device can do."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosmith.engines.opencl.building import build_program
from tosmith.engines.opencl.driver import open_device, reporting
from tosmith.engines.opencl.program import Launch, Program, build_options, prelude
from tosmith.engines.opencl.runner import DeviceRunner
from tosmith.engines.settings import Settings
from tosmith.ir import Array

_CHAINS = 12
_PEAK_ITEMS = 2048  # for each compute unit
_PEAK_ROUNDS = 256
_PEAK_TRIES = 20


class TimedRunner(DeviceRunner):
    _is_timed = True

    def __init__(self, program: Program, context: Any) -> None:
        super().__init__(program, context)
        self.nanoseconds: list[Array] = []  # for each run, by call
        self._events: list[tuple[int, Any]] = []
        self._events_lock = threading.Lock()

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        with reporting("time the kernels"), self._events_lock:
            self._events = []
            results = super().__call__(arguments)
            elapsed = np.zeros(len(self.calls), np.int64)
            for call, event in self._events:
                elapsed[call] += _nanoseconds(event)
            self.nanoseconds.append(elapsed)
        return results

    def _launch(self, launch: Launch) -> None:
        self._events.append((launch.call, super()._launch(launch)))


def _nanoseconds(event: Any) -> int:
    event.wait()
    return int(event.profile.end - event.profile.start)


def peak_gflops(settings: Settings) -> float:
    """Of float32 multiply-adds on the whole device: the best of many tries, since noise only slows one."""
    device, context = open_device(settings.device)
    source = f"#define CHAINS {_CHAINS}\n{prelude(device, 'vector', 'peak')}"
    built = build_program(context, source, build_options(device))
    items, lanes = _PEAK_ITEMS * device.compute_units, device.family.lanes
    with reporting("measure the device") as cl:
        queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        kernel, out = cl.Kernel(built, "peak"), cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4 * items * lanes)
        for k, argument in enumerate((out, np.int32(_PEAK_ROUNDS), np.float32(0.5))):
            kernel.set_arg(k, argument)
        best = min(
            _nanoseconds(cl.enqueue_nd_range_kernel(queue, kernel, (items,), None))
            for _ in range(_PEAK_TRIES)
        )
    return 2 * _CHAINS * lanes * _PEAK_ROUNDS * items / max(best, 1)
