"""What a SPIR-V module asks of the program that runs it."""

from dataclasses import dataclass
from typing import Literal

from tosmith.errors import ConversionError, InputError, require
from tosmith.formats.spirv.numbering import Code, Decoration
from tosmith.scenario.vulkan.module import Instruction, Module
from tosmith.scenario.vulkan.sizes import Sizes

Kind = Literal["storage buffer", "uniform buffer", "storage image", "sampled image", "other"]

_STAGES = {0: "vertex", 4: "fragment", 5: "compute"}
_TENSORS_CAPABILITY = 4174
_UNIFORM, _WORKGROUP, _PUSH_CONSTANT = 2, 4, 9  # storage classes
_LOCAL_SIZE, _LOCAL_SIZE_ID = 17, 38  # execution modes
_WORKGROUP_SIZE = 25  # a built-in
_PLAIN_2D = (1, 0, 0)  # an image's dimensionality, whether it is arrayed, and whether it is multisampled

# The operands that can name a global variable, by opcode; the others may be literals that look like ids.
_POINTER_OPERANDS = {
    **dict.fromkeys((60, 61, 65, 66, 67, 68, 70, 83, 124), slice(2, 3)),  # loads, access chains, casts
    **dict.fromkeys((62, 63, 64, 254), slice(0, 2)),  # stores, copies and returns
    **dict.fromkeys((57, 169, 245, 401, 402, 403), slice(2, None)),  # calls, choices and comparisons
}

# Vulkan's names for SPIR-V's image formats, in SPIR-V's order.
_IMAGE_FORMATS = (
    "", "R32G32B32A32_SFLOAT", "R16G16B16A16_SFLOAT", "R32_SFLOAT", "R8G8B8A8_UNORM", "R8G8B8A8_SNORM",
    "R32G32_SFLOAT", "R16G16_SFLOAT", "B10G11R11_UFLOAT_PACK32", "R16_SFLOAT", "R16G16B16A16_UNORM",
    "A2B10G10R10_UNORM_PACK32", "R16G16_UNORM", "R8G8_UNORM", "R16_UNORM", "R8_UNORM", "R16G16B16A16_SNORM",
    "R16G16_SNORM", "R8G8_SNORM", "R16_SNORM", "R8_SNORM", "R32G32B32A32_SINT", "R16G16B16A16_SINT",
    "R8G8B8A8_SINT", "R32_SINT", "R32G32_SINT", "R16G16_SINT", "R8G8_SINT", "R16_SINT", "R8_SINT",
    "R32G32B32A32_UINT", "R16G16B16A16_UINT", "R8G8B8A8_UINT", "R32_UINT", "A2B10G10R10_UINT_PACK32",
    "R32G32_UINT", "R16G16_UINT", "R8G8_UINT", "R16_UINT", "R8_UINT", "R64_UINT", "R64_SINT",
)  # fmt: skip


@dataclass(frozen=True)
class Declaration:
    """A descriptor that the entry point uses."""

    set: int
    id: int
    kind: Kind
    name: str
    texels: Literal["float", "integer", ""] = ""
    format: str = ""  # a storage image's, without VK_FORMAT_, where the shader gives one


@dataclass(frozen=True)
class Interface:
    """Only the first two fields are filled in for a shader that cannot be run."""

    stage: str  # "compute", "vertex", "fragment" or "graphics"
    uses_tensors: bool  # GL_ARM_tensors or SPV_ARM_tensors
    bindings: tuple[Declaration, ...] = ()
    push_constants_size: int = 0
    local_size: tuple[int, ...] = (1, 1, 1)
    shared_bytes: int = 0  # at least
    capabilities: frozenset[int] = frozenset()
    version: tuple[int, int] = (1, 0)


def reflect(module: Module, entry: str) -> Interface:
    capabilities = frozenset(found.operands[0] for found in module.find(Code.CAPABILITY))
    if _TENSORS_CAPABILITY in capabilities:
        return Interface("compute", uses_tensors=True)
    require(module.find(Code.MEMORY_MODEL), "it has no memory model")
    entries = {found.text(2): found.operands for found in module.find(Code.ENTRY_POINT)}
    if entry not in entries:
        raise InputError(f"it has no entry point {entry!r}; it has {', '.join(map(repr, entries)) or 'none'}")
    model, function = entries[entry][:2]
    stage = _STAGES.get(model, "graphics")
    if stage != "compute":
        return Interface(stage, uses_tensors=False)

    local_size = _local_size(module, function)
    require(len(local_size) == 3, f"its workgroup size has {len(local_size)} numbers, and must have 3")
    bindings, sizes = [], Sizes(module)
    push_constants_size = shared_bytes = 0
    for variable in _variables_used(module, function):
        pointer, identity, storage = variable.operands[:3]
        pointee = module.definitions[pointer].operands[2]
        if storage == _PUSH_CONSTANT:
            push_constants_size = sizes.of(pointee)
        elif storage == _WORKGROUP:
            shared_bytes += sizes.of(pointee)
        elif Decoration.BINDING in module.decorations[identity]:
            bindings.append(_declaration(module, identity, pointee, storage))
    return Interface(
        stage,
        uses_tensors=False,
        bindings=tuple(sorted(bindings, key=lambda declared: (declared.set, declared.id))),
        push_constants_size=push_constants_size,
        local_size=local_size,
        shared_bytes=shared_bytes,
        capabilities=capabilities,
        version=module.version,
    )


def _variables_used(module: Module, entry: int) -> list[Instruction]:
    mentioned: set[int] = set()
    pending = [entry]
    while pending:
        for instruction in module.functions[pending.pop()]:
            if instruction.opcode == Code.FUNCTION_CALL and instruction.operands[2] not in mentioned:
                pending.append(instruction.operands[2])
            mentioned.update(instruction.operands[_POINTER_OPERANDS.get(instruction.opcode, slice(0))])
    defined = [module.definitions[identity] for identity in sorted(mentioned & module.definitions.keys())]
    return [definition for definition in defined if definition.opcode == Code.VARIABLE]


def _declaration(module: Module, variable: int, type_id: int, storage: int) -> Declaration:
    decorations = module.decorations[variable]
    place = decorations.get(Decoration.DESCRIPTOR_SET, 0), decorations[Decoration.BINDING]
    name = module.names.get(variable) or module.names.get(type_id, "")
    definition = module.definitions.get(type_id)
    if definition is None:
        return Declaration(*place, "other", name)
    if definition.opcode == Code.TYPE_STRUCT:
        uniform = storage == _UNIFORM and Decoration.BUFFER_BLOCK not in module.decorations[type_id]
        return Declaration(*place, "uniform buffer" if uniform else "storage buffer", name)
    if definition.opcode == Code.TYPE_SAMPLER:  # it takes the sampler of the image that is bound there
        return Declaration(*place, "sampled image", name)
    if definition.opcode == Code.TYPE_SAMPLED_IMAGE:
        definition = module.definitions[definition.operands[1]]
    if definition.opcode != Code.TYPE_IMAGE:
        return Declaration(*place, "other", name)
    _, texel_type, dimensions, _, arrayed, multisampled, sampled, image_format = definition.operands[:8]
    if (dimensions, arrayed, multisampled) != _PLAIN_2D:
        return Declaration(*place, "other", name)
    return Declaration(
        *place,
        kind="sampled image" if sampled == 1 else "storage image",
        name=name,
        texels="float" if module.definitions[texel_type].opcode == Code.TYPE_FLOAT else "integer",
        format=_IMAGE_FORMATS[image_format],
    )


def _local_size(module: Module, function: int) -> tuple[int, ...]:
    for identity, decorations in module.decorations.items():
        if decorations.get(Decoration.BUILT_IN) == _WORKGROUP_SIZE:
            return tuple(module.number(part) for part in module.definitions[identity].operands[2:])
    for mode in module.find(Code.EXECUTION_MODE) + module.find(Code.EXECUTION_MODE_ID):
        if mode.operands[:2] == [function, _LOCAL_SIZE]:
            return tuple(mode.operands[2:])
        if mode.operands[:2] == [function, _LOCAL_SIZE_ID]:
            return tuple(module.number(part) for part in mode.operands[2:])
    raise ConversionError("its entry point has no workgroup size")
