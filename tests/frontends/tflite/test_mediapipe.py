"""LiteRT cannot load most of these operators, so the judges are loops that follow their definitions."""

import contextlib
import math
import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers
from support.tflite_models import single_op

import tosmith

SAME, VALID = 1, 2
SUBSET = [0, 2, 3, 5, 6]
CROP = {
    "left_rotation_idx": 1, "right_rotation_idx": 4, "subset_idxs": SUBSET, "output_height": 6,
    "output_width": 9, "scale_x": 1.5, "scale_y": 1.25,
}  # fmt: skip


def flex(**options):
    builder = flexbuffers.Builder()
    with builder.Map():
        for key, value in options.items():
            builder.Key(key)
            (builder.TypedVectorFromElements if isinstance(value, list) else builder.Add)(value)
    return bytes(builder.Finish())


def ints(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


@pytest.fixture
def run(tmp_path):
    def run(op, *inputs, options=b"", **fields):
        path, feeds = single_op(
            tmp_path, op, *inputs, fed=range(len(inputs)), custom_options=options, **fields
        )
        outputs = list(tosmith.compile(tosmith.load(path), engine="reference").run(feeds).values())
        return outputs if len(outputs) > 1 else outputs[0]

    return run


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.float32(expected), rtol=1e-4, atol=1e-4, strict=True)


def turn(angle):
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def move(x, y):
    return np.array([[1, 0, 0, x], [0, 1, 0, y], [0, 0, 1, 0], [0, 0, 0, 1]])


def stretch(x, y):
    return np.diag([x, y, 1, 1])


def box(points, angle):
    turned = points[SUBSET, :2] @ turn(angle)[:2, :2].T
    return turn(-angle)[:2, :2] @ (turned.min(0) + turned.max(0)) / 2, np.ptp(turned, axis=0)


@pytest.mark.parametrize("direction", [(3, 1), (-2, 5), (-4, -1), (0, -2), (0, 0), (3e30, 1e30)])
@pytest.mark.parametrize("target", [0.0, 0.75])
def test_landmarks_to_transform_matrix(run, rng, direction, target):
    points = normal(rng, 7, 3) * 10
    points[4, :2] = points[1, :2] + direction
    angle = target - math.atan2(direction[1], direction[0])
    centre, size = box(points, angle)
    expected = move(*centre) @ turn(-angle) @ stretch(*size * (1.5 / 9, 1.25 / 6)) @ move(-4.5, -3)
    options = flex(**CROP, target_rotation_radians=target)
    assert_close(run("Landmarks2TransformMatrix", points[None], options=options, version=2), expected[None])


@pytest.mark.parametrize("direction", [(3, 1), (-2, 5)])
def test_the_first_version_of_landmarks_to_transform_matrix(run, rng, direction):
    points = normal(rng, 7, 3) * 10
    points[4, :2] = points[1, :2] + direction
    angle = -math.atan(direction[1] / direction[0])
    centre, size = box(points, angle)
    crop = move(*centre / 32 * 2 - 1) @ turn(-angle) @ stretch(*size * 1.5 / 32)
    expected = stretch(10, 6) @ move(1, 1) @ crop @ move(-1, -1) @ stretch(2 / 8, 2 / 5)
    options = flex(
        left_rotation_idx=1, right_rotation_idx=4, subset=SUBSET, dimensions=3, landmarks_range=32,
        bbox_size_multiplier=1.5, input_hw=[13, 21], output_hw=[6, 9],
    )  # fmt: skip
    assert_close(
        run("Landmarks2TransformMatrix", points.reshape(1, 1, 1, -1), options=options), expected[None]
    )


def bilinear(picture, x, y):
    total = np.zeros(picture.shape[-1])
    for row in (math.floor(y), math.floor(y) + 1):
        for column in (math.floor(x), math.floor(x) + 1):
            if 0 <= row < picture.shape[0] and 0 <= column < picture.shape[1]:
                total += (1 - abs(y - row)) * (1 - abs(x - column)) * picture[row, column]
    return total


@pytest.mark.parametrize("transform", [np.eye(4), move(2, -1) @ turn(0.4) @ stretch(0.9, 1.2)])
@pytest.mark.parametrize(
    ("op", "version", "options"),
    [
        ("TransformTensor", 1, {"mode": "bilinear", "output_size": [6, 8]}),
        ("TransformTensorBilinear", 2, {"output_height": 6, "output_width": 8}),
    ],
)
def test_transform_tensor(run, rng, op, version, options, transform):
    x, expected = normal(rng, 1, 5, 7, 3), np.zeros((1, 6, 8, 3))
    centred = transform if version == 1 else move(-0.5, -0.5) @ transform @ move(0.5, 0.5)
    for row, column in np.ndindex(6, 8):
        u, v, _, _ = centred @ [column, row, 0, 1]
        if 0 <= u <= 6 and 0 <= v <= 4:
            expected[0, row, column] = bilinear(x[0], u, v)
    assert_close(run(op, x, np.float32(transform[None]), options=flex(**options), version=version), expected)


@pytest.mark.parametrize(("shift", "expected"), [(np.nan, np.nan), (np.inf, 0), (-1e30, 0)])
def test_a_wild_transform_reads_nothing_out_of_range(run, rng, shift, expected):
    inputs = normal(rng, 1, 3, 3, 1), np.float32(move(shift, shift)[None])
    y = run("TransformTensorBilinear", *inputs, options=flex(output_height=2, output_width=2), version=2)
    assert_close(y, np.full((1, 2, 2, 1), expected))


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize(("version", "shape", "scale"), [(1, (1, 1, 2, -1), 0.5), (2, (1, 4, -1), 1.0)])
def test_transform_landmarks(run, rng, version, shape, scale, dimensions):
    points, transform = normal(rng, 4, dimensions), normal(rng, 1, 4, 4)
    expected = points.copy()
    expected[:, :2] = points[:, :2] @ transform[0, :2, :2].T + transform[0, :2, 3] * scale
    options = flex(dimensions=dimensions, scale=scale) if version == 1 else b""
    y = run("TransformLandmarks", points.reshape(shape), transform, options=options, version=version)
    assert_close(y, expected.reshape(shape))


def test_resampler(run, rng):
    x, warp = normal(rng, 2, 4, 5, 3), normal(rng, 2, 4, 5, 2) * 2 + 2
    warp[0, 0, :4, 0] = np.nan, np.inf, -1e30, -0.5
    expected = np.zeros(x.shape)
    for place in np.ndindex(2, 4, 5):
        if np.isfinite(warp[place]).all():
            expected[place] = bilinear(x[place[0]], *warp[place])
    assert_close(run("Resampler", x, warp), expected)


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize(("kernel", "strides"), [((2, 2), (2, 2)), ((4, 3), (2, 1)), ((1, 5), (3, 2))])
def test_convolution_transpose_bias(run, rng, kernel, strides, padding):
    x, weight, bias = normal(rng, 2, 4, 5, 3), normal(rng, 2, *kernel, 3), normal(rng, 2)
    last = np.array(x.shape[1:3]) - 1
    full = np.zeros((2, *last * strides + kernel, 2)) + bias
    for row, column, i, j in np.ndindex(4, 5, *kernel):
        full[:, row * strides[0] + i, column * strides[1] + j] += x[:, row, column] @ weight[:, i, j].T
    cut = np.maximum(kernel - last % strides - 1, 0) * (padding == SAME)
    (top, left), (height, width) = cut // 2, full.shape[1:3] - cut
    y = run("Convolution2DTransposeBias", x, weight, bias, options=ints(padding, *strides[::-1]))
    assert_close(y, full[:, top : top + height, left : left + width])


@pytest.mark.parametrize(
    ("padding", "kernel", "strides", "before", "size"),
    [
        (SAME, (2, 2), (2, 2), (0, 0), (3, 3)),
        (SAME, (3, 4), (2, 1), (1, 1), (3, 6)),
        (VALID, (2, 3), (1, 2), (0, 0), (4, 2)),
    ],
)
def test_max_pooling_with_argmax(run, rng, padding, kernel, strides, before, size):
    x = np.round(normal(rng, 2, 5, 6, 3) * 4)  # with ties
    x[0, :2, :3, 0], x[1, 2, 2] = -np.inf, np.nan
    largest, indices = np.full((2, *size, 3), np.finfo(np.float32).min), np.zeros((2, *size, 3))
    for n, row, column, c, i, j in np.ndindex(*largest.shape, *kernel):
        v, u = row * strides[0] - before[0] + i, column * strides[1] - before[1] + j
        if 0 <= v < 5 and 0 <= u < 6 and x[n, v, u, c] > largest[n, row, column, c]:
            largest[n, row, column, c], indices[n, row, column, c] = x[n, v, u, c], i * kernel[1] + j
    options = ints(padding, *strides[::-1], *kernel[::-1], 3, 0, 0, 0, 0)
    y, places = run("MaxPoolingWithArgmax2D", x, options=options, outputs=2)
    assert_close(y, np.clip(largest, 0, 6))
    assert_close(places, indices + 0.1)


def test_max_unpooling(run, rng):
    x, indices = normal(rng, 2, 3, 4, 2), rng.integers(0, 6, (2, 3, 4, 2))
    expected = np.zeros((2, 6, 12, 2))
    for (n, row, column, c), index in np.ndenumerate(indices):
        expected[n, row * 2 + index // 3, column * 3 + index % 3, c] = x[n, row, column, c]
    assert_close(
        run("MaxUnpooling2D", x, np.float32(indices + 0.1), options=ints(SAME, 3, 2, 3, 2, 0)), expected
    )


POINTS, PICTURE = np.zeros((1, 7, 3), np.float32), np.zeros((1, 2, 2, 1), np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Landmarks2TransformMatrix", [POINTS], b"", "options are damaged"),
        ("Landmarks2TransformMatrix", [POINTS], flex(scale_x=1.0), "lacks the option 'output_height'"),
        ("Landmarks2TransformMatrix", [POINTS], flex(**CROP | {"subset_idxs": [7]}), "landmark 7 of 7"),
        ("Landmarks2TransformMatrix", [POINTS.repeat(2, 0)], flex(**CROP), "a batch of 1"),
        ("MaxPoolingWithArgmax2D", [PICTURE], ints(SAME, 2), "need 24 bytes, and have 8"),
        ("MaxPoolingWithArgmax2D", [PICTURE], ints(0, 2, 2, 2, 2, 0), "the padding must be"),
        ("MaxUnpooling2D", [PICTURE, PICTURE], ints(SAME, 1, 1, 2, 2, 0), "must equal the filter"),
    ],
    ids=range(7),
)
def test_refusals(run, op, inputs, options, message):
    with pytest.raises(tosmith.TosmithError, match=message):
        run(op, *inputs, options=options, version=2)


def test_damaged_options_raise_nothing_but_a_refusal(run, rng):
    for _ in range(60):
        options = bytearray(flex(**CROP))
        options[-rng.integers(1, 64)] = rng.integers(256)
        with contextlib.suppress(tosmith.TosmithError):
            run("Landmarks2TransformMatrix", POINTS, options=options, version=2)
