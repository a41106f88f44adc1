import numpy as np
import pytest
from support.rewriting import TO_NHWC, conv, layer, noise, optimized, traced

from tosmith import ops
from tosmith.ir import constant, tosa
from tosmith.passes import optimize

X = noise(2, 5, 6, 2)
A, B, C, D = (noise(4, seed=seed) for seed in range(4))


@pytest.mark.parametrize("op", [tosa.CONV2D, tosa.DEPTHWISE_CONV2D, tosa.TRANSPOSE_CONV2D], ids=str)
def test_batch_normalization_goes_into_the_weights(op):
    assert optimized(lambda x: 1 - ((conv(x, op=op) - A) * B + C) * 3, X) == {op.name: 1}


@pytest.mark.parametrize(
    "after",
    [lambda y: y * noise(6, 1), lambda y: y * np.inf, lambda y: [y * A, y]],
    ids=["along a row", "infinite", "read twice"],
)
def test_other_scales_stay_outside(after):
    assert optimized(lambda x: after(conv(x)), X) == {"CONV2D": 1, "MUL": 1}


def test_a_folded_node_names_all_its_layers():
    def block(x):
        with layer("pad"):
            x = ops.pad(x, [(0, 0), (1, 0), (0, 1), (0, 0)])
        with layer("conv"):
            x = conv(x)
        with layer("norm"):
            return x * A + B

    (node,) = optimize(traced(block, X)).nodes
    assert [layer.name for layer in node.origin.layers] == ["pad", "conv", "norm"]


@pytest.mark.parametrize(
    ("function", "pads"),
    [
        (lambda x: ops.pad(x, [(0, 0), (1, 2), (3, 0), (0, 0)]), 0),
        (lambda x: ops.transpose(ops.pad(x, [(0, 0), (0, 0), (3, 0), (1, 2)]), TO_NHWC), 0),
        (lambda x: ops.unsqueeze(ops.pad(ops.reshape(x, (2, 30, 2)), [(0, 0), (2, 0), (0, 0)]), [1]), 0),
        (lambda x: ops.pad(x, [(0, 0), (1, 2), (3, 0), (0, 0)], 1), 1),
        (lambda x: ops.pad(x, [(0, 0), (1, 2), (3, 0), (0, 1)]), 1),
    ],
    ids=["plain", "transposed", "one-dimensional", "not zero", "channels"],
)
def test_zero_padding_goes_into_the_convolution(function, pads):
    assert optimized(lambda x: conv(function(x)), X)["PAD"] == pads


def test_a_scale_goes_into_the_weights_of_a_product():
    weight = noise(2, 4)
    wanted = (X @ weight + A) * B
    assert "MUL" not in optimized(lambda x: (ops.matmul(x, constant(weight)) + A) * B, X, wanted=wanted)


@pytest.mark.parametrize("function", [lambda x: (x * A * 2 + B - 1) * C + D, lambda x: (x - A) * B + C])
def test_constant_arithmetic_becomes_one_scale_and_one_shift(function):
    x = noise(3, 4)
    assert optimized(function, x, wanted=function(x)) == {"MUL": 1, "ADD": 1}


@pytest.mark.parametrize("function", [lambda x: x + 3 * 2.0**22 - 3 * 2.0**22, lambda x: x * 1e38 * 1e-38])
def test_arithmetic_that_steers_rounding_or_overflow_stays(function):
    x = noise(20) * 9
    with np.errstate(over="ignore"):
        assert optimized(function, x, wanted=function(x)).total() == 2
