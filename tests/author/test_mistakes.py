import math
import re

import numpy as np
import pytest
from support.authoring import tensor

from tosmith import author

op = author.opset(18)
const = op.const
x, image, four = tensor(2, 3), tensor(1, 3, 8, 8), tensor(4)
kernel = tensor(4, 3, 3, 3)

MISTAKES = {
    "kernel_shape is [2, 2], but W's is [3, 3]": lambda: op.conv(image, kernel, kernel_shape=[2, 2]),
    "strides must be positive": lambda: op.conv(image, kernel, strides=[0, 0]),
    "multiple of group=3": lambda: op.conv(image, tensor(4, 1, 3, 3), group=3),
    "kernel_shape must have 2 values": lambda: op.max_pool(image, kernel_shape=[2]),
    "window is larger": lambda: op.average_pool(image, kernel_shape=[9, 9]),
    "but has rank 2": lambda: op.global_average_pool(x),
    "pads must have 4 values": lambda: op.pad(x, const([1, 1])),
    "mode must be one of constant": lambda: op.pad(x, const([1, 1, 1, 1]), mode="zeros"),
    "sizes must have 4 values": lambda: op.resize(image, sizes=const([16, 16])),
    "second input is roi": lambda: op.resize(image, const([1, 1, 2, 2], "f")),
    "ends must have 2 values": lambda: op.slice(x, const([0, 0]), const([1])),
    "starts must be a vector": lambda: op.slice(x, const(0), const(1)),
    "no axis 3": lambda: op.slice(x, const([0]), const([1]), const([3])),
    "step cannot be 0": lambda: op.slice(x, const([0]), const([1]), const([0]), const([0])),
    "add up to the axis's length 3": lambda: op.split(x, const([1, 1]), axis=1),
    "repeats must have 2 values": lambda: op.tile(x, const([2])),
    "do not broadcast": lambda: op.expand(x, const([4, 4])),
    "K must be a vector": lambda: op.top_k(x, const(1)),
    "length 3, not 5": lambda: op.top_k(x, const([5])),
    "must be scalars": lambda: op.clip(x, tensor(3)),
    "from -2 to 2": lambda: op.flatten(x, axis=4),
    "for each channel": lambda: op.instance_normalization(image, four, four),
    "lengths 3 and 4": lambda: op.layer_normalization(x, four),
    "not enlarge": lambda: op.prelu(tensor(2, 1), tensor(3)),
    "multiple of 4": lambda: op.depth_to_space(image, blocksize=2),
    "multiple of 3": lambda: op.space_to_depth(image, blocksize=3),
    "j stands for both": lambda: op.einsum([x, x], equation="ij,jk->ik"),
    "start must be a scalar": lambda: op.range(const([0]), const(3), const(1)),
    "or 3 for axis 1": lambda: op.quantize_linear(image, four),
    "names an axis twice": lambda: op.unsqueeze(x, const([0, 0])),
    "axes must be a vector": lambda: op.reduce_sum(x, const(1)),
    "holds 0": lambda: op.div(const(1), const(0)),
    "the domain must be": lambda: author.opset(3, []),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_common_mistake_is_refused_in_our_words(words):
    with pytest.raises(author.InferenceError, match=re.escape(words)):
        MISTAKES[words]()


def test_a_cast_that_onnx_leaves_undefined_has_no_known_value():
    assert op.cast(const([np.nan, 1]), to=np.int32).value is None
    assert op.cast(const(2.0**31), to=np.int32).value is None
    assert op.cast(const([-0.5, 255.5]), to=np.uint8).value.tolist() == [0, 255]


def test_pad_takes_axes_of_int32():
    assert op.pad(x, const([1, 2]), None, const([1], np.int32)).shape == (2, 6)


@pytest.mark.parametrize("convert", [float, int, math.sqrt])
def test_a_var_is_no_python_number(convert):
    with pytest.raises(author.InferenceError, match="not a Python number"):
        convert(author.argument(author.Tensor(np.float32, ())))


def test_a_map_holds_tensors():
    with pytest.raises(author.InferenceError, match="holds a Tensor type"):
        author.Map(np.int64, np.float32)
