"""What a dispatch binds: buffers and images over host memory that the caller owns.

Memory is a contiguous, flat uint8 array. Arrays that overlap are aliases. Whether a buffer is uniform or
storage, and an image sampled or storage, is for the shader to say.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tosmith.errors import InputError, TosmithWarning
from tosmith.images.formats import PixelFormat
from tosmith.scenario.vulkan.compiler import CompiledShader
from tosmith.scenario.vulkan.reflection import Declaration


@dataclass(frozen=True)
class Sampler:
    """The values are spelled as in a scenario."""

    min_filter: str = "NEAREST"
    mag_filter: str = "NEAREST"
    mip_filter: str = "NEAREST"
    address_mode: str = "CLAMP_EDGE"
    border_color: str = "FLOAT_TRANSPARENT_BLACK"
    custom_border_color: tuple[float, ...] = (0, 0, 0, 0)
    vertical_address_mode: str | None = None  # only a VGF can give the axes different modes

    @property
    def address_modes(self) -> tuple[str, str]:
        return self.address_mode, self.vertical_address_mode or self.address_mode


@dataclass(frozen=True, eq=False)
class BufferBinding:
    set: int
    id: int
    memory: NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class ImageBinding:
    """`memory` holds tightly packed rows, mip after mip. `lod` shows the shader that level alone."""

    set: int
    id: int
    memory: NDArray[np.uint8]
    format: PixelFormat
    width: int
    height: int
    mips: int = 1
    lod: int | None = None
    sampler: Sampler = field(default_factory=Sampler)

    def extent(self, level: int) -> tuple[int, int]:
        return max(self.width >> level, 1), max(self.height >> level, 1)

    def offset(self, level: int) -> int:
        """Where a level starts in `memory`."""
        return sum(math.prod(self.extent(before)) for before in range(level)) * self.format.texel_bytes

    @property
    def format_name(self) -> str:
        return self.format.name.removeprefix("VK_FORMAT_")

    @property
    def holds_integers(self) -> bool:
        return self.format.kind in ("UINT", "SINT")

    @property
    def holds_depth(self) -> bool:
        return "D" in self.format.order


Binding = BufferBinding | ImageBinding


def check_runnable(shader: CompiledShader) -> None:
    if shader.interface.uses_tensors:
        raise InputError(
            f"shader '{shader.name}' uses GL_ARM_tensors, which tosmith does not run; "
            "bind a buffer that aliases the tensor, or use Arm's scenario_runner"
        )
    if (stage := shader.interface.stage) != "compute":
        raise InputError(f"shader '{shader.name}' is a {stage} shader, and tosmith runs only compute shaders")


def check_dispatch(shader: CompiledShader, bindings: Sequence[Binding], push_constants: bytes = b"") -> None:
    """Raise an InputError unless the shader can be run with these. Needs no device."""
    match_bindings(shader, bindings)
    needed = shader.interface.push_constants_size
    if len(push_constants) < needed:
        raise InputError(
            f"shader '{shader.name}' reads {needed} bytes of push constants, but gets {len(push_constants)}"
        )


def match_bindings(shader: CompiledShader, bindings: Sequence[Binding]) -> list[tuple[Declaration, Binding]]:
    """Each place that the shader uses, once, with what is bound there."""
    check_runnable(shader)
    given: dict[tuple[int, int], Binding] = {}
    for binding in bindings:
        if given.setdefault((binding.set, binding.id), binding) is not binding:
            raise InputError(f"set {binding.set}, id {binding.id} is bound twice")
    matches: dict[tuple[int, int], tuple[Declaration, Binding]] = {}
    for declared in shader.interface.bindings:
        place = declared.set, declared.id
        subject = f"shader '{shader.name}' has '{declared.name}' at set {declared.set}, id {declared.id}"
        if declared.kind == "other":
            raise InputError(f"{subject}, which is not supported: only single buffers and 2D images are")
        if place not in given:
            raise InputError(f"{subject}, a {declared.kind}, but nothing is bound there")
        first, _ = matches.setdefault(place, (declared, given[place]))
        if first.kind != declared.kind:
            raise InputError(f"{subject} as a {declared.kind}, and also a {first.kind} there")
        _check_fit(declared, given[place], subject)
    return list(matches.values())


def check_image(image: ImageBinding) -> None:
    size = f"{image.width}×{image.height}"
    most = max(image.width, image.height).bit_length()
    if min(image.width, image.height) < 1:
        raise InputError(f"an image cannot be {size}")
    if not 1 <= image.mips <= most:
        raise InputError(f"a {size} image can have 1 to {most} mip levels, not {image.mips}")
    if image.lod is not None and not 0 <= image.lod < image.mips:
        raise InputError(f"lod {image.lod} is not among the image's levels, 0 to {image.mips - 1}")
    if image.memory.size != image.offset(image.mips):
        raise InputError(
            f"a {size} {image.format_name} image of {image.mips} level(s) takes "
            f"{image.offset(image.mips)} bytes, but its memory has {image.memory.size}"
        )


def _check_fit(declared: Declaration, binding: Binding, subject: str) -> None:
    is_image = isinstance(binding, ImageBinding)
    if is_image != declared.kind.endswith("image"):
        raise InputError(
            f"{subject}, a {declared.kind}, but {'an image' if is_image else 'a buffer'} is bound there"
        )
    if not binding.memory.size:
        raise InputError(f"{subject}, but what is bound there is empty")
    if not isinstance(binding, ImageBinding):
        return
    check_image(binding)
    if declared.texels and binding.holds_integers != (declared.texels == "integer"):
        raise InputError(
            f"{subject}, with {declared.texels} texels, but the image there is {binding.format_name}"
        )
    if declared.kind == "storage image" and declared.format not in ("", binding.format_name):
        # HLSL cannot help this, and drivers tend to go by the image.
        warnings.warn(
            f"{subject} as {declared.format}, but the image there is {binding.format_name}; "
            "Vulkan leaves the result undefined",
            TosmithWarning,
            stacklevel=1,
        )
