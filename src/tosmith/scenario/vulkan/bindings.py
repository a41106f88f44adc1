"""What a dispatch binds: buffers and images over host memory that the caller owns.

Memory is a contiguous, flat uint8 array. Arrays that overlap are aliases. Whether a buffer is uniform or
storage, and an image sampled or storage, is for the shader to say.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tosmith.images.formats import PixelFormat
    from tosmith.scenario.vulkan.compiler import CompiledShader


@dataclass(frozen=True)
class Sampler:
    """The values are spelled as in a scenario."""

    min_filter: str = "NEAREST"
    mag_filter: str = "NEAREST"
    mip_filter: str = "NEAREST"
    address_mode: str = "CLAMP_EDGE"
    border_color: str = "FLOAT_TRANSPARENT_BLACK"
    custom_border_color: tuple[float, ...] = (0, 0, 0, 0)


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


Binding = BufferBinding | ImageBinding


def check_dispatch(shader: CompiledShader, bindings: Sequence[Binding], push_constants: bytes = b"") -> None:
    """Raise an InputError unless the shader can be run with these. Needs no device."""
    raise NotImplementedError
