import numpy as np
import pytest
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

import tosmith

X = np.float32([-100, -20, -3, -2, -1, -0.5, -0.1, -1e-3, 0, 1e-3, 0.1, 0.5, 1, 2, 3, 20, 100])
ACTIVATIONS = [
    ("Relu", {}),
    ("LeakyRelu", {}),
    ("LeakyRelu", {"alpha": -2.0}),
    ("ThresholdedRelu", {}),
    ("ThresholdedRelu", {"alpha": -0.5}),
    ("Shrink", {}),
    ("Shrink", {"bias": 1.5, "lambd": 2.0}),
    ("HardSigmoid", {}),
    ("HardSigmoid", {"alpha": 0.5, "beta": 0.625}),
    ("HardSwish", {}),
    ("Elu", {}),
    ("Elu", {"alpha": 2.0}),
    ("Selu", {}),
    ("Selu", {"alpha": 2.0, "gamma": 3.0}),
    ("Celu", {}),
    ("Celu", {"alpha": 2.0}),
    ("Softplus", {}),
    ("Softsign", {}),
    ("Mish", {}),
    ("Gelu", {}),
    ("Gelu", {"approximate": "tanh"}),
]


@pytest.mark.parametrize(("op", "attrs"), ACTIVATIONS)
def test_activations_match(op, attrs):
    assert_matches_onnxruntime(*single(op, X, opset=20, **attrs))


@pytest.mark.parametrize("op", ["Elu", "Selu", "Softplus", "Softsign", "Gelu", "HardSwish"])
def test_half_precision_activations_keep_their_type(op):
    assert_matches_onnxruntime(*single(op, X.astype(np.float16), opset=20), rtol=2e-3, atol=2e-3)


def test_swish_scales_only_the_gate():
    got = run_tosmith(*single("Swish", X, opset=24, alpha=0.5))["y0"]
    np.testing.assert_allclose(got, X / (1 + np.exp(-0.5 * X)), rtol=1e-5)


def test_shrink_of_integers_truncates():
    assert_matches_onnxruntime(*single("Shrink", np.arange(-4, 5, dtype=np.int32), bias=1.5, lambd=1.5))


@pytest.mark.parametrize("shape", [(), (4,), (3, 1, 1), (2, 3, 2, 4)])
def test_prelu_broadcasts_its_slope(rng, shape):
    x, slope = rng.standard_normal((2, 3, 2, 4), np.float32), rng.standard_normal(shape, np.float32)
    assert_matches_onnxruntime(*single("PRelu", x, Const(slope)))


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 1, 4), (2, 3, 1)])
@pytest.mark.parametrize("axis", [None, 0, -2])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_the_softmax_family_flattens_only_before_opset_13(rng, op, opset, axis, shape):
    x = rng.integers(1000, 1004, shape).astype(np.float32)  # large, and with ties
    assert_matches_onnxruntime(*single(op, x, opset=opset, axis=axis))


def test_an_unknown_gelu_form_is_refused():
    with pytest.raises(tosmith.ConversionError, match="approximate must be 'none' or 'tanh', and is 'fast'"):
        tosmith.load(single("Gelu", X, opset=20, approximate="fast")[0])
