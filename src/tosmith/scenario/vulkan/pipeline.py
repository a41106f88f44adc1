"""A compute pipeline, with the layout that its shader declares."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from tosmith.scenario.vulkan.batch import Batch
from tosmith.scenario.vulkan.compiler import CompiledShader
from tosmith.scenario.vulkan.context import Context

# A combined image and sampler also serves a shader that declares only one of the two.
_DESCRIPTOR_TYPES = {
    "storage buffer": "VK_DESCRIPTOR_TYPE_STORAGE_BUFFER",
    "uniform buffer": "VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER",
    "storage image": "VK_DESCRIPTOR_TYPE_STORAGE_IMAGE",
    "sampled image": "VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER",
}


class Pipeline:
    def __init__(self, context: Context, lifetime: ExitStack, shader: CompiledShader) -> None:
        vk = context.vk
        stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        self._kinds = {(declared.set, declared.id): declared.kind for declared in shader.interface.bindings}
        self._types = {place: getattr(vk, _DESCRIPTOR_TYPES[kind]) for place, kind in self._kinds.items()}
        self._push_size = -(-shader.interface.push_constants_size // 4) * 4
        sets: list[list[Any]] = [[] for _ in range(max((number + 1 for number, _ in self._types), default=0))]
        for (number, binding), descriptor_type in self._types.items():
            sets[number].append(vk.VkDescriptorSetLayoutBinding(binding, descriptor_type, 1, stage))
        self._set_layouts = [
            context.create(lifetime, "DescriptorSetLayout", pBindings=slots) for slots in sets
        ]
        ranges = [vk.VkPushConstantRange(stage, 0, self._push_size)] if self._push_size else []
        self._layout = context.create(
            lifetime, "PipelineLayout", pSetLayouts=self._set_layouts, pPushConstantRanges=ranges
        )
        module = context.create(lifetime, "ShaderModule", codeSize=len(shader.spirv), pCode=shader.spirv)
        program = vk.VkPipelineShaderStageCreateInfo(stage=stage, module=module, pName=shader.entry)
        info = vk.VkComputePipelineCreateInfo(stage=program, layout=self._layout)
        self._handle = vk.vkCreateComputePipelines(context.device, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        lifetime.callback(vk.vkDestroyPipeline, context.device, self._handle, None)

    def record(
        self,
        batch: Batch,
        descriptors: Mapping[tuple[int, int], Any],
        groups: Sequence[int],
        push_constants: bytes,
    ) -> None:
        vk = batch.context.vk
        compute = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkCmdBindPipeline(batch.commands, compute, self._handle)
        if descriptors:
            sets = self._descriptor_sets(batch, descriptors)
            vk.vkCmdBindDescriptorSets(batch.commands, compute, self._layout, 0, len(sets), sets, 0, None)
        if self._push_size:
            values = vk.ffi.from_buffer(bytes(push_constants).ljust(self._push_size, b"\0"))
            stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
            vk.vkCmdPushConstants(batch.commands, self._layout, stage, 0, self._push_size, values)
        vk.vkCmdDispatch(batch.commands, *groups)

    def _descriptor_sets(self, batch: Batch, descriptors: Mapping[tuple[int, int], Any]) -> Any:
        vk, device = batch.context.vk, batch.context.device
        sizes = [vk.VkDescriptorPoolSize(descriptor_type, 1) for descriptor_type in self._types.values()]
        pool = batch.create("DescriptorPool", maxSets=len(self._set_layouts), pPoolSizes=sizes)
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=self._set_layouts)
        sets = vk.vkAllocateDescriptorSets(device, request)
        for (number, binding), descriptor in descriptors.items():
            field = "pImageInfo" if self._kinds[number, binding].endswith("image") else "pBufferInfo"
            write = vk.VkWriteDescriptorSet(
                dstSet=sets[number],
                dstBinding=binding,
                descriptorCount=1,
                descriptorType=self._types[number, binding],
                **{field: [descriptor]},
            )
            vk.vkUpdateDescriptorSets(device, 1, [write], 0, None)
        return sets
