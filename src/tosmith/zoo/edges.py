"""A Sobel edge detector."""

import numpy as np
import onnx

from tosmith import author
from tosmith.zoo.arguments import dimension


def sobel(height: int | str = "H", width: int | str = "W") -> onnx.ModelProto:
    """From a grey `picture` to `edges`, the length of its gradient.

    Both are float32[1][1][height][width], from 0 to 255. A string leaves that size open, under that name.
    """
    op = author.opset(17)
    shape = (1, 1, dimension("height", height), dimension("width", width))
    across = np.outer([1, 4, 6, 4, 1], [-1, -2, 0, 2, 1]) / 24  # a step of 128 gives white
    kernels = np.stack([across, across.T])[:, None].astype(np.float32)

    picture = author.argument(author.Tensor(np.float32, shape))
    padded = op.pad(picture, op.const([0, 0, 2, 2, 0, 0, 2, 2]), mode="edge")
    gradient = op.conv(padded, op.const(kernels))
    length = op.sqrt(op.reduce_sum(op.mul(gradient, gradient), op.const([1])))
    edges = op.min([length, op.const(np.float32(255))])
    return author.build({"picture": picture}, {"edges": edges})
