"""Vulkan's uncompressed formats, for images and tensors."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from tosmith.errors import InputError

__all__ = ["FORMATS", "PixelFormat", "by_number", "format_name", "pixel_format"]

_PREFIX = "VK_FORMAT_"


@dataclass(frozen=True)
class PixelFormat:
    """A texel is `channels` elements of `dtype`. A packed texel is one unsigned element of bit fields."""

    name: str  # such as VK_FORMAT_R8G8B8A8_UNORM
    number: int  # in the VkFormat enum
    order: str  # such as "BGRA" or "DS": by address, or if packed from the lowest bit up
    dtype: np.dtype[Any]
    kind: str  # UNORM, SNORM, USCALED, SSCALED, UINT, SINT, SRGB, SFLOAT, UFLOAT or BOOL; of depth, if any
    bits: tuple[int, ...] = ()  # if packed, the width of each field of `order`

    @property
    def is_packed(self) -> bool:
        return bool(self.bits)

    @property
    def is_tensor_only(self) -> bool:
        return self.name.endswith("_ARM")

    @property
    def channels(self) -> int:
        """The elements that are stored for a texel."""
        return 1 if self.is_packed else len(self.order)

    @property
    def texel_bytes(self) -> int:
        return self.channels * self.dtype.itemsize

    def __str__(self) -> str:
        return self.name


def pixel_format(name: str) -> PixelFormat:
    """By its name, in any case, with or without VK_FORMAT_."""
    short = name.upper().removeprefix(_PREFIX)
    if found := FORMATS.get(_PREFIX + short):
        return found
    if "_BLOCK" in short:
        raise InputError(f"{name} is block-compressed, and only uncompressed formats are supported")
    close = difflib.get_close_matches(short[:80], [known.removeprefix(_PREFIX) for known in FORMATS], 1)
    hint = f"did you mean {_PREFIX}{close[0]}?" if close else f"one is {_PREFIX}R8G8B8A8_UNORM"
    raise InputError(f"{name!r} is not a supported format; {hint}")


def by_number(number: int) -> PixelFormat:
    if number not in _BY_NUMBER:
        raise InputError(f"VkFormat {number} is not a supported format: those are the uncompressed ones")
    return _BY_NUMBER[number]


def format_name(number: int) -> str:
    """Of any VkFormat, supported or not."""
    return _BY_NUMBER[number].name if number in _BY_NUMBER else f"VkFormat {number}"


_INTEGER_KINDS = ("UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT")
_WIDE_KINDS = ("UINT", "SINT", "SFLOAT")
_ORDERS = ("R", "RG", "RGB", "RGBA")


def _plain(first: int, bits: int, orders: tuple[str, ...], kinds: tuple[str, ...]) -> Iterator[PixelFormat]:
    """Vulkan numbers a family's formats in a row."""
    for number, (order, kind) in enumerate(((order, kind) for order in orders for kind in kinds), first):
        letter = "f" if kind == "SFLOAT" else "i" if kind in ("SNORM", "SSCALED", "SINT") else "u"
        name = _PREFIX + "".join(f"{channel}{bits}" for channel in order) + f"_{kind}"
        yield PixelFormat(name, number, order, np.dtype(f"{letter}{bits // 8}"), kind)


def _packed(first: int, fields: str, kinds: tuple[str, ...] = ("UNORM",)) -> Iterator[PixelFormat]:
    """The name lists the fields from the highest bit down."""
    rising = re.findall(r"([A-Z])([0-9]+)", fields)[::-1]
    order, bits = "".join(letter for letter, _ in rising), tuple(int(width) for _, width in rising)
    for number, kind in enumerate(kinds, first):
        name = f"{_PREFIX}{fields}_{kind}_PACK{sum(bits)}"
        yield PixelFormat(name, number, order, np.dtype(f"u{sum(bits) // 8}"), kind, bits)


def _single(name: str, number: int, order: str, dtype: Any, kind: str, *bits: int) -> PixelFormat:
    return PixelFormat(_PREFIX + name, number, order, np.dtype(dtype), kind, bits)


_ALL = (
    *_packed(1, "R4G4"),
    *_packed(2, "R4G4B4A4"),
    *_packed(3, "B4G4R4A4"),
    *_packed(4, "R5G6B5"),
    *_packed(5, "B5G6R5"),
    *_packed(6, "R5G5B5A1"),
    *_packed(7, "B5G5R5A1"),
    *_packed(8, "A1R5G5B5"),
    *_plain(9, 8, ("R", "RG", "RGB", "BGR", "RGBA", "BGRA"), (*_INTEGER_KINDS, "SRGB")),
    *_packed(51, "A8B8G8R8", (*_INTEGER_KINDS, "SRGB")),
    *_packed(58, "A2R10G10B10", _INTEGER_KINDS),
    *_packed(64, "A2B10G10R10", _INTEGER_KINDS),
    *_plain(70, 16, _ORDERS, (*_INTEGER_KINDS, "SFLOAT")),
    *_plain(98, 32, _ORDERS, _WIDE_KINDS),
    *_plain(110, 64, _ORDERS, _WIDE_KINDS),
    *_packed(122, "B10G11R11", ("UFLOAT",)),
    *_packed(123, "E5B9G9R9", ("UFLOAT",)),
    *_plain(124, 16, ("D",), ("UNORM",)),
    *_packed(125, "X8_D24"),
    *_plain(126, 32, ("D",), ("SFLOAT",)),
    *_plain(127, 8, ("S",), ("UINT",)),
    # Vulkan leaves the layout of these two open. This is how a DDS file holds them.
    _single("D24_UNORM_S8_UINT", 129, "DS", np.uint32, "UNORM", 24, 8),
    _single("D32_SFLOAT_S8_UINT", 130, "DSX", np.uint64, "SFLOAT", 32, 8, 24),
    *_packed(1000340000, "A4R4G4B4"),
    *_packed(1000340001, "A4B4G4R4"),
    _single("R8_BOOL_ARM", 1000460000, "R", np.bool_, "BOOL"),
    _single("R16_SFLOAT_FPENCODING_BFLOAT16_ARM", 1000460001, "R", ml_dtypes.bfloat16, "SFLOAT"),
    _single("R8_SFLOAT_FPENCODING_FLOAT8E4M3_ARM", 1000460002, "R", ml_dtypes.float8_e4m3fn, "SFLOAT"),
    _single("R8_SFLOAT_FPENCODING_FLOAT8E5M2_ARM", 1000460003, "R", ml_dtypes.float8_e5m2, "SFLOAT"),
)
FORMATS = {format.name: format for format in _ALL}
_BY_NUMBER = {format.number: format for format in _ALL}
