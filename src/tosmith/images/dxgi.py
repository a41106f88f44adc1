"""The numbers by which a DDS header names a format."""

from tosmith.images.formats import PixelFormat, pixel_format


def _row(first: int, channels: str, kinds: str) -> dict[int, PixelFormat]:
    return {number: pixel_format(f"{channels}_{kind}") for number, kind in enumerate(kinds.split(), first)}


_WIDE, _NARROW = "SFLOAT UINT SINT", "UNORM UINT SNORM SINT"

FORMATS = {
    **_row(2, "R32G32B32A32", _WIDE),
    **_row(6, "R32G32B32", _WIDE),
    **_row(10, "R16G16B16A16", f"SFLOAT {_NARROW}"),
    **_row(16, "R32G32", _WIDE),
    **_row(20, "D32", "SFLOAT_S8_UINT"),
    **_row(24, "A2B10G10R10", "UNORM_PACK32 UINT_PACK32"),
    **_row(26, "B10G11R11", "UFLOAT_PACK32"),
    **_row(28, "R8G8B8A8", "UNORM SRGB UINT SNORM SINT"),
    **_row(34, "R16G16", f"SFLOAT {_NARROW}"),
    **_row(40, "D32", "SFLOAT"),
    **_row(41, "R32", _WIDE),
    **_row(45, "D24", "UNORM_S8_UINT"),
    **_row(49, "R8G8", _NARROW),
    **_row(54, "R16", "SFLOAT"),
    **_row(55, "D16", "UNORM"),
    **_row(56, "R16", _NARROW),
    **_row(61, "R8", f"{_NARROW} UNORM"),  # the last is alpha alone
    **_row(67, "E5B9G9R9", "UFLOAT_PACK32"),
    **_row(85, "R5G6B5", "UNORM_PACK16"),
    **_row(86, "A1R5G5B5", "UNORM_PACK16"),
    **_row(87, "B8G8R8A8", "UNORM"),
    **_row(88, "B8G8R8", "UNORM"),
    **_row(91, "B8G8R8A8", "SRGB"),
    **_row(93, "B8G8R8", "SRGB"),
    **_row(115, "A4R4G4B4", "UNORM_PACK16"),
    **_row(133, "R8G8B8", "SNORM SINT"),  # Arm's own numbers
}
NUMBERS = {format: number for number, format in reversed(FORMATS.items())}  # the first of each
PADDED = (88, 93, 133, 134)  # three channels in four bytes

_COMPRESSED_FROM = {70: "BC1", 73: "BC2", 76: "BC3", 79: "BC4", 82: "BC5", 94: "BC6H", 97: "BC7"}
COMPRESSED = {first + k: name for first, name in _COMPRESSED_FROM.items() for k in range(3)}

# Direct3D 9's numbers, which a legacy header puts in place of four letters.
FOURCC_FORMATS = {
    36: pixel_format("R16G16B16A16_UNORM"),
    110: pixel_format("R16G16B16A16_SNORM"),
    111: pixel_format("R16_SFLOAT"),
    112: pixel_format("R16G16_SFLOAT"),
    113: pixel_format("R16G16B16A16_SFLOAT"),
    114: pixel_format("R32_SFLOAT"),
    115: pixel_format("R32G32_SFLOAT"),
    116: pixel_format("R32G32B32A32_SFLOAT"),
}
