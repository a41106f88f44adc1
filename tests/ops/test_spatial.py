"""Which TOSA operators the spatial functions emit, and the forms that ONNX's operators do not reach."""

import itertools

import numpy as np
import pytest

from tosmith import ops
from tosmith.errors import ConversionError
from tosmith.ir import DType, Graph, TensorType, constant, placeholder, verify

WINDOW = {"strides": [2, 2], "pads": [(1, 1), (1, 1)]}


def emitted(function, shape, dtype=DType.FP32):
    """The names of the operators, which must be valid as they stand."""
    x = placeholder(TensorType(dtype, shape))
    graph = Graph.of([x], [function(x)])
    verify(graph)
    return [node.op.name for node in graph.nodes]


def ones(*shape):
    return constant(np.ones(shape, np.float32))


def test_an_inexact_stride_trims_the_padding_before_it_slices():
    assert emitted(lambda x: ops.conv(x, ones(4, 3, 3, 2), **WINDOW), (1, 8, 8, 2)) == ["CONV2D"]
    assert emitted(lambda x: ops.max_pool(x, kernel=[3, 3], **WINDOW), (1, 8, 8, 2)) == ["MAX_POOL2D"]
    assert emitted(lambda x: ops.avg_pool(x, kernel=[3, 3], ceil_mode=True, **WINDOW), (1, 8, 8, 2)) == [
        "AVG_POOL2D"
    ]


def test_depthwise_convolutions_do_not_grow_with_the_channels():
    plain = emitted(lambda x: ops.conv(x, ones(64, 3, 3, 1), groups=32, **WINDOW), (1, 8, 8, 32))
    assert plain == ["DEPTHWISE_CONV2D"]
    attrs = {"strides": [2, 2], "crops": [(1, 1)] * 2, "groups": 32}
    transposed = emitted(lambda x: ops.conv_transpose(x, ones(32, 4, 4, 1), **attrs), (1, 8, 8, 32))
    assert [name for name in transposed if "CONV" in name] == ["DEPTHWISE_CONV2D"]
    attrs = {"strides": [1] * 3, "pads": [(1, 1)] * 3, "groups": 32}
    solid = emitted(lambda x: ops.conv(x, ones(32, 3, 3, 3, 1), **attrs), (1, 4, 4, 4, 32))
    assert solid.count("DEPTHWISE_CONV2D") == 3


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize(("function", "edges"), [(ops.conv, "pads"), (ops.conv_transpose, "crops")])
def test_zero_points_also_hold_for_padding(rng, axes, groups, function, edges):
    x, weight = (
        rng.integers(-128, 128, (1, *[5] * axes, 4)),
        rng.integers(-128, 128, (4, *[2] * axes, 4 // groups)),
    )
    attrs = {"strides": [2] * axes, edges: [(3, -1)] * axes, "groups": groups}
    got = function(constant(x, DType.INT8), constant(weight, DType.INT8), input_zp=-7, weight_zp=3, **attrs)
    want = function(constant(x + 7, DType.FP32), constant(weight - 3, DType.FP32), **attrs)
    assert got.dtype is DType.INT32
    np.testing.assert_array_equal(got.data, want.data)


def test_int16_convolves_to_int48():
    x, weight = (
        constant(np.full((1, 1, 1, 1024), 32767), DType.INT16),
        constant(np.full((1, 1, 1, 1024), 127), DType.INT8),
    )
    y = ops.conv(x, weight, constant(np.array([2**40])), strides=[1, 1], pads=[(0, 0)] * 2)
    assert (y.dtype, y.data.item()) == (DType.INT48, 1024 * 32767 * 127 + 2**40)


def test_integers_average_only_in_one_pool():
    assert emitted(lambda x: ops.avg_pool(x, kernel=[3, 3], **WINDOW), (1, 8, 8, 2), DType.INT8) == [
        "AVG_POOL2D"
    ]
    with pytest.raises(ConversionError, match="an average of int8"):
        emitted(
            lambda x: ops.avg_pool(x, kernel=[3, 3], dilations=[2, 2], **WINDOW), (1, 8, 8, 2), DType.INT8
        )


def test_pads_may_be_as_large_as_the_kernel():
    x, attrs = constant(np.float32([[[1], [3]]])), {"kernel": [2], "strides": [1], "pads": [(2, 0)]}
    assert ops.max_pool(x, **attrs).data.ravel().tolist() == [-np.inf, 1, 3]
    assert ops.avg_pool(x, **attrs).data.ravel().tolist() == [0, 1, 2]
    assert ops.avg_pool(x, count_pads=True, **attrs).data.ravel().tolist() == [0, 0.5, 2]


@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(
    ("size", "count"), [(13, 26), (8, 32), (10, 30), (25, 49), (33, 513), (64, 32), (1, 65), (7, 1)]
)
def test_the_usual_resizes_are_one_operator(coordinates, size, count):
    ways = [
        ("linear", "floor"),
        *itertools.product(["nearest"], ["floor", "round_prefer_floor", "round_prefer_ceil"]),
    ]
    for mode, rounding in ways:
        attrs = {"mode": mode, "coordinates": coordinates, "rounding": rounding}
        names = emitted(
            lambda x, attrs=attrs: ops.resize(x, (1, 2), (count, count), **attrs), (1, size, size, 2)
        )
        assert names == ["RESIZE"], attrs


def test_channels_first_resizes_are_wrapped_in_transposes():
    attrs = {"mode": "nearest", "coordinates": "half_pixel", "rounding": "ceil"}
    names = emitted(lambda x: ops.resize(x, range(4), (1, 3, 8, 4), **attrs), (1, 3, 4, 4))
    assert names == ["TRANSPOSE", "RESIZE", "TRANSPOSE"]


@pytest.mark.parametrize(("size", "count"), [(64, 2), (2, 1024), (3, 16390)])
def test_resizes_past_tosas_limits_use_gathers(rng, size, count):
    x = rng.standard_normal(size).astype(np.float32)

    def resize(x):
        return ops.resize(x, [0], [count], mode="linear", coordinates="align_corners")

    assert "RESIZE" not in emitted(resize, (size,))
    want = np.interp(np.linspace(0, size - 1, count), np.arange(size), x)
    np.testing.assert_allclose(resize(constant(x)).data, want, atol=1e-6)


def test_by_step_breaks_ties_as_a_float32_product_does():
    for size, count in itertools.product(range(1, 30, 3), range(2, 90, 6)):
        attrs = {"mode": "nearest", "coordinates": "asymmetric", "rounding": "floor", "by_step": True}
        got = ops.resize(constant(np.arange(size), DType.FP32), [0], [count], **attrs).data
        want = np.floor(np.arange(count, dtype=np.float32) * (np.float32(size) / np.float32(count)))
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "edge", "wrap"])
@pytest.mark.parametrize("widths", [[(1, 2), (0, 3)], [(7, 0), (9, 11)]])
def test_pad_with_is_numpys_pad_at_any_width(rng, mode, widths):
    x = rng.standard_normal((3, 4)).astype(np.float32)
    np.testing.assert_array_equal(ops.pad_with(constant(x), widths, mode).data, np.pad(x, widths, mode))


def test_a_short_reflection_needs_no_gather():
    assert "GATHER" not in emitted(lambda x: ops.pad_with(x, [(2, 2), (1, 3)], "reflect"), (3, 4))
