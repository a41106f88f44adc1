"""MediaPipe's custom operators, as its CPU kernels compute them.

A transform is a 4 × 4 matrix, of which only the affine map of x and y counts. It leads from a crop to the
picture that the crop was taken from.
"""

import math
from collections.abc import Sequence

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import floats
from tosmith.frontends.context import Context
from tosmith.frontends.tflite.custom_options import FlexOptions, struct_ints
from tosmith.frontends.tflite.operands import activated
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import DType, Value, constant, reserve, tosa

# The C API's enums, whose numbers are not the schema's.
_SAME, _VALID = 1, 2
_ACTIVATIONS = {0: "NONE", 1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}


def _is_first_version(context: Context) -> bool:
    version = context.node.version
    require(version in (1, 2), f"it is of version {version}, and tosmith converts 1 and 2")
    return version == 1


def _single(x: Value, rank: int) -> Value:
    require(
        x.dtype is DType.FP32 and x.rank == rank and x.shape[0] == 1,
        f"the input must be float32 of rank {rank} with a batch of 1, and is {x.type}",
    )
    return x


def _size(numbers: Sequence[int], what: str, least: int = 1) -> Sequence[int]:
    require(
        len(numbers) == 2 and min(numbers) >= least,
        f"{what} must be a height and a width of {least} or more, and is {list(numbers)}",
    )
    return numbers


def _output_size(options: FlexOptions) -> Sequence[int]:
    return _size([options.integer("output_height"), options.integer("output_width")], "the output size")


def _picked(landmarks: Value, indices: Sequence[int]) -> Value:
    """[indices, 2], of landmarks that are runs of x, y and z."""
    require(landmarks.size % 3 == 0, f"a landmark must be x, y and z, and they are {landmarks.type}")
    require(indices, "its subset of landmarks is empty")
    for index in (min(indices), max(indices)):
        require(0 <= index < landmarks.size // 3, f"it names landmark {index} of {landmarks.size // 3}")
    return ops.narrow(ops.gather(ops.reshape(landmarks, (-1, 3)), constant(indices, DType.INT32), 0), 1, 0, 2)


def _direction(landmarks: Value, options: FlexOptions) -> Value:
    """From the left landmark to the right, as [1, 2]."""
    left, right = (_picked(landmarks, [options.integer(f"{end}_rotation_idx")]) for end in ("left", "right"))
    return right - left


def _rotation(direction: Value) -> Value:
    """The 2 × 2 matrix that turns the x axis into `direction`."""
    direction = ops.divide(
        direction, ops.reduce_max(ops.absolute(direction), None)
    )  # its square stays finite
    unit = direction * tosa.RSQRT(ops.reduce_sum(direction * direction, None))
    return ops.concat([unit * [1, -1], ops.reverse(unit, 1)], 0)


def _bounds(points: Value, rotation: Value) -> tuple[Value, Value]:
    """The centre, as [2, 1], and the width and height, as [2], of the rotated box around `points`."""
    along = ops.matmul(points, rotation)
    low, high = ops.reduce_min(along, [0]), ops.reduce_max(along, [0])
    return ops.reduce_sum(rotation * ((low + high) * 0.5), [1], keepdims=True), high - low


def _transform(linear: Value, shift: Value) -> Value:
    rows = ops.concat([ops.pad(linear, [(0, 0), (0, 1)]), shift], 1)
    return ops.unsqueeze(ops.concat([rows, constant(np.eye(4)[2:], DType.FP32)], 0), [0])


@converts("Landmarks2TransformMatrix")
def landmarks_to_transform_matrix(landmarks: Value, *, custom_options: bytes, context: Context) -> Value:
    options = FlexOptions(custom_options)
    if _is_first_version(context):
        return _first_transform_matrix(_single(landmarks, 4), options)
    size = np.array(_output_size(options)[::-1], np.float64)
    scale = [options.number("scale_x"), options.number("scale_y")]
    require(min(scale) > 0, f"the scales must be positive, and are {scale}")
    direction = _direction(_single(landmarks, 3), options)
    coincide = ops.equal(ops.reduce_max(ops.absolute(direction), None), 0)
    rotation = _rotation(ops.where(coincide, [1, 0], direction))  # as atan2(0, 0) is 0
    if target := options.number("target_rotation_radians", 0.0):
        cos, sin = math.cos(target), math.sin(target)
        rotation = ops.matmul(rotation, constant([[cos, sin], [-sin, cos]], DType.FP32))
    centre, extent = _bounds(_picked(landmarks, options.integers("subset_idxs")), rotation)
    linear = rotation * (extent * (scale / size))
    return _transform(linear, centre - ops.reduce_sum(linear * (size / 2), [1], keepdims=True))


def _first_transform_matrix(landmarks: Value, options: FlexOptions) -> Value:
    """The landmarks span `landmarks_range`, and both pictures span from corner to corner."""
    dimensions, span = options.integer("dimensions"), options.integer("landmarks_range")
    multiplier = options.number("bbox_size_multiplier")
    require(dimensions == 3, f"dimensions must be 3, and is {dimensions}")
    require(span > 0, f"landmarks_range must be positive, and is {span}")
    require(multiplier, "bbox_size_multiplier must not be 0")
    picture = np.array(_size(options.integers("input_hw"), "input_hw")[::-1], np.float64)[:, None] - 1
    crop = np.array(_size(options.integers("output_hw"), "output_hw", least=2)[::-1], np.float64) - 1
    direction = _direction(landmarks, options)
    # The angle is that of the slope, so the crop is never upside down.
    rotation = _rotation(ops.where(ops.less(ops.narrow(direction, 1, 0, 1), 0), -direction, direction))
    centre, extent = _bounds(_picked(landmarks, options.integers("subset")), rotation)
    sides = rotation * (extent * multiplier)
    corner = centre - ops.reduce_sum(sides, [1], keepdims=True) * 0.5
    return _transform(sides * (picture / span / crop), corner * (picture / span))


def _affine(transform: Value) -> list[Value]:
    """What x, y and 1 each add to the new x and y."""
    require(
        transform.size == 16 and transform.dtype is DType.FP32,
        f"the transform must be one 4 × 4 matrix of float32, and is {transform.type}",
    )
    by_x, by_y, _, shift = ops.unstack(ops.narrow(ops.reshape(transform, (4, 4)), 0, 0, 2), 1)
    return [by_x, by_y, shift]


@converts("TransformTensor", "TransformTensorBilinear")
def transform_tensor(x: Value, transform: Value, *, custom_options: bytes, context: Context) -> Value:
    options, (by_x, by_y, shift) = FlexOptions(custom_options), _affine(transform)
    if _is_first_version(context):
        mode = options.text("mode", "bilinear")
        require(mode == "bilinear", f"the mode must be bilinear, and is {mode!r}")
        height, width = _size(options.integers("output_size"), "the output size")
    else:
        height, width = _output_size(options)
        shift = shift + (by_x * 0.5 + by_y * 0.5 - 0.5)  # the transform is of pixels' corners, not centres
    reserve(f"the places in an output of {[height, width]}", 8 * (height + width))
    at = by_x * np.arange(width)[:, None] + by_y * np.arange(height)[:, None, None] + shift
    at = ops.unsqueeze(at, [0])
    beyond = tosa.LOGICAL_OR(ops.less(at, 0), ops.greater(at, np.array(_single(x, 4).shape[2:0:-1]) - 1))
    y = ops.sample(x, ops.unstack(at, -1)[::-1])
    return ops.where(ops.reduce(tosa.REDUCE_ANY, beyond, [-1], keepdims=True), 0, y)


@converts("TransformLandmarks")
def transform_landmarks(
    landmarks: Value, transform: Value, *, custom_options: bytes, context: Context
) -> Value:
    by_x, by_y, shift = _affine(transform)
    if _is_first_version(context):
        options, length = FlexOptions(custom_options), _single(landmarks, 4).shape[-1]
        dimensions, scale = options.integer("dimensions", 3), options.number("scale", 1.0)
        require(scale, "the scale must not be 0")
        shift = shift * scale
    else:
        dimensions = length = _single(landmarks, 3).shape[-1]
    require(dimensions in (2, 3), f"a landmark must have 2 or 3 dimensions, and has {dimensions}")
    require(length % dimensions == 0, f"{landmarks.type} does not hold landmarks of {dimensions} dimensions")
    x, y, *z = ops.split(ops.reshape(landmarks, (-1, dimensions)), 1, [1] * dimensions)
    return ops.reshape(ops.concat([x * by_x + y * by_y + shift, *z], 1), landmarks.shape)


@converts("Resampler")
def resampler(x: Value, warp: Value, *, custom_options: bytes) -> Value:
    wanted = (*floats(x, rank=4).shape[:3], 2)
    require(floats(warp).shape == wanted, f"the warp must have the shape {list(wanted)}, and is {warp.type}")
    near = ops.all_of(ops.greater(warp, -1), ops.less(warp, x.shape[2:0:-1]))
    y = ops.sample(x, ops.unstack(warp, -1)[::-1])
    return ops.where(ops.reduce(tosa.REDUCE_ALL, near, [-1], keepdims=True), y, 0)


def _is_same(padding: int) -> bool:
    require(padding in (_SAME, _VALID), f"the padding must be 1 (SAME) or 2 (VALID), and is {padding}")
    return padding == _SAME


@converts("Convolution2DTransposeBias")
def convolution_transpose_bias(
    x: Value, weight: Value, bias: Value, *, custom_options: bytes, context: Context
) -> Value:
    padding, stride_w, stride_h = struct_ints(custom_options, 3)
    strides, kernel = (
        _size([stride_h, stride_w], "the strides"),
        floats(weight, "the weight", rank=4).shape[1:3],
    )
    # Unlike TRANSPOSE_CONV, SAME crops what a convolution of the input, not of the output, would pad.
    sizes = floats(x, rank=4).shape[1:3]
    crops = ops.same_pads(sizes, kernel, strides) if _is_same(padding) else [(0, 0)] * 2
    if padding == _SAME and any(size % stride for size, stride in zip(sizes, strides, strict=True)):
        context.note(
            f"the strides {strides} do not divide the input's size {list(sizes)}, so LiteRT's XNNPACK "
            "kernel may give a larger result than MediaPipe's own, which tosmith follows"
        )
    return ops.conv_transpose(x, weight, bias, strides=strides, crops=crops)


def _pool_options(data: bytes) -> tuple[int, Sequence[int], Sequence[int], int]:
    """Padding, strides, kernel and activation."""
    padding, stride_w, stride_h, width, height, activation = struct_ints(data, 6)
    return (
        padding,
        _size([stride_h, stride_w], "the strides"),
        _size([height, width], "the filter"),
        activation,
    )


@converts("MaxPoolingWithArgmax2D")
def max_pooling_with_argmax(x: Value, *, custom_options: bytes) -> list[Value]:
    """An index counts within its window, row by row, and is a float with 0.1 added."""
    padding, strides, kernel, activation = _pool_options(custom_options)
    sizes = floats(x, rank=4).shape[1:3]
    pads = ops.same_pads(sizes, kernel, strides) if _is_same(padding) else [(0, 0)] * 2
    x = ops.finite_floor(x)
    y = ops.max_pool(x, kernel=kernel, strides=strides, pads=pads)
    flat = ops.arg_max_pool(x, kernel=kernel, strides=strides, pads=pads)
    reserve(f"the corners of the windows of {y.type}", 16 * y.shape[1] * y.shape[2])
    top, left = (np.arange(y.shape[1 + k]) * strides[k] - pads[k][0] for k in (0, 1))
    corners = (top[:, None] * kernel[1] + left)[..., None]
    index = flat + ops.divide(flat, sizes[1]) * (kernel[1] - sizes[1]) - corners
    index = ops.where(ops.greater(y, np.finfo(np.float32).min), index, 0)
    return [activated(y, _ACTIVATIONS.get(activation, str(activation))), ops.cast(index, DType.FP32) + 0.1]


@converts("MaxUnpooling2D")
def max_unpooling(x: Value, indices: Value, *, custom_options: bytes) -> Value:
    _, strides, kernel, _ = _pool_options(custom_options)  # the kernel ignores padding and activation
    batch, height, width, channels = floats(x, rank=4).shape
    require(indices.type == x.type, f"the indices must be {x.type}, as the input is, and are {indices.type}")
    require(strides == kernel, f"the strides must equal the filter {kernel}, and are {strides}")
    spread = (batch * height, 1, width, 1, channels)
    taps = ops.reshape(ops.cast(ops.positions(math.prod(kernel)), x.dtype), (kernel[0], 1, kernel[1], 1))
    y = ops.where(ops.equal(ops.reshape(ops.truncate(indices), spread), taps), ops.reshape(x, spread), 0)
    return ops.reshape(y, (batch, height * kernel[0], width * kernel[1], channels))
