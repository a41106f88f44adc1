"""Brings numbers of any range to the 0 to 255 of a picture. Each function says in `steps` what it did."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601, as Pillow makes grey
# Floats are taken for pixels if they reach the first, or are whole numbers that reach the second.
_BRIGHT, _DIMMEST_PICTURE = 192, 64
# A fourth channel that is opaque in fewer of the pixels is data, such as the edges of an input's alpha.
_LEAST_OPAQUE_SHARE = 0.25


def to_bytes(values: NDArray[Any], steps: list[str]) -> NDArray[np.uint8]:
    """Values of any type as 8-bit pixels, never wrapped."""
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.int8:
        steps.append("128 added")
        return (values.astype(np.int16) + 128).astype(np.uint8)
    return np.rint(in_pixel_range(values, steps)).astype(np.uint8)


def to_visible_bytes(values: NDArray[Any], steps: list[str]) -> NDArray[np.uint8]:
    """As `to_bytes`, for [height, width, channels]. A fourth channel stays only if it looks like alpha."""
    if values.shape[-1] != 4:
        return to_bytes(values, steps)
    colours, alpha = to_bytes(values[..., :3], steps), to_bytes(values[..., 3:], [])
    if np.mean(alpha == 255) >= _LEAST_OPAQUE_SHARE and _could_be_alpha(values[..., 3]):
        return np.concatenate([colours, alpha], -1)
    steps.append("fourth channel left out, since as alpha it would hide the picture")
    return colours


def in_pixel_range(
    values: NDArray[Any], steps: list[str], *, is_picture: bool = False
) -> NDArray[np.float64]:
    """Floats within 0 to 255 are kept only if they come from a picture, or look as if they did."""
    with np.errstate(invalid="ignore"):  # the product makes a signalling NaN quiet
        real = np.multiply(values, 1.0, dtype=np.float64)
    finite = np.isfinite(real)
    low, high = real.min(where=finite, initial=np.inf), real.max(where=finite, initial=-np.inf)
    if not finite.any():
        low = high = 0.0
    is_bright = high >= _BRIGHT or (high >= _DIMMEST_PICTURE and not (real[finite] % 1).any())
    are_pixels = is_picture or values.dtype.kind in "iu" or is_bright
    if low >= 0 and high <= 1:
        steps.append("values of 0-1 scaled to 0-255")
        real *= 255
    elif low == high:
        steps.append(f"every value is {low:.4g}, and is shown as {np.clip(low, 0, 255):.0f}")
    elif low < 0 or high > 255 or not are_pixels:
        steps.append(f"values from {low:.4g} to {high:.4g} stretched to 0-255")
        real = (real / 2 - low / 2) / (high / 2 - low / 2) * 255  # halves cannot overflow
    elif values.dtype.kind not in "iu":
        steps.append(f"values from {low:.4g} to {high:.4g} kept as pixels")
    if not finite.all():
        steps.append("NaN made black and infinity clipped")
    return np.asarray(np.nan_to_num(np.clip(real, 0, 255, out=real), copy=False))


def _could_be_alpha(channel: NDArray[Any]) -> bool:
    return channel.dtype == np.int8 or bool(channel.min() >= 0 and channel.max() in (1, 255))
