import numpy as np
import pytest
from support.rewriting import noise
from support.tensorflow_models import assert_matches_tensorflow, tf

pytestmark = pytest.mark.frameworks

X = noise(2, 14, 9, 2)
SIZES = [(28, 18), (7, 3), (1, 23), (14, 9), (46, 4), (3, 1), (21, 33)]


@pytest.mark.parametrize("op", ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"])
@pytest.mark.parametrize("flags", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
@pytest.mark.parametrize("x", [X, (abs(X) * 60).astype(np.uint8)], ids=["float", "uint8"])
def test_resize(op, flags, x):
    assert_matches_tensorflow(
        lambda x: [getattr(tf.raw_ops, op)(images=x, size=size, **flags) for size in SIZES],
        x,
        atol=1e-5 * x.max(),
    )


@pytest.mark.parametrize("aligned", [False, True])
def test_area(aligned):
    assert_matches_tensorflow(
        lambda x: [tf.raw_ops.ResizeArea(images=x, size=size, align_corners=aligned) for size in SIZES], X
    )


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize(
    "kernel",
    ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"],
)
def test_scale_and_translate(kernel, antialias):
    def resized(x):
        return [
            tf.raw_ops.ScaleAndTranslate(
                images=x, size=size, scale=np.float32(size) / np.float32(X.shape[1:3]), translation=shift,
                kernel_type=kernel, antialias=antialias,
            )
            for size in SIZES
            for shift in ([0.0, 0.0], [1.25, -2.5])
        ]  # fmt: skip

    assert_matches_tensorflow(resized, X)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
def test_crop_and_resize(method):
    boxes = np.float32([[0, 0, 1, 1], [1, 0.9, 0.2, 0], [-0.3, 0.5, 1.2, 0.5], [0.1, 0.3, 1, 1]])

    def crops(x, boxes, pictures):
        return [tf.image.crop_and_resize(x, boxes, pictures, size, method, -7) for size in SIZES]

    assert_matches_tensorflow(crops, X, boxes, np.int32([1, 0, 1, 0]))
    assert_matches_tensorflow(lambda x: crops(x, boxes, [0, 1, 1, 0]), X)
