import numpy as np
import pytest
from support.onnx_models import Const, assert_matches_onnxruntime, run_onnxruntime, single

import tosmith


@pytest.mark.parametrize(
    ("sizes", "window", "keeps_shape"),
    [
        ((6,), {"kernel_shape": [2], "strides": [2]}, False),
        ((5, 7), {"kernel_shape": [2, 2], "strides": [2, 2]}, True),
        ((5, 5), {"kernel_shape": [3, 3], "strides": [2, 1], "pads": [1, 1, 1, 1]}, False),
        ((2, 4, 4), {"kernel_shape": [2, 2, 2]}, False),
    ],
)
def test_max_unpool_undoes_a_pool(rng, sizes, window, keeps_shape):
    x = rng.standard_normal((2, 3, *sizes)).astype(np.float32)
    pooled = run_onnxruntime(*single("MaxPool", x, outputs=2, **window)).values()
    shape = [Const(np.array(x.shape))] if keeps_shape else []
    assert_matches_onnxruntime(*single("MaxUnpool", *pooled, *shape, **window))


@pytest.mark.parametrize(
    ("image", "block", "blocks", "window"),
    [
        ((4, 6), (2, 2), 6, {"strides": [2, 2]}),
        ((5, 6), (2, 3), 12, {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 2]}),
        ((7, 4), (1, 2), 9, {"strides": [3, 1]}),
        ((3, 4, 3), (2, 2, 2), 12, {}),
        ((3, 2, 3, 2), (2, 1, 2, 2), 8, {}),
    ],
)
def test_col2im_adds_overlapping_blocks(rng, image, block, blocks, window):
    x = rng.standard_normal((2, 3 * np.prod(block), blocks)).astype(np.float32)
    shapes = Const(np.array(image)), Const(np.array(block))
    assert_matches_onnxruntime(*single("Col2Im", x, *shapes, opset=18, **window))


def test_col2im_refuses_a_wrong_number_of_blocks():
    shapes = Const(np.array([4, 4])), Const(np.array([2, 2]))
    with pytest.raises(tosmith.TosmithError, match=r"must be \[batch, channels × 4, 9\]"):
        tosmith.load(single("Col2Im", np.zeros((1, 4, 8), np.float32), *shapes, opset=18)[0])
