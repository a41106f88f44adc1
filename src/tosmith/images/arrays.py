"""From an array, as a user saved it, to a texture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tosmith.errors import FileError
from tosmith.images.formats import PixelFormat, pixel_format
from tosmith.images.texture import Texture

_MOST_CHANNELS = 4


def channels_last(array: NDArray[Any], what: str, steps: list[str]) -> NDArray[Any]:
    """[height, width, channels], in native byte order. Channels are first only if they cannot be last."""
    level = (
        array[0] if array.ndim == 4 and len(array) == 1 else array[..., None] if array.ndim == 2 else array
    )
    if level.ndim == 3 and len(level) <= _MOST_CHANNELS < level.shape[-1]:
        steps.append("read as channels first")
        level = np.moveaxis(level, 0, -1)
    if level.ndim != 3 or not level.size or level.shape[-1] > _MOST_CHANNELS:
        raise FileError(
            f"{what} is {list(array.shape)}, and an image is [H,W], [H,W,C] or [1,H,W,C], "
            "or the same with C before H, with 1 to 4 channels"
        )
    return np.ascontiguousarray(level, level.dtype.newbyteorder("="))


def as_stored(level: NDArray[Any], format: PixelFormat) -> Texture | None:
    """If `level` holds the elements of `format`. NumPy's default 64-bit types are narrowed, if they fit."""
    kind, size = level.dtype.kind, level.dtype.itemsize
    if level.shape[-1] != format.channels:
        return None
    is_raw = (kind == "V" and not level.dtype.names) or (format.is_packed and kind == "i")
    if level.dtype == format.dtype or (is_raw and size == format.dtype.itemsize):
        return Texture(format, (level.view(format.dtype),))
    if size != 8 or kind not in (
        "f" if format.dtype.kind == "f" else "iu" if format.dtype.kind in "iu" else ""
    ):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = level.astype(format.dtype)
    fits = np.isfinite(narrow) == np.isfinite(level) if kind == "f" else narrow == level
    return Texture(format, (narrow,)) if fits.all() else None


def in_own_format(level: NDArray[Any], what: str) -> Texture:
    """Unsigned 8 and 16-bit numbers are UNORM, as in a picture. 64 bits become 32, if the values fit."""
    if level.dtype == np.bool_:
        level = level * np.uint8(255)
    kind, bits = level.dtype.kind, 8 * level.dtype.itemsize
    if kind not in "uif" or bits > 64:
        raise FileError(f"{what} holds {level.dtype}, and an image holds integers or floats of up to 64 bits")
    meaning = {"f": "SFLOAT", "i": "SINT", "u": "UNORM" if bits <= 16 else "UINT"}[kind]
    narrow, full = (
        pixel_format("".join(f"{letter}{width}" for letter in "RGBA"[: level.shape[-1]]) + f"_{meaning}")
        for width in (min(bits, 32), bits)
    )
    return as_stored(level, narrow) or Texture(full, (level,))
