"""--precision fp16: the operands of convolutions and matrix products lie in memory as float16.

They are most of a network's bytes. Other tensors stay as they are: they may hold indices or large sums.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tosmith.engines.opencl.device import Device
from tosmith.engines.schedule import Schedule
from tosmith.engines.schedule.memory import plan_arena
from tosmith.engines.schedule.steps import Branch, Contraction, Fill, Kernel, Loop, Scatter, Step, flattened
from tosmith.engines.schedule.views import Buffer, View
from tosmith.errors import ExecutionError
from tosmith.ir import DType, TensorType

_LARGEST = float(np.finfo(np.float16).max)


def with_halves(schedule: Schedule, device: Device) -> Schedule:
    if not device.has_fp16:
        raise ExecutionError(
            f"--precision fp16 needs a device with cl_khr_fp16, and {device.name} has none; "
            "use --precision fp32, or another --device (see: tosmith devices)"
        )
    halves = {buffer: _halved(buffer) for buffer in set(_operands(schedule.steps)) if _fits(buffer)}
    steps = _changed(schedule.steps, halves)
    return replace(schedule, steps=steps, arena=plan_arena(steps))


def _operands(steps: Sequence[Step]) -> Iterator[Buffer]:
    for step in flattened(steps):
        if isinstance(step, Kernel) and step.anchor and (weight := getattr(step.anchor, "weight", None)):
            if isinstance(step.anchor, Contraction) and step.anchor.method == "winograd":
                continue  # the last transform would magnify the rounding
            yield from (step.anchor.x.buffer, weight.buffer)


def _fits(buffer: Buffer) -> bool:
    if buffer.type.dtype is not DType.FP32 or buffer.slot is not None:
        return False
    return buffer.data is None or bool(np.abs(buffer.data).max() <= _LARGEST)


def _halved(buffer: Buffer) -> Buffer:
    data = None if buffer.data is None else buffer.data.astype(np.float16)
    return Buffer(TensorType(DType.FP16, buffer.type.shape), data)


def _changed(steps: Sequence[Step], halves: dict[Buffer, Buffer]) -> list[Step]:
    def view(old: View) -> View:
        return replace(old, buffer=halves.get(old.buffer, old.buffer))

    def change(step: Step) -> Step:
        if isinstance(step, Branch):
            arms = _changed(step.then_steps, halves), _changed(step.else_steps, halves)
            return Branch(step.condition, *arms, step.origin)
        if isinstance(step, Loop):
            return replace(step, test=_changed(step.test, halves), body=_changed(step.body, halves))
        if isinstance(step, Scatter):
            return replace(step, output=view(step.output), updates=view(step.updates))
        if isinstance(step, Fill):
            with np.errstate(over="ignore"):
                value = step.value.astype(view(step.output).dtype.numpy)
            return Fill(view(step.output), value, step.origin)
        assert isinstance(step, Kernel)
        return step.with_views(view)

    return [change(step) for step in steps]
