"""Buffers on the device. Those whose host memory overlaps are windows on one device buffer."""

from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import byte_bounds

from tosmith.errors import ExecutionError
from tosmith.scenario.vulkan.batch import Batch
from tosmith.scenario.vulkan.bindings import BufferBinding
from tosmith.scenario.vulkan.context import Context
from tosmith.scenario.vulkan.reflection import Kind


def check_buffers(context: Context, buffers: dict[BufferBinding, Kind]) -> None:
    limits = context.limits
    for aliases in _overlapping(list(buffers)):
        for buffer, offset in aliases.items():
            subject = f"the {buffers[buffer]} at set {buffer.set}, id {buffer.id}"
            if buffers[buffer] == "uniform buffer":
                most, alignment = limits.maxUniformBufferRange, limits.minUniformBufferOffsetAlignment
            else:
                most, alignment = limits.maxStorageBufferRange, limits.minStorageBufferOffsetAlignment
            context.require_at_most(f"the size of {subject}", buffer.memory.size, most)
            if offset % alignment:
                raise ExecutionError(
                    f"{subject} starts {offset} bytes into another that it aliases, "
                    f"but {context.name} needs a multiple of {alignment}"
                )


def upload_buffers(batch: Batch, buffers: dict[BufferBinding, Kind]) -> dict[BufferBinding, Any]:
    """Gives each one's VkDescriptorBufferInfo."""
    descriptors = {}
    for aliases in _overlapping(list(buffers)):
        handle, mapped = batch.buffer(max(offset + buffer.memory.size for buffer, offset in aliases.items()))
        for buffer, offset in aliases.items():
            window = mapped[offset : offset + buffer.memory.size]
            window[:] = buffer.memory
            if buffers[buffer] == "storage buffer":
                batch.write_back(buffer.memory, window)
            descriptors[buffer] = batch.context.vk.VkDescriptorBufferInfo(
                buffer=handle, offset=offset, range=window.size
            )
    return descriptors


def _overlapping(buffers: Sequence[BufferBinding]) -> list[dict[BufferBinding, int]]:
    """Runs of buffers that overlap, with each one's offset in its run."""
    runs: list[dict[BufferBinding, int]] = []
    run_start = run_end = 0
    for buffer in sorted(buffers, key=lambda buffer: byte_bounds(buffer.memory)):
        start, end = byte_bounds(buffer.memory)
        if start >= run_end:
            runs.append({})
            run_start = start
        runs[-1][buffer] = start - run_start
        run_end = max(run_end, end)
    return runs
