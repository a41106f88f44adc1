"""Between picture files and arrays of pixels, which run from 0 to 255."""

import io
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from tosmith import files
from tosmith.errors import FileError, InputError

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels


@dataclass(frozen=True)
class PictureOptions:
    """A pixel becomes (pixel − mean) / std. Each is no number, one number, or one for each channel."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    channels_first: bool | None = None  # needed only for a shape that allows both
    crop: float = 1.0  # the central share of the width and of the height that is kept

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, self.mean + self.std)) or 0 in self.std:
            raise InputError("--mean and --std must be finite, and --std cannot be 0")
        if not 0 < self.crop <= 1:
            raise InputError(f"--crop must be above 0 and at most 1, and is {self.crop:g}")

    @property
    def changes_pictures(self) -> bool:
        return self.normalizes or self.crop < 1

    @property
    def normalizes(self) -> bool:
        return bool(self.mean or self.std)

    def normalized(self, pixels: NDArray[Any]) -> NDArray[Any]:
        channels = pixels.shape[-1]
        for flag, numbers in (("--mean", self.mean), ("--std", self.std)):
            if len(numbers) not in (0, 1, channels):
                raise InputError(
                    f"{flag} takes one number or one for each channel ({channels}), and has {len(numbers)}"
                )
        return np.asarray((pixels - np.array(self.mean or 0.0)) / np.array(self.std or 1.0))

    def __str__(self) -> str:
        mean, std = (",".join(f"{number:g}" for number in side) for side in (self.mean, self.std))
        return f"(pixel - {mean or 0}) / {std or 1}"


@dataclass(frozen=True)
class Layout:
    """How a tensor holds one picture."""

    axes: str  # "NHWC", "NCHW", "HWC", "CHW" or "HW"
    shape: tuple[int, ...]

    @staticmethod
    def of(shape: tuple[int, ...], channels_first: bool | None, what: str) -> "Layout":
        options = {2: ["HW"], 3: ["CHW", "HWC"], 4: ["NCHW", "NHWC"]}.get(len(shape), [])
        fitting = [layout for axes in options if (layout := Layout(axes, shape))._is_one_picture()]
        if len(fitting) > 1 and channels_first is not None:
            return fitting[0 if channels_first else 1]
        if len(fitting) > 1:
            raise InputError(
                f"{what} is {list(shape)}, which could be {' or '.join(options)}; "
                "say which with --channels first or --channels last"
            )
        if not fitting:
            raise InputError(
                f"{what} is {list(shape)}, and a picture is NHWC, NCHW, HWC, CHW or HW, with a batch of 1, "
                "a height and width above 1, and 1, 3 or 4 channels; use an .npy file"
            )
        return fitting[0]

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def tensor(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """From [height, width, channels]."""
        return (pixels.transpose(2, 0, 1) if "CHW" in self.axes else pixels).reshape(self.shape)

    def pixels(self, tensor: NDArray[Any]) -> NDArray[Any]:
        """To [height, width, channels]."""
        last = np.moveaxis(tensor, -3, -1) if "CHW" in self.axes else tensor
        return last.reshape([self.size(axis) for axis in "HWC"])

    def _is_one_picture(self) -> bool:
        return self.size("N") == 1 and self.size("C") in _MODES and min(self.size("H"), self.size("W")) > 1


def read(path: Path) -> Image.Image:
    """Decoded, and upright by its EXIF orientation. Pillow's limit on pixels refuses decompression bombs."""
    content = io.BytesIO(files.read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore"):
            return ImageOps.exif_transpose(Image.open(content))
    except UnidentifiedImageError:
        raise FileError(f"'{path}' is not a picture in a format that Pillow knows") from None
    except Image.DecompressionBombError as error:
        raise FileError(f"'{path}' is too large a picture: {error}") from None
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise FileError(f"'{path}' is a damaged picture: {error}") from None


def cropped(picture: Image.Image, share: float, steps: list[str]) -> Image.Image:
    """The central `share` of the width and of the height."""
    left, top = (min(round(size * (1 - share) / 2), (size - 1) // 2) for size in picture.size)
    if not (left or top):
        return picture
    steps.append(f"cropped to the central {share * 100:g}%")
    with warnings.catch_warnings(action="ignore"):  # of its size, which `read` has judged
        return picture.crop((left, top, picture.width - left, picture.height - top))


def to_pixels(picture: Image.Image, layout: Layout, steps: list[str]) -> NDArray[np.float32]:
    """[height, width, channels] for `layout`, whatever the picture's mode. Says in `steps` what it did."""
    size, channels = (layout.size("W"), layout.size("H")), layout.size("C")
    if picture.mode == "F" or picture.mode.startswith("I"):
        picture = Image.fromarray(_deep_grey(picture, steps))  # stays in float, to keep its precision
    else:
        picture = _in_mode(picture, _MODES[channels], steps)
    if picture.size != size:
        steps.append(f"resized from {picture.width}x{picture.height} to {size[0]}x{size[1]}")
        picture = picture.resize(size, Image.Resampling.BILINEAR)
    pixels = np.full((size[1], size[0], channels), 255, np.float32)
    pixels[..., : 3 if picture.mode == "F" else channels] = np.atleast_3d(np.asarray(picture))
    return pixels


def to_bytes(values: NDArray[Any], steps: list[str]) -> NDArray[np.uint8]:
    """Values of any type as 8-bit pixels, never wrapped. Says in `steps` what it did."""
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.int8:
        steps.append("128 added")
        return (values.astype(np.int16) + 128).astype(np.uint8)
    return np.rint(_in_pixel_range(values, steps)).astype(np.uint8)


def writable_format(path: Path) -> str | None:
    name = Image.registered_extensions().get(path.suffix.lower())
    return name if name in Image.SAVE else None


def write(path: Path, pixels: NDArray[np.uint8]) -> None:
    """From [height, width, channels]. The suffix picks the format."""
    encoded = io.BytesIO()
    try:
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        picture.save(encoded, writable_format(path))
    except (OSError, ValueError) as error:
        raise FileError(f"cannot write '{path}': {error}; a .png file holds any picture") from None
    files.write_bytes(path, encoded.getbuffer())


def _in_mode(picture: Image.Image, mode: str, steps: list[str]) -> Image.Image:
    if picture.has_transparency_data and mode != "RGBA":
        picture = picture.convert("RGBA")
        if np.asarray(picture.getchannel("A")).min() < 255:  # the colour under a clear pixel is arbitrary
            steps.append("laid on white")
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    if picture.mode == "LAB":  # which Pillow converts to RGB only
        picture = picture.convert("RGB")
    if picture.mode != mode:
        steps.append("made grey" if mode == "L" else f"made {mode}")
    return picture.convert(mode)


def _deep_grey(picture: Image.Image, steps: list[str]) -> NDArray[np.float32]:
    values = np.asarray(picture)
    # Some 16-bit formats open as 32-bit integers.
    if picture.mode != "F" and values.min() >= 0 and values.max() <= 0xFFFF:
        steps.append("16-bit values scaled to 0-255")
        return values.astype(np.float32) / np.float32(257)
    return _in_pixel_range(values, steps).astype(np.float32)


def _in_pixel_range(values: NDArray[Any], steps: list[str]) -> NDArray[np.float64]:
    real = values.astype(np.float64)
    finite = np.isfinite(real)
    low, high = (real[finite].min(), real[finite].max()) if finite.any() else (0.0, 0.0)
    if low >= 0 and high <= 1:
        steps.append("values of 0-1 scaled to 0-255")
        real *= 255
    elif low < 0 or high > 255:
        steps.append(f"values from {low:.4g} to {high:.4g} stretched to 0-255")
        real = (real - low) / ((high - low) or 1) * 255
    if not finite.all():
        steps.append("NaN made black and infinity clipped")
    return np.nan_to_num(np.clip(real, 0, 255))
