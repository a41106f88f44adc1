"""Changes a texture's format, size or mip levels. Each function says in `steps` what it did."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tosmith.images.formats import PixelFormat
from tosmith.images.scaling import LUMA, in_pixel_range, to_visible_bytes
from tosmith.images.texels import INTEGER_KINDS, UNIT_KINDS, components, decoded, encoded
from tosmith.images.texture import Texture, mip_sizes

_BAND_PIXELS = 2**16


def converted(texture: Texture, format: PixelFormat, steps: list[str]) -> Texture:
    if format == texture.format:
        return texture
    steps.append(f"converted from {texture.format} to {format}")
    levels = [
        _converted_level(level, texture.format, format, [] if k else steps)
        for k, level in enumerate(texture.levels)
    ]
    return Texture(format, tuple(levels))


def resized(texture: Texture, size: tuple[int, int], steps: list[str]) -> Texture:
    if size == (texture.width, texture.height):
        return texture
    steps.append(f"resized from {texture.width}x{texture.height} to {size[0]}x{size[1]}")
    return Texture(texture.format, (_filtered(texture.levels[0], texture.format, size, averaging=False),))


def with_mips(texture: Texture, count: int) -> Texture:
    """The levels that it has are kept. Each new one is the average of the one before."""
    levels = list(texture.levels[:count])
    for size in mip_sizes(texture.width, texture.height, count)[len(levels) :]:
        levels.append(_filtered(levels[-1], texture.format, size, averaging=True))
    return Texture(texture.format, tuple(levels))


def to_picture(texture: Texture, steps: list[str], *, trust_alpha: bool = True) -> NDArray[Any]:
    """The first level as grey, RGB or RGBA, in 16 bits if it is a picture of more than 8.

    Only UNORM and SRGB formats are trusted to hold an alpha.
    """
    format = texture.format
    level = texture.levels[0]
    if format.kind in UNIT_KINDS:
        is_deep = max(map(int, re.findall("[RGBAD]([0-9]+)", format.name))) > 8
        sample = np.iinfo(np.uint16 if is_deep else np.uint8)
        values = _in_bands(
            lambda band: np.rint(decoded(band, format) * sample.max).astype(sample.dtype), level
        )
    elif format.kind in INTEGER_KINDS and not format.is_packed and format.dtype.itemsize < 8:
        values = decoded(level, format).astype(format.dtype)
    else:
        values = decoded(level, format)
    if format.kind not in UNIT_KINDS:
        pixels = to_visible_bytes(values, steps)
    elif trust_alpha:
        pixels = values
    else:
        high_bytes = (values >> 8).astype(np.uint8) if values.dtype == np.uint16 else values
        pixels = values[..., : to_visible_bytes(high_bytes, steps).shape[-1]]
    if pixels.shape[-1] == 2:
        steps.append("shown as red and green")
        return np.pad(pixels, [(0, 0), (0, 0), (0, 1)])
    return pixels


def _filtered(
    level: NDArray[Any], format: PixelFormat, size: tuple[int, int], *, averaging: bool
) -> NDArray[Any]:
    from tosmith.images import pictures

    with np.errstate(over="ignore"):
        values = _in_bands(lambda band: decoded(band, format).astype(np.float32), level)
    filtered = pictures.resized(values, size, averaging=averaging)
    return _in_bands(lambda band: encoded(band.astype(np.float64), format, []), filtered)


def _in_bands(convert: Callable[[NDArray[Any]], NDArray[Any]], level: NDArray[Any]) -> NDArray[Any]:
    """A few rows at a time, since a large picture takes gigabytes in float64."""
    rows = max(_BAND_PIXELS // level.shape[1], 1)
    return np.concatenate([convert(level[top : top + rows]) for top in range(0, len(level), rows)])


def _converted_level(
    level: NDArray[Any], source: PixelFormat, target: PixelFormat, steps: list[str]
) -> NDArray[Any]:
    if source.kind not in UNIT_KINDS:  # its scaling may depend on all of its values
        return _converted_rows(level, source, target, steps)
    taken: list[str] = []
    result = _in_bands(lambda band: _converted_rows(band, source, target, taken), level)
    steps += dict.fromkeys(taken)
    return result


def _converted_rows(
    level: NDArray[Any], source: PixelFormat, target: PixelFormat, steps: list[str]
) -> NDArray[Any]:
    values, opaque = decoded(level, source), 1.0
    if target.kind in UNIT_KINDS and source.kind not in UNIT_KINDS:
        values = _in_unit_range(values, source, steps)
    elif source.kind in UNIT_KINDS and target.kind in INTEGER_KINDS:
        is_deep = source.dtype.itemsize > 1 and not source.is_packed and target.dtype.itemsize > 1
        low = -128 if target.dtype == np.int8 else 0
        opaque = low + (65535 if is_deep else 255)
        values = values * (opaque - low) + low
        steps.append(f"black is {low} and white is {opaque}")
    elif source.kind in UNIT_KINDS and target.kind not in UNIT_KINDS:
        steps.append("black is 0 and white is 1")
    elif target.kind in INTEGER_KINDS:
        opaque = 127 if target.dtype == np.int8 else 255
    return encoded(_with_channels(values, len(components(target)), opaque, steps), target, steps)


def _in_unit_range(values: NDArray[np.float64], source: PixelFormat, steps: list[str]) -> NDArray[np.float64]:
    if source.kind in INTEGER_KINDS:
        texture = Texture(source, (encoded(values, source, []),))
        return np.asarray(to_picture(texture, steps) / 255, np.float64)
    if values.min() >= 0 and values.max() <= 1:
        return values
    colours = in_pixel_range(values[..., :3], steps) / 255
    if values.shape[-1] == 4 and to_visible_bytes(values, []).shape[-1] == 4:
        return np.concatenate([colours, in_pixel_range(values[..., 3:], []) / 255], -1)
    if values.shape[-1] == 4:
        steps.append("fourth channel left out, since as alpha it would hide the picture")
    return colours


def _with_channels(values: NDArray[Any], count: int, opaque: float, steps: list[str]) -> NDArray[np.float64]:
    present = values.shape[-1]
    if present >= 3 and count == 1:
        steps.append("made grey")
        with np.errstate(invalid="ignore", over="ignore"):  # infinities of both signs give NaN
            return np.asarray(values[..., :3] @ LUMA)[..., None]
    if present >= count:
        if present > count:
            steps.append(f"the first {count} of {present} channels kept")
        return values[..., :count]
    filled = np.zeros((*values.shape[:2], count))
    filled[..., : 3 if present == 1 else present] = values
    filled[..., 3:] = opaque
    return filled
