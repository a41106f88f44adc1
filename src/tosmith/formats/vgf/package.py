"""A VGF file as it is stored. Every index in a `Package` that was read points at something."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum

from tosmith.images.formats import pixel_format
from tosmith.ir import DType, Shape


class ModuleKind(Enum):
    SHADER = 0
    GRAPH = 1


class Language(Enum):
    SPIRV = 1
    GLSL = 2
    HLSL = 3


class Category(Enum):
    INPUT = 0
    OUTPUT = 1
    INTERMEDIATE = 2
    CONSTANT = 3


class DescriptorType(IntEnum):
    """The values of VkDescriptorType that a VGF may hold."""

    COMBINED_IMAGE_SAMPLER = 1
    SAMPLED_IMAGE = 2
    STORAGE_IMAGE = 3
    UNIFORM_BUFFER = 6
    STORAGE_BUFFER = 7
    TENSOR_ARM = 1000460000


_TENSOR_FORMATS = {
    "R8_UINT": DType.UINT8,
    "R8_SINT": DType.INT8,
    "R16_UINT": DType.UINT16,
    "R16_SINT": DType.INT16,
    "R16_SFLOAT": DType.FP16,
    "R32_UINT": DType.UINT32,
    "R32_SINT": DType.INT32,
    "R32_SFLOAT": DType.FP32,
    "R64_UINT": DType.UINT64,
    "R64_SINT": DType.INT64,
    "R8_BOOL_ARM": DType.BOOL,
    "R16_SFLOAT_FPENCODING_BFLOAT16_ARM": DType.BF16,
    "R8_SFLOAT_FPENCODING_FLOAT8E4M3_ARM": DType.FP8E4M3,
    "R8_SFLOAT_FPENCODING_FLOAT8E5M2_ARM": DType.FP8E5M2,
}
FORMAT_DTYPES: Mapping[int, DType] = {
    pixel_format(name).number: dtype for name, dtype in _TENSOR_FORMATS.items()
}


@dataclass(frozen=True)
class Module:
    """`code` is bytes for SPIR-V, text for GLSL and HLSL, and None where a scenario must supply it."""

    kind: ModuleKind
    name: str
    entry_point: str
    language: Language | None
    code: bytes | str | None

    @property
    def file_content(self) -> bytes:
        return self.code.encode() if isinstance(self.code, str) else self.code or b""


@dataclass(frozen=True)
class Sampler:
    """Vulkan's own numbers: VkFilter, VkSamplerAddressMode and VkBorderColor."""

    min_filter: int
    mag_filter: int
    address_mode_u: int
    address_mode_v: int
    border_color: int


@dataclass(frozen=True)
class Resource:
    """Resources of one `alias_group` share their memory. A dimension below 0 is unknown."""

    category: Category
    descriptor_type: int | None  # a VkDescriptorType; a constant has none
    format: int  # a VkFormat
    shape: Shape
    strides: Shape = ()  # in bytes; none for a dense tensor
    alias_group: int | None = None
    sampler: Sampler | None = None


@dataclass(frozen=True)
class Binding:
    binding: int
    resource: int  # in `Package.resources`
    name: str = ""  # only the model's own inputs and outputs have one


@dataclass(frozen=True)
class DescriptorSet:
    index: int
    bindings: tuple[Binding, ...]


@dataclass(frozen=True)
class PushConstantRange:
    stage_flags: int
    offset: int
    size: int


@dataclass(frozen=True)
class Segment:
    """One dispatch. `constants` leads from a graph constant's id to its place in `Package.constants`."""

    kind: ModuleKind
    name: str
    module: int  # in `Package.modules`
    descriptor_sets: tuple[DescriptorSet, ...]
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    constants: Mapping[int, int] = field(default_factory=dict)
    dispatch_shape: Shape = (0, 0, 0)
    push_constant_ranges: tuple[PushConstantRange, ...] = ()

    @property
    def resources(self) -> dict[tuple[int, int], int]:
        """The resource at each (set, binding)."""
        return {(s.index, slot.binding): slot.resource for s in self.descriptor_sets for slot in s.bindings}


@dataclass(frozen=True)
class Constant:
    resource: int  # in `Package.resources`
    data: memoryview
    sparsity_dimension: int = -1  # a hint: the data is dense all the same


@dataclass(frozen=True)
class Package:
    """Segments run in their order."""

    modules: tuple[Module, ...]
    resources: tuple[Resource, ...]
    segments: tuple[Segment, ...]
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    constants: tuple[Constant, ...]
    version: tuple[int, int, int] = (0, 5, 0)
