"""One submission: its command buffer, and device copies of host memory that last as long."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tosmith.errors import ExecutionError
from tosmith.scenario.vulkan.context import Context

_WAIT_NS = 100_000_000  # Python sees Ctrl-C only between waits


class Batch:
    def __init__(self, context: Context, lifetime: ExitStack) -> None:
        self.context = context
        self.lifetime = lifetime
        self._results: list[tuple[NDArray[np.uint8], NDArray[np.uint8]]] = []
        vk = context.vk
        pool = self.create("CommandPool", queueFamilyIndex=context.family)
        request = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self.commands = vk.vkAllocateCommandBuffers(context.device, request)[0]
        vk.vkBeginCommandBuffer(self.commands, vk.VkCommandBufferBeginInfo())

    def create(self, kind: str, **fields: Any) -> Any:
        return self.context.create(self.lifetime, kind, **fields)

    def allocate(self, requirements: Any, needed: int, preferred: int) -> Any:
        vk, memory = self.context.vk, self.context.memory
        flags = {index: memory.memoryTypes[index].propertyFlags for index in range(memory.memoryTypeCount)}
        fitting = [
            index
            for index in flags
            if requirements.memoryTypeBits >> index & 1 and flags[index] & needed == needed
        ]
        if not fitting:
            raise ExecutionError(f"{self.context.name} has no memory that the host can map")
        index = min(fitting, key=lambda index: not flags[index] & preferred)
        request = vk.VkMemoryAllocateInfo(allocationSize=requirements.size, memoryTypeIndex=index)
        allocation = vk.vkAllocateMemory(self.context.device, request, None)
        self.lifetime.callback(vk.vkFreeMemory, self.context.device, allocation, None)
        return allocation

    def buffer(self, size: int) -> tuple[Any, NDArray[np.uint8]]:
        """A buffer for any use, and its mapped bytes."""
        vk, device = self.context.vk, self.context.device
        usage = (
            vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        )
        handle = self.create("Buffer", size=size, usage=usage)
        memory = self.allocate(
            vk.vkGetBufferMemoryRequirements(device, handle),
            needed=vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
            preferred=vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
        )
        vk.vkBindBufferMemory(device, handle, memory, 0)
        return handle, np.frombuffer(vk.vkMapMemory(device, memory, 0, size, 0), np.uint8)

    def write_back(self, host: NDArray[np.uint8], mapped: NDArray[np.uint8]) -> None:
        """Have `run` end by copying what changed in `mapped` to `host`."""
        if host.flags.writeable:
            self._results.append((host, mapped))

    def barrier(self, images: Sequence[Any] = ()) -> None:
        """Everything so far is done and visible before what follows, the host's reads included."""
        vk = self.context.vk
        writes = vk.VK_ACCESS_MEMORY_WRITE_BIT
        memory = vk.VkMemoryBarrier(srcAccessMask=writes, dstAccessMask=writes | vk.VK_ACCESS_MEMORY_READ_BIT)
        before = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        after = before | vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(
            self.commands, before, after, 0, 1, [memory], 0, None, len(images), images or None
        )

    def run(self) -> None:
        vk, context = self.context.vk, self.context
        self.barrier()
        vk.vkEndCommandBuffer(self.commands)
        fence = self.create("Fence")
        try:
            vk.vkQueueSubmit(context.queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[self.commands])], fence)
            self._wait_for(fence)
        except KeyboardInterrupt:
            # Vulkan cannot cancel work, and destroying what it uses would crash or wait for it.
            self.lifetime.pop_all()
            context.lifetime.pop_all()
            raise
        # An image has a copy of its own even where it aliases, and must not undo what another binding wrote.
        changes = [mapped != host for host, mapped in self._results]
        for (host, mapped), changed in zip(self._results, changes, strict=True):
            np.copyto(host, mapped, where=changed)

    def _wait_for(self, fence: Any) -> None:
        vk = self.context.vk
        while True:
            with suppress(vk.VkTimeout):
                vk.vkWaitForFences(self.context.device, 1, [fence], vk.VK_TRUE, _WAIT_NS)
                return
