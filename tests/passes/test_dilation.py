import pytest
from support.rewriting import noise, optimized

from tosmith import ops
from tosmith.ir import DType, constant

WEIGHT = constant(noise(4, 3, 3, 2))


def through_batch(between, back=(2, 3)):
    def function(x):
        y = between(ops.space_to_batch(x, (2, 3), [(2, 3), (3, 4)]))
        return ops.batch_to_space(y, back, [(0, 1), (0, 1)])

    return function


def conv(x, weight=WEIGHT, stride=1, pad=0):
    return ops.conv(x, weight, strides=[stride] * 2, pads=[(pad, pad)] * 2)


def test_a_convolution_between_batch_moves_is_dilated():
    function = through_batch(lambda x: ops.relu(conv(x) + noise(4)))
    assert optimized(function, noise(2, 7, 8, 2)) == {"CONV2D": 1, "CLAMP": 1}


def test_so_is_an_integer_one_with_its_rescale():
    def layer(x):
        return ops.rescale(
            conv(x, constant((WEIGHT.data * 20).astype("int8"))), [0.01, 0.02, 0.03, 0.04], DType.INT8
        )

    assert optimized(through_batch(layer), (noise(1, 7, 8, 2) * 30).astype("int8")) == {
        "CONV2D": 1,
        "RESCALE": 1,
    }


@pytest.mark.parametrize(
    "function",
    [
        through_batch(lambda x: conv(x, stride=2)),
        through_batch(lambda x: conv(x, pad=1)),
        through_batch(conv, back=(3, 2)),
        through_batch(lambda x: conv(x) * noise(12, 1, 1, 1)),
        through_batch(lambda x: conv(x) * noise(4, 1, 1)),
        through_batch(lambda x: ops.transpose(conv(x), (0, 2, 1, 3))),
    ],
    ids=["stride", "padding", "other block", "varies by batch", "varies by row", "axes swapped"],
)
def test_what_is_no_dilation_keeps_its_meaning(function):
    assert optimized(function, noise(2, 7, 8, 2))["TRANSPOSE"] >= 2
