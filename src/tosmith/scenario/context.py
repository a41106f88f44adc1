"""A scenario's resources, read and checked, for its commands to refer to."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tosmith.ir import Array
from tosmith.scenario import aliasing, contents, resources, schema
from tosmith.scenario.document import Document
from tosmith.scenario.storage import Storage, tensor_format

if TYPE_CHECKING:
    from tosmith.scenario import vulkan


class Context:
    """A resource with a fault is missing from these tables, and whatever needs it is passed over."""

    def __init__(self, document: Document) -> None:
        self.document, self.faults = document, document.faults
        self.notes: list[str] = []
        self.storages = resources.describe(document)
        self.paths: dict[str, Path] = {}
        self.arrays: dict[str, Array] = {}
        self.shaders: dict[object, vulkan.CompiledShader | None] = {}
        unused = document.unused_shaders()
        for resource in document.resources.values():
            if resource in unused:
                self.notes.append(f"{resource.where}: no command uses {resource.uid!r}, so it is not read")
            elif (src := getattr(resource, "src", None)) is not None:
                with self.faults.at(f"{resource.where}.src"):
                    self.paths[resource.uid] = document.source(src)
                    self._read(resource, self.paths[resource.uid])
        aliasing.share_memory(document, self.storages)

    def bound(self, command: schema.Dispatch) -> list[tuple[schema.Binding, Storage | None]]:
        taken: dict[tuple[int, int], schema.Binding] = {}
        bound = []
        for binding in command.bindings:
            self.document.find(binding.resource_ref, schema.Stored, f"{binding.where}.resource_ref")
            first = taken.setdefault((binding.set, binding.id), binding)
            if first is binding:
                bound.append((binding, self.storages.get(binding.resource_ref)))
            else:
                reason = f"set {binding.set}, id {binding.id} is already bound to {first.resource_ref!r}"
                self.faults.add(binding.where, reason)
        return bound

    def may_write(self, command: schema.Dispatch) -> None:
        """Where only `shader_access` tells what a command writes."""
        for binding in command.bindings:
            resource = self.document.resources.get(binding.resource_ref)
            if isinstance(resource, schema.Stored) and resource.uid in self.storages:
                self.storages[resource.uid].is_written |= resource.shader_access != "readonly"

    def raw_data(self, uid: str, where: str) -> bytes | None:
        if self.document.find(uid, schema.RawData, where) and uid in self.arrays:
            return self.arrays[uid].tobytes()
        return None

    def _read(self, resource: schema.Resource, path: Path) -> None:
        uid = resource.uid
        if uid in self.storages:
            self.arrays[uid] = contents.read_contents(self.storages[uid], path, self.notes)
        elif isinstance(resource, schema.RawData):
            self.arrays[uid] = contents.read_raw(path)
        elif isinstance(resource, schema.GraphConstant):
            format = None
            with self.faults.at(f"{resource.where}.format"):
                format = tensor_format(resource.format)
            if format:
                self.arrays[uid] = contents.read_tensor(path, format, resource.dims, self.notes)
