"""Between picture files and arrays of pixels, which run from 0 to 255. Only this file needs Pillow."""

import io
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from tosmith import files
from tosmith.errors import FileError
from tosmith.images.layout import MODES, Layout
from tosmith.images.scaling import in_pixel_range


def read(path: Path) -> Image.Image:
    """Decoded, and upright by its EXIF orientation. Pillow's limit on pixels refuses decompression bombs."""
    content = io.BytesIO(files.read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = Image.open(content)
            _check_strips(picture)
            picture.load()
            ImageOps.exif_transpose(picture, in_place=True)
    except UnidentifiedImageError:
        raise FileError(f"'{path}' is not a picture in a format that Pillow knows") from None
    except Image.DecompressionBombError:
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise FileError(f"'{path}' is too large a picture: the limit is {most:,} pixels; shrink it") from None
    except Exception:  # each of Pillow's decoders has errors of its own
        raise FileError(f"'{path}' is a damaged picture, or of a variant that Pillow cannot decode") from None
    return picture


def _check_strips(picture: ImageFile.ImageFile) -> None:
    """Where a TIFF declares more rows than it holds, Pillow would make up black ones."""
    boxes = [box for _, box, *_ in picture.tile if box]
    held = sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)
    if picture.format == "TIFF" and held < picture.width * picture.height:
        raise ValueError("strips are missing")


def from_pixels(pixels: NDArray[np.uint8]) -> Image.Image:
    """From [height, width, channels]."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def cropped(picture: Image.Image, share: float, steps: list[str]) -> Image.Image:
    """The central `share` of the width and of the height."""
    left, top = (min(round(size * (1 - share) / 2), (size - 1) // 2) for size in picture.size)
    if not (left or top):
        return picture
    steps.append(f"cropped to the central {share * 100:g}%")
    with warnings.catch_warnings(action="ignore"):  # of its size, which `read` has judged
        return picture.crop((left, top, picture.width - left, picture.height - top))


def in_proportion(picture: Image.Image, layout: Layout, steps: list[str]) -> Image.Image:
    """The largest central part that has the proportions of `layout`."""
    scale = min(picture.width / layout.size("W"), picture.height / layout.size("H"))
    width, height = (max(round(layout.size(axis) * scale), 1) for axis in "WH")
    if (width, height) == picture.size:
        return picture
    steps.append(f"cut to the central {width}x{height}")
    left, top = (picture.width - width) // 2, (picture.height - height) // 2
    with warnings.catch_warnings(action="ignore"):  # of its size, which `read` has judged
        return picture.crop((left, top, left + width, top + height))


def to_pixels(
    picture: Image.Image, layout: Layout, steps: list[str], resize: str = "bilinear"
) -> NDArray[np.float32]:
    """[height, width, channels] for `layout`, whatever the picture's mode. Says in `steps` what it did."""
    size, channels = (layout.size("W"), layout.size("H")), layout.size("C")
    if _is_deep(picture):
        picture = Image.fromarray(_deep_grey(picture, steps))  # stays in float, to keep its precision
    else:
        picture = _in_mode(picture, MODES[channels], steps)
    if picture.size != size:
        steps.append(f"resized from {picture.width}x{picture.height} to {size[0]}x{size[1]}")
        picture = picture.resize(size, Image.Resampling[resize.upper()])
    pixels = np.full((size[1], size[0], channels), 255, np.float32)
    pixels[..., : 3 if picture.mode == "F" else channels] = np.atleast_3d(np.asarray(picture))
    return pixels


def own_pixels(picture: Image.Image) -> NDArray[Any]:
    """[height, width, channels], at the picture's own depth: grey, RGB or RGBA."""
    if _is_deep(picture):
        values = np.atleast_3d(np.asarray(picture))
        return values.astype(np.uint16) if _is_16_bit(picture) else values
    mode = "RGBA" if picture.has_transparency_data else "L" if picture.mode in ("1", "L") else "RGB"
    return np.atleast_3d(np.asarray(_in_mode(picture, mode, [])))


def resized(values: NDArray[np.float32], size: tuple[int, int], *, averaging: bool) -> NDArray[np.float32]:
    """[height, width, channels] to `size`, a width and a height. Each channel is filtered alone."""
    method = Image.Resampling.BOX if averaging else Image.Resampling.BILINEAR
    planes = map(Image.fromarray, np.moveaxis(values, -1, 0))
    return np.stack([np.asarray(plane.resize(size, method)) for plane in planes], -1)


def writable_format(path: Path) -> str | None:
    name = Image.registered_extensions().get(path.suffix.lower())
    return name if name in Image.SAVE else None


def holdable(path: Path, pixels: NDArray[np.uint8], steps: list[str]) -> NDArray[np.uint8]:
    """Without its alpha, if the file is a JPEG."""
    if pixels.shape[-1] != 4 or writable_format(path) != "JPEG":
        return pixels
    return np.asarray(_in_mode(Image.fromarray(pixels), "RGB", steps))


def write(path: Path, pixels: NDArray[np.uint8]) -> None:
    """From [height, width, channels]. The suffix picks the format."""
    encoded = io.BytesIO()
    try:
        from_pixels(pixels).save(encoded, writable_format(path))
    except (OSError, ValueError, RuntimeError) as error:
        raise FileError(f"cannot write '{path}': {error}; a .png file holds any picture") from None
    except (OverflowError, struct.error):
        size = f"{pixels.shape[1]}x{pixels.shape[0]}"
        raise FileError(
            f"cannot write '{path}': {size} is too large for it; a .png file holds any picture"
        ) from None
    files.write_bytes(path, encoded.getbuffer())


def _in_mode(picture: Image.Image, mode: str, steps: list[str]) -> Image.Image:
    if picture.has_transparency_data and mode != "RGBA":
        picture = picture.convert("RGBA")
        if np.asarray(picture.getchannel("A")).min() < 255:  # the colour under a clear pixel is arbitrary
            steps.append("laid on white")
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    if picture.mode == "LAB":  # which Pillow converts to RGB only
        picture = picture.convert("RGB")
    if picture.mode == mode:
        return picture
    steps.append("made grey" if mode == "L" else f"made {mode}")
    return picture.convert(mode)


def _is_deep(picture: Image.Image) -> bool:
    """Grey, with more than 8 bits."""
    return picture.mode == "F" or picture.mode.startswith("I")


def _deep_grey(picture: Image.Image, steps: list[str]) -> NDArray[np.float32]:
    values = np.asarray(picture)
    if _is_16_bit(picture):
        steps.append("16-bit values scaled to 0-255")
        return values.astype(np.float32) / np.float32(257)
    return in_pixel_range(values, steps, is_picture=True).astype(np.float32)


def _is_16_bit(grey: Image.Image) -> bool:
    """Some 16-bit formats open as 32-bit integers."""
    values = np.asarray(grey)
    return bool(grey.mode != "F" and values.min() >= 0 and values.max() <= 0xFFFF)
