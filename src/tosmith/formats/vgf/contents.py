"""A package in words, without its code and its weights. Each list is in the order of the file's indices."""

from dataclasses import asdict
from typing import Any

from tosmith.formats.vgf.package import DescriptorType, Module, Package, Resource, Segment
from tosmith.images.formats import format_name

_DESCRIPTOR_NAMES = {int(type): f"VK_DESCRIPTOR_TYPE_{type.name}" for type in DescriptorType}


def contents(package: Package) -> dict[str, Any]:
    return {
        "version": ".".join(map(str, package.version)),
        "inputs": [asdict(binding) for binding in package.inputs],
        "outputs": [asdict(binding) for binding in package.outputs],
        "modules": [_module(module) for module in package.modules],
        "resources": [_resource(resource) for resource in package.resources],
        "segments": [_segment(segment) for segment in package.segments],
        "constants": [{"resource": c.resource, "bytes": len(c.data)} for c in package.constants],
    }


def _module(module: Module) -> dict[str, Any]:
    return {
        "kind": module.kind.name.lower(),
        "name": module.name,
        "entry_point": module.entry_point,
        "language": module.language.name if module.language and module.code else None,
        "bytes": len(module.file_content),
    }


def _resource(resource: Resource) -> dict[str, Any]:
    number = resource.descriptor_type
    descriptor = None if number is None else _DESCRIPTOR_NAMES.get(number, f"VkDescriptorType {number}")
    return asdict(resource) | {
        "category": resource.category.name.lower(),
        "descriptor_type": descriptor,
        "format": format_name(resource.format),
    }


def _segment(segment: Segment) -> dict[str, Any]:
    return {
        "kind": segment.kind.name.lower(),
        "name": segment.name,
        "module": segment.module,
        "bindings": [
            {"set": set_index, "binding": binding, "resource": resource}
            for (set_index, binding), resource in segment.resources.items()
        ],
        "inputs": [binding.resource for binding in segment.inputs],
        "outputs": [binding.resource for binding in segment.outputs],
        "constants": [{"id": id, "constant": index} for id, index in segment.constants.items()],
        "dispatch_shape": segment.dispatch_shape,
        "push_constant_ranges": [asdict(span) for span in segment.push_constant_ranges],
    }
