"""Makes an array or a picture into what a model's input wants, or says why it cannot be."""

import numpy as np
from PIL import Image

from tosmith import images
from tosmith.errors import InputError
from tosmith.ir import Array, DType, TensorSpec, format_shape


def fit_array(array: Array, spec: TensorSpec, what: str, steps: list[str]) -> Array:
    """Another width of float or of integer is converted, if every value stays in range."""
    given, wanted = array.dtype.newbyteorder("="), DType.of(spec.dtype)
    mismatch = f"{what} must be {spec}, and is {given}{format_shape(array.shape)}"
    if array.shape != spec.shape:
        raise InputError(mismatch)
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
    values = layout.tensor(options.normalized(images.to_pixels(picture, layout, steps)))
    steps.append(f"laid out as {layout.axes}")
    if options.normalizes:
        steps.append(str(options))
        if spec.quantization:
            scale, zero_point = _parameters(spec)
            values = np.clip(np.rint(values / scale) + zero_point, dtype.lowest, dtype.highest)
            steps.append(f"quantized to {dtype}")
    elif dtype is DType.INT8:
        values = values - 128
        steps.append("pixel - 128")
    else:
        steps.append("pixels left at 0-255 (--mean and --std scale them)")
    return _in_range(values if dtype.is_float else np.rint(values), dtype, what)


def real_values(array: Array, spec: TensorSpec) -> Array:
    """What a tensor's elements stand for, in float64."""
    scale, zero_point = _parameters(spec)
    return np.asarray((array.astype(np.float64) - zero_point) * scale)


def _parameters(spec: TensorSpec) -> tuple[Array, Array]:
    """Scale and zero point, shaped to broadcast over the tensor."""
    if spec.quantization is None:
        return np.array(1.0), np.array(0)
    scale, zero_point = np.array(spec.quantization.scale), np.array(spec.quantization.zero_point)
    shape = [scale.size if axis == spec.quantization.axis else 1 for axis in range(len(spec.shape))]
    return (scale[0], zero_point[0]) if scale.size == 1 else (scale.reshape(shape), zero_point.reshape(shape))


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
