"""Makes an array or a picture into what a model's input wants, or says why it cannot be."""

import numpy as np
from PIL import Image

from tosmith import images
from tosmith.errors import InputError
from tosmith.images.pictures import in_proportion
from tosmith.images.texels import INTEGER_KINDS, decoded
from tosmith.images.textures import Texture
from tosmith.ir import Array, DType, TensorSpec, format_shape
from tosmith.model.carrier import stands_for_integers

_FINEST_PIXEL_STEP = 0.25  # inputs that are scaled to about ±1 have far finer steps


def fit_array(array: Array, spec: TensorSpec, what: str, steps: list[str]) -> Array:
    """Another width of float or of integer is converted, if every value stays in range.

    Floats for a quantized input stay floats, for the session to quantize. So do a picture's real values.
    """
    given, wanted = array.dtype.newbyteorder("="), DType.of(spec.dtype)
    mismatch = f"{what} must be {spec}, and is {given}{format_shape(array.shape)}"
    if array.shape != spec.shape:
        raise InputError(mismatch)
    if stands_for_integers(array, spec):
        steps.append(_quantizing(spec))
        return array
    if given != spec.dtype:
        if given.kind not in ("f" if wanted.is_float else "iu" if wanted.is_integer else "b"):
            raise InputError(f"{mismatch}; save it with .astype('{spec.dtype}') if that is what you mean")
        steps.append(f"converted from {given} to {spec.dtype}")
    return _in_range(array, wanted, what)


def fit_picture(
    picture: Image.Image, spec: TensorSpec, options: images.PictureOptions, what: str, steps: list[str]
) -> Array:
    dtype = DType.of(spec.dtype)
    if dtype is DType.BOOL:
        raise InputError(f"{what} must be {spec}, which a picture cannot give; use an .npy file")
    layout = images.Layout.of(spec.shape, options.channels_first, what)
    if options.keep_aspect:
        picture = in_proportion(picture, layout, steps)
    pixels = images.to_pixels(images.cropped(picture, options.crop, steps), layout, steps, options.resize)
    values = layout.tensor(options.normalized(pixels))
    steps.append(f"laid out as {layout.axes}")
    is_real = spec.quantization is not None and (options.normalizes or _counts_in_pixels(spec))
    if options.normalizes:
        steps.append(str(options))
    elif dtype is DType.INT8 and not is_real:
        values = values - 128
        steps.append("pixel - 128")
    else:
        steps.append("pixels left at 0-255 (--mean and --std scale them)")
    if is_real:
        steps.append(_quantizing(spec))
        return _in_range(values, DType.FP32, what)
    return _in_range(values if dtype.is_float else np.rint(values), dtype, what)


def fit_texture(
    texture: Texture, spec: TensorSpec, channels_first: bool | None, what: str, steps: list[str]
) -> Array:
    """Its numbers are laid out, and never scaled. An alpha that the input lacks is left out."""
    layout = images.Layout.of(spec.shape, channels_first, what)
    width, height, channels = map(layout.size, "WHC")
    values = decoded(texture.levels[0], texture.format)
    if (values.shape[-1], channels) == (4, 3):
        steps.append("alpha left out")
        values = values[..., :3]
    if values.shape != (height, width, channels):
        raise InputError(
            f"{what} must be {width}x{height} with {channels} channels, and is "
            f"{texture.width}x{texture.height} {texture.format}; "
            "`tosmith image` changes its --size and --format"
        )
    steps.append(f"laid out as {layout.axes}")
    is_integer = texture.format.kind in INTEGER_KINDS
    numbers = layout.tensor(values).astype(np.int64 if is_integer else np.float32)
    return fit_array(numbers, spec, what, steps)


def _counts_in_pixels(spec: TensorSpec) -> bool:
    """Whether the input's real values are pixels. Otherwise its bytes are, as is usual in TFLite."""
    assert spec.quantization
    starts_at_zero = set(spec.quantization.zero_point) == {DType.of(spec.dtype).lowest}
    return spec.dtype.itemsize > 1 or (starts_at_zero and min(spec.quantization.scale) > _FINEST_PIXEL_STEP)


def _quantizing(spec: TensorSpec) -> str:
    return f"quantized to {spec.dtype}, so the outputs are dequantized"


def _in_range(array: Array, dtype: DType, what: str) -> Array:
    with np.errstate(all="ignore"):
        converted = array.astype(dtype.numpy, order="C")
    if dtype.is_float:
        lost = np.isfinite(array) & ~np.isfinite(converted)
    else:
        lost = (array < dtype.lowest) | (array > dtype.highest)
    if lost.any():
        raise InputError(f"{what} must be {dtype}, which cannot hold the value {array[lost].flat[0]}")
    return converted
