import numpy as np
import pytest
from support.onnx_models import Const, assert_matches_onnxruntime, run_onnxruntime, run_tosmith, single

import tosmith


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def random_layer(rng, axes):
    """Attributes, the kernel, and the input and output channels of one group."""
    attrs = {"strides": rng.integers(1, 4, axes).tolist(), "group": int(rng.integers(1, 4))}
    auto_pad = rng.choice(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    if auto_pad == "NOTSET":
        attrs |= {
            "pads": rng.integers(0, 4, 2 * axes).tolist(),
            "dilations": rng.integers(1, 3, axes).tolist(),
        }
    return attrs | {"auto_pad": str(auto_pad)}, rng.integers(1, 4, axes), *rng.integers(1, 3, 2)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_random_convolutions_match_onnxruntime(rng, axes):
    for trial in range(30):
        attrs, kernel, inputs, outputs = random_layer(rng, axes)
        x = normal(rng, 2, attrs["group"] * inputs, *rng.integers(5, 9, axes))
        weight = normal(rng, attrs["group"] * outputs, inputs, *kernel)
        bias = Const(normal(rng, len(weight))) if trial % 2 else None
        assert_matches_onnxruntime(*single("Conv", x, Const(weight) if trial % 3 else weight, bias, **attrs))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_random_transposed_convolutions_match_onnxruntime(rng, axes):
    for trial in range(30):
        attrs, kernel, inputs, outputs = random_layer(rng, axes)
        x = normal(rng, 1, attrs["group"] * inputs, *rng.integers(7, 9, axes))
        weight = normal(rng, x.shape[1], outputs, *kernel)
        bias = Const(normal(rng, attrs["group"] * outputs)) if trial % 2 else None
        attrs["output_padding"] = rng.integers(0, attrs["strides"]).tolist()
        assert_matches_onnxruntime(*single("ConvTranspose", x, Const(weight), bias, **attrs))


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("output_shape", [[10, 12], [9, 11], [8, 8]])
def test_output_shape_decides_the_crops(rng, auto_pad, output_shape):
    x, weight = normal(rng, 1, 2, 4, 5), Const(normal(rng, 2, 3, 3, 3))
    attrs = {"strides": [2, 2], "auto_pad": auto_pad, "output_shape": output_shape}
    assert_matches_onnxruntime(*single("ConvTranspose", x, weight, Const(normal(rng, 3)), **attrs))


def test_windows_that_hold_only_padding_give_the_bias(rng):
    x, weight, bias = normal(rng, 1, 2, 1), Const(normal(rng, 3, 2, 1)), Const(normal(rng, 3))
    assert_matches_onnxruntime(*single("Conv", x, weight, bias, pads=[4, 0], strides=[3]))


def test_a_kernel_past_the_level_limit_is_cut_into_parts(rng):
    x, weight = normal(rng, 1, 2, 10010), Const(normal(rng, 3, 2, 3))
    assert_matches_onnxruntime(
        *single("Conv", x, weight, Const(normal(rng, 3)), dilations=[5000], pads=[2, 1])
    )


def test_float16_adds_up_in_float32():
    x, weight = np.ones((1, 4096, 1, 1), np.float16), Const(np.ones((1, 4096, 1, 1), np.float16))
    assert run_tosmith(*single("Conv", x, weight))["y0"].item() == 4096


def test_dilation_does_not_spread_an_infinity(rng):
    x = normal(rng, 1, 1, 4, 4)
    x[0, 0, 1, 1] = np.inf
    layer = single("ConvTranspose", x, Const(normal(rng, 1, 1, 2, 2)), dilations=[2, 2], strides=[2, 2])
    assert np.isinf(run_onnxruntime(*layer)["y0"]).sum() == 4
    assert_matches_onnxruntime(*layer)


@pytest.mark.parametrize(
    ("op", "attrs", "reason"),
    [
        ("Conv", {"strides": [0, 1]}, "strides must be 2 numbers of 1 or more"),
        ("Conv", {"pads": [1, 1]}, "pads must be 4 numbers"),
        ("Conv", {"pads": [-1, 0, 0, 0]}, "must not be negative"),
        ("Conv", {"group": 2}, "for 4 input channels, and the input has 2"),
        ("Conv", {"kernel_shape": [2, 2]}, "kernel_shape"),
        ("Conv", {"dilations": [3, 3]}, "the kernel spans 7"),
        ("Conv", {"auto_pad": "SAME"}, "auto_pad must be"),
        ("ConvTranspose", {"group": 0}, "do not make 0 groups"),
        ("ConvTranspose", {"pads": [3, 3, 3, 3]}, "leaves nothing"),
        ("ConvTranspose", {"output_padding": [1]}, "output_padding must be 2 numbers"),
    ],
)
def test_impossible_attributes_are_refused(rng, op, attrs, reason):
    model, _ = single(op, normal(rng, 1, 2, 4, 4), Const(normal(rng, 2, 2, 3, 3)), **attrs)
    with pytest.raises(tosmith.TosmithError, match=reason):
        tosmith.load(model)
