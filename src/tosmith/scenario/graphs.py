"""Checks `dispatch_graph`, and makes a step of each segment."""

import math
from contextlib import suppress

from tosmith.errors import Caution, FileError
from tosmith.formats import vgf
from tosmith.formats.vgf.package import Category, Language, ModuleKind, Package, Segment
from tosmith.model import Model
from tosmith.scenario import schema, shaders
from tosmith.scenario.binding import bind, graph_step, model_of
from tosmith.scenario.context import Context
from tosmith.scenario.faults import suggestion
from tosmith.scenario.ports import Port, open_graph, ports_of, sources_of, storage_for
from tosmith.scenario.steps import GraphStep, ShaderStep, Slot, Step
from tosmith.scenario.storage import ImageStorage, Storage, TensorStorage

LANGUAGES = {Language.SPIRV: "SPIR-V", Language.GLSL: "GLSL", Language.HLSL: "HLSL", None: "SPIR-V"}


class OpenGraph:
    """A `graph` resource. Its dispatches share its models and the memory between its segments."""

    def __init__(self, resource: schema.Graph, context: Context) -> None:
        self._resource, self._context = resource, context
        self._graph = open_graph(context.paths[resource.uid])
        self._ports = ports_of(self._graph)
        self._models: dict[int, Model] = {}
        self._between: dict[int, Storage] = {}
        self.intermediates: list[Storage] = []
        if isinstance(self._graph, Model):
            context.notes.extend(self._graph.notes)
            return
        for k, segment in enumerate(self._graph.segments):
            if segment.kind is ModuleKind.GRAPH:
                self._models[k] = model_of(vgf.segment_graph(self._graph, segment))
        for k, entry in enumerate(self._graph.resources):
            if entry.category is Category.INTERMEDIATE:
                self._between[k] = self._intermediate(self._graph, k)

    def plan(self, command: schema.DispatchGraph) -> list[Step]:
        bound = bind(command, self._ports, self._context)
        self._check_targets(command)
        package = self._graph
        if isinstance(package, Model):
            return [] if bound is None else [graph_step(command.graph_ref, command, package, bound)]
        self._warn_of_signs(bound or {})
        # An alias follows what is bound, so sharing it would join the resources of separate dispatches.
        storages = {
            k: storage if package.resources[k].alias_group is None else self._intermediate(package, k)
            for k, storage in self._between.items()
        }
        storages |= {port.resource: storage for port, storage in (bound or {}).items()}
        firsts: dict[int, Storage] = {}
        for k, storage in reversed(storages.items()):
            if (group := package.resources[k].alias_group) is not None:
                _alias(storage, firsts.setdefault(group, storage))
        steps: list[Step | None] = []
        for k, segment in enumerate(package.segments):
            name = f"{command.graph_ref}/{segment.name or f'segment_{k}'}"
            with self._context.faults.at(command.where):
                if k not in self._models:
                    known = None if bound is None else storages
                    steps.append(self._shader_step(name, command, package, segment, known))
                elif bound is not None:
                    steps.append(_segment_step(name, command, self._models[k], segment, storages))
        return [step for step in steps if step]

    def _intermediate(self, package: Package, k: int) -> Storage:
        storage = storage_for(
            package.resources[k], f"{self._resource.uid}/resource {k}", self._resource.where
        )
        self.intermediates.append(storage)
        return storage

    def _warn_of_signs(self, bound: dict[Port, Storage]) -> None:
        """A score of 200 that is saved as −56 would lose an argmax."""
        context = self._context
        signed = {
            port: storage
            for port, storage in bound.items()
            if port.is_output and isinstance(storage, TensorStorage) and storage.format.kind == "SINT"
            if getattr(context.document.resources[storage.uid], "dst", None)
        }
        if not signed:
            return
        with suppress(FileError):  # the run itself does not need the description
            sources = sources_of(context.paths[self._resource.uid], self._graph, self._ports)
            for port, storage in signed.items():
                if meant := port.meant_format(sources.get(port)):
                    reason = f"the source model's output is {meant.dtype}, and is saved as {storage.dtype}"
                    advice = f"read the file with .view('{meant.dtype}')"
                    context.notes.append(Caution(f"{storage.where}.dst: {reason}; {advice}"))

    def _check_targets(self, command: schema.DispatchGraph) -> None:
        modules = self._graph.modules if isinstance(self._graph, Package) else ()
        names = [module.name for module in modules if module.kind is ModuleKind.SHADER]
        targets = {f"{s.where}.target": s.target for s in self._substitutions(command)}
        for entries in (command.push_constants, self._resource.specialization_constants_map):
            targets |= {f"{entry.where}.shader_target": entry.shader_target for entry in entries}
        for where, target in targets.items():
            if target not in names:
                reason = f"the graph has no shader module {target!r}{suggestion(target, names)}"
                self._context.faults.add(where, reason)

    def _substitutions(self, command: schema.DispatchGraph) -> tuple[schema.Substitution, ...]:
        return (*command.shader_substitutions, *self._resource.shader_substitutions)

    def _shader_step(
        self,
        name: str,
        command: schema.DispatchGraph,
        package: Package,
        segment: Segment,
        storages: dict[int, Storage] | None,
    ) -> ShaderStep | None:
        from tosmith.scenario import vulkan

        context, module = self._context, package.modules[segment.module]
        maps = [m for m in self._resource.specialization_constants_map if m.shader_target == module.name]
        constants = maps[0].specialization_constants if maps else ()
        if substitution := next((s for s in self._substitutions(command) if s.target == module.name), None):
            where = f"{substitution.where}.shader_ref"
            resource = context.document.find(substitution.shader_ref, schema.Shader, where)
            shader = resource and shaders.compile_resource(
                resource, constants or resource.specialization_constants, context
            )
        elif module.code is None:
            raise FileError(f"the VGF has no code for {module.name!r}; add it to shader_substitutions")
        else:
            language, values = LANGUAGES[module.language], shaders.by_id(constants)
            source = vulkan.Shader(
                module.code, language, module.entry_point, constants=values, name=module.name
            )
            shader = shaders.compile_runnable(source)
        push: bytes | None = b""
        if entry := next((p for p in command.push_constants if p.shader_target == module.name), None):
            push = context.raw_data(entry.push_data_ref, f"{entry.where}.push_data_ref")
        if not shader or push is None or storages is None:
            return None
        slots = [Slot(*place, _storage(storages, k, name)) for place, k in segment.resources.items()]
        return ShaderStep(name, command.where, shader, slots, segment.dispatch_shape, push)


def _alias(storage: Storage, first: Storage) -> None:
    """Make both start at one address, as a VGF's alias group asks."""
    if storage.memory is not first.memory:
        lower, higher = sorted((storage, first), key=lambda member: member.offset)
        shift = higher.offset - lower.offset
        for member in lower.memory.members:
            member.offset += shift
        storage.join(first)
    storage.is_written = first.is_written = True


def _segment_step(
    name: str, command: schema.Dispatch, model: Model, segment: Segment, storages: dict[int, Storage]
) -> GraphStep:
    sides = []
    for specs, bindings in ((model.inputs, segment.inputs), (model.outputs, segment.outputs)):
        side: dict[str, TensorStorage | ImageStorage] = {}
        for (key, spec), binding in zip(specs.items(), bindings, strict=True):
            storage = _storage(storages, binding.resource, name)
            if not isinstance(storage, TensorStorage | ImageStorage) or (
                (math.prod(storage.shape), storage.format.dtype.itemsize)
                != (math.prod(spec.shape), spec.dtype.itemsize)
            ):
                raise FileError(f"segment {name!r} takes {spec}, and the VGF gives it {storage}")
            side[key] = storage
        sides.append(side)
    return GraphStep(name, command.where, model, *sides)


def _storage(storages: dict[int, Storage], resource: int, segment: str) -> Storage:
    if resource not in storages:
        raise FileError(
            f"segment {segment!r} binds resource {resource}, which is no input, output or intermediate"
        )
    return storages[resource]
