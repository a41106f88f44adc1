"""Checks `dispatch_compute`, and compiles the shaders of scenarios and of VGFs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tosmith.scenario import schema
from tosmith.scenario.context import Context
from tosmith.scenario.document import located
from tosmith.scenario.steps import ShaderStep, Slot
from tosmith.scenario.storage import ImageStorage

if TYPE_CHECKING:
    from tosmith.scenario import vulkan


def plan_compute(command: schema.DispatchCompute, context: Context) -> list[ShaderStep]:
    resource = context.document.find(command.shader_ref, schema.Shader, f"{command.where}.shader_ref")
    shader = resource and compile_resource(resource, resource.specialization_constants, context)
    bound = context.bound(command)
    context.may_write(command)
    push: bytes | None = b""
    if command.push_data_ref is not None:
        push = context.raw_data(command.push_data_ref, f"{command.where}.push_data_ref")
    slots = []
    for binding, storage in bound:
        levels = storage.mips if isinstance(storage, ImageStorage) else 1
        if storage and binding.lod is not None and binding.lod >= levels:
            reason = f"{storage.uid!r} has levels 0 to {levels - 1}, and this is {binding.lod}"
            context.faults.add(f"{binding.where}.lod", reason)
        elif storage:
            slots.append(Slot(binding.set, binding.id, storage, binding.lod))
    if not shader or push is None or len(slots) < len(command.bindings):
        return []
    groups = (*command.rangeND, 1, 1)[:3]
    return [ShaderStep(command.shader_ref, command.where, shader, slots, groups, push)]


def compile_resource(
    resource: schema.Shader, constants: Sequence[schema.Specialization], context: Context
) -> vulkan.CompiledShader | None:
    from tosmith.scenario import vulkan

    if resource.stage != "compute":
        reason = f"this is a {resource.stage} shader, and tosmith runs only compute shaders"
        context.faults.add(f"{resource.where}.stage", reason)
    elif path := context.paths.get(resource.uid):
        values = by_id(constants)
        key = (resource.uid, *values.items())
        if key not in context.shaders:
            context.shaders[key] = None
            folders = _include_dirs(resource, context)
            shader = vulkan.Shader(
                path, resource.type, resource.entry, resource.build_options, folders, values
            )
            with context.faults.at(f"{resource.where}.src"):
                context.shaders[key] = compile_runnable(shader)
        return context.shaders[key]
    return None


def _include_dirs(resource: schema.Shader, context: Context) -> tuple[Path, ...]:
    folders = []
    for k, name in enumerate(resource.include_dirs):
        with context.faults.at(f"{resource.where}.include_dirs[{k}]"):
            folders.append(located(name or ".", context.document.path.parent))
    return tuple(folders)


def compile_runnable(shader: vulkan.Shader) -> vulkan.CompiledShader:
    from tosmith.scenario import vulkan

    compiled = vulkan.compile_shader(shader)
    vulkan.check_runnable(compiled)
    return compiled


def by_id(constants: Sequence[schema.Specialization]) -> Mapping[int, float]:
    return {constant.id: constant.value for constant in constants}
